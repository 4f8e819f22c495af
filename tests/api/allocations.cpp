// Blocking and persistent calls allocate nothing in steady state, on any thread of the process.
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include "support/job.hpp"
#include "support/sanitizers.hpp"

namespace {
std::atomic<long> allocations;
}  // namespace

#if !TUTTI_TEST_SANITIZED
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): glibc chose these names.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  ++allocations;
  return __libc_calloc(count, bytes);
}
void* realloc(void* memory, size_t bytes) noexcept {
  ++allocations;
  return __libc_realloc(memory, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-*)
#endif

namespace tutti::testing {
namespace {

class Allocations : public ::testing::Test {
 protected:
  void SetUp() override {
    if (sanitized) GTEST_SKIP() << "the sanitizer has replaced malloc itself";
  }

  /// Pools may still grow when ranks drift apart in a new way, and the tuner plans each candidate that it
  /// tries. But an allocation per call spoils every try.
  static void expect_steady(tutti_comm* comm, const std::function<void()>& step, const std::string& what) {
    long made = 1;
    for (int attempt = 0; attempt < 100 && made > 0; ++attempt) {
      const long before = allocations;
      for (int round = 0; round < 40; ++round) {
        step();
        MUST(tutti_barrier(comm));
      }
      made = allocations - before;
      MUST(tutti_allreduce(comm, &made, &made, 1, TUTTI_INT64, TUTTI_MAX));
    }
    EXPECT_EQ(made, 0) << what;
  }

  static void for_each_call(const std::function<void(tutti_comm*, const Call&, const std::string&)>& body) {
    run_on_each_link({.size = 3, .ranks = Ranks::processes}, [&](Member& me) {
      for (const std::uint64_t count : {2, 1201, 70'001}) {
        std::vector<int> in(count * me.size);
        std::vector<int> out(in.size());
        const std::vector<std::uint64_t> counts(me.size, count);
        for (const tutti_operation operation : {TUTTI_ALLREDUCE, TUTTI_BROADCAST, TUTTI_ALLGATHER,
                                                TUTTI_REDUCE_SCATTER, TUTTI_ALLTOALLV, TUTTI_SCAN}) {
          const Call call{operation, {in.data(), out.data(), count, counts.data(), nullptr, counts.data()}};
          body(me.comm, call, "operation " + std::to_string(operation) + ", count " + std::to_string(count));
        }
      }
    });
  }
};

TEST_F(Allocations, TheCounterSeesTheLibrary) {
  run({.size = 1, .ranks = Ranks::processes}, [](Member& me) {
    const long before = allocations;
    const OwnedComm copy = duplicate(me.comm);
    EXPECT_GT(allocations.load(), before);
  });
}

TEST_F(Allocations, NoneInBlockingCalls) {
  for_each_call([](tutti_comm* comm, const Call& call, const std::string& what) {
    const auto step = [&] { MUST(call.run(comm)); };
    expect_steady(comm, step, what);
  });
}

TEST_F(Allocations, NoneInPersistentCalls) {
  for_each_call([](tutti_comm* comm, const Call& call, const std::string& what) {
    const OwnedRequest request = call.prepare(comm);
    const auto step = [&] {
      MUST(tutti_request_start(request.get()));
      MUST(tutti_request_wait(request.get()));
    };
    expect_steady(comm, step, what);
  });
}

TEST_F(Allocations, NoneInSendsAndReceives) {
  run_on_each_link({.ranks = Ranks::processes}, [](Member& me) {
    for (const std::size_t count : {2, 70'001}) {
      std::vector<int> data(count);
      const Call call =
          me.rank == 0 ? send_call(data.data(), count, 1, 0) : receive_call(data.data(), count, 0, 0);
      const auto step = [&] { MUST(call.run(me.comm)); };
      expect_steady(me.comm, step, "count " + std::to_string(count));
    }
  });
}

}  // namespace
}  // namespace tutti::testing

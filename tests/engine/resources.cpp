// Descriptors, threads and memory across forks and over a long life.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>

#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"
#include "support/usage.hpp"

namespace tutti::testing {
namespace {

using Maker =
    std::function<tutti_status(Member& me, int round, const tutti_exchange* exchange, tutti_comm** made)>;

/// Makes, uses and destroys so many communicators, or outside a full run a fiftieth of that.
void expect_flat_usage(int most, const Maker& make) {
  const int rounds = full_run() ? most : most / 50;
  run_on_each_link({.size = 3, .ranks = Ranks::processes}, [&](Member& me) {
    const tutti_exchange exchange{
        sizeof exchange, me.comm, [](void* comm, const void* own, void* all, std::size_t bytes) {
          Call gather{TUTTI_ALLGATHER, {own, all, bytes}, TUTTI_UINT8};
          // A survey of the network takes a megabyte, once, at a moment of its own choice.
          gather.options.settings = "tuner=off";
          return gather.run(static_cast<tutti_comm*>(comm)) == TUTTI_SUCCESS ? 0 : -1;
        }};
    const auto usage_after = [&](int count) {
      for (int round = 0; round < count; ++round) {
        tutti_comm* made = nullptr;
        MUST(make(me, round, &exchange, &made));
        expect_working(OwnedComm(made).get());
      }
      MUST(tutti_barrier(me.comm));
      return Usage();
    };
    // By then the ranks have connected, in each way that a maker takes turns with.
    const Usage before = usage_after(std::max(rounds / 5, 4));
    const Usage after = usage_after(rounds);
    EXPECT_LE(after.descriptors, before.descriptors);
    EXPECT_LE(after.threads, before.threads);
    // A sanitizer keeps what is freed, and looks for leaks itself.
    if (sanitized) return;
    // For each of 10,000, that is less than the smallest allocation, and less than a page.
    EXPECT_LT(after.allocated_bytes - before.allocated_bytes, 64 << 10);
    EXPECT_LT(after.resident_bytes - before.resident_bytes, 8 << 20);
  });
}

TEST(Fork, TheChildFailsCleanlyAndTheParentGoesOn) {
  run_on_each_link({.size = 3, .ranks = Ranks::processes}, [](Member& me) {
    void* memory = nullptr;
    MUST(tutti_allocate(sizeof(int), &memory));
    int* value = new (memory) int(1);
    const Call sum{.buffers = {value, value, 1}};
    const OwnedRequest request = sum.prepare(me.comm);
    expect_working(me.comm);
    spawn(Ranks::processes, 1, [&](int) {
      EXPECT_ERROR(sum.run(me.comm), TUTTI_ERROR_FORKED);
      EXPECT_ERROR(tutti_request_start(request.get()), TUTTI_ERROR_FORKED);
      EXPECT_ERROR(tutti_abort(me.comm, "from the child"), TUTTI_ERROR_FORKED);
      EXPECT_EQ(*value, 1);
      *value = 5;
      tutti_destroy(me.comm);
      // With the destructors of static objects. A sanitizer would take the parent's threads for leaks.
      if (!sanitized) std::exit(HasFailure() ? 1 : 0);  // NOLINT(concurrency-mt-unsafe)
    });
    MUST(sum.run(me.comm));
    me.leave();
    EXPECT_EQ(*value, 3);
    MUST(tutti_free(memory));
  });
}

std::span<int> shared_buffer(std::size_t count, int value) {
  void* memory = nullptr;
  MUST(tutti_allocate(count * sizeof(int), &memory));
  const std::span buffer(static_cast<int*>(memory), count);
  std::ranges::fill(buffer, value);
  return buffer;
}

bool holds_only(std::span<int> buffer, int value) {
  return std::ranges::count(buffer, value) == std::ssize(buffer);
}

TEST(Fork, AChildHasSharedBuffersAsTheyWereAndForItself) {
  run({.ranks = Ranks::processes}, [](Member& me) {
    const std::span small = shared_buffer(3, 1);
    const std::span freed = shared_buffer(50'000, 2);
    const std::span large = shared_buffer(300'007, 3);
    MUST(tutti_free(freed.data()));
    const Counter written;
    const pid_t child = fork();
    if (child == 0) {
      written.await(1);
      EXPECT_TRUE(holds_only(small, 1) && holds_only(large, 3));
      std::ranges::fill(large, 7);
      const std::span own = shared_buffer(1000, 8);
      spawn(Ranks::processes, 1, [&](int) {
        EXPECT_TRUE(holds_only(large, 7) && holds_only(own, 8));
        large[0] = own[0] = 9;
      });
      EXPECT_TRUE(holds_only(large, 7) && holds_only(own, 8));
      EXPECT_EQ(tutti_free(large.data()), TUTTI_SUCCESS);
      _exit(HasFailure() ? 1 : 0);
    }
    std::ranges::fill(large, 4);
    MUST(tutti_free(small.data()));
    const std::span reused = shared_buffer(3, 5);
    written.add();
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    // The peer reads this one where it is.
    MUST(Call{.buffers = {large.data(), large.data(), large.size()}}.run(me.comm));
    EXPECT_TRUE(holds_only(large, 8) && holds_only(reused, 5));
  });
}

TEST(Fork, TheProgramsOwnHandlersSeeWhatTheyWouldWithMalloc) {
  spawn(Ranks::processes, 1, [](int) {
    static std::span<int> buffer;
    pthread_atfork([] { buffer[0] = 2; }, nullptr, [] { buffer[1] = 3; });
    buffer = shared_buffer(2, 1);
    const pid_t child = fork();
    if (child == 0) _exit(buffer[0] == 2 && buffer[1] == 3 ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(buffer[1], 1);
  });
}

TEST(Fork, ALivingChildDoesNotHideItsParentsDeath) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter working;
    const Counter noticed;
    run({.link = link, .ranks = Ranks::processes, .killed = 1}, [&](Member& me) {
      expect_working(me.comm);
      working.add();
      working.await(me.size);
      if (me.rank == 0) {
        EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_PEER, "rank 1");
        return noticed.add();
      }
      // The child outlasts the watchdog, so that its end cannot be what rank 0 notices.
      const unsigned watchdog = alarm(0);
      if (fork() != 0) raise(SIGKILL);
      alarm(watchdog + 5);
      noticed.await(1);
      _exit(0);
    });
  }
}

TEST(Resources, APeerOnTheHostTakesNoDescriptor) {
  const Counter counted;
  run({.size = 12, .ranks = Ranks::processes}, [&](Member& me) {
    const std::ptrdiff_t before = open_descriptors();
    counted.add();
    counted.await(me.size);
    check_case(me.comm, {.operation = TUTTI_ALLTOALL, .count = 5000});
    EXPECT_LE(open_descriptors(), before);
  });
}

TEST(Resources, StayFlatOverManyDuplicates) {
  expect_flat_usage(10'000, [](Member& me, int, const tutti_exchange*, tutti_comm** made) {
    return tutti_duplicate(me.comm, nullptr, made);
  });
}

TEST(Resources, StayFlatOverManySplits) {
  expect_flat_usage(10'000, [](Member& me, int round, const tutti_exchange*, tutti_comm** made) {
    return tutti_split(me.comm, me.rank == round % me.size ? 1 : 0, 0, nullptr, made);
  });
}

TEST(Resources, StayFlatOverManySubsets) {
  expect_flat_usage(2000, [](Member& me, int, const tutti_exchange* exchange, tutti_comm** made) {
    const std::array ranks{0, 1, 2};
    return tutti_subset(me.comm, ranks.data(), me.size, exchange, nullptr, made);
  });
}

// As PyTorch makes its groups.
TEST(Resources, StayFlatOverManyJobsWithinAJob) {
  expect_flat_usage(500, [](Member& me, int round, const tutti_exchange* exchange, tutti_comm** made) {
    const tutti_config config{sizeof config, round % 4 == 3 ? "transport=tcp interface=lo" : ""};
    return tutti_join_exchange(exchange, me.rank, me.size, &config, made);
  });
}

TEST(Resources, StayFlatOverManyJobs) {
  const auto jobs = [] { run_on_each_link({.size = 3}, [](Member& me) { expect_working(me.comm); }); };
  constexpr int rounds = 6;
  jobs();
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::ptrdiff_t threads = running_threads();
  for (int round = 0; round < rounds; ++round) jobs();
  EXPECT_LE(open_descriptors(), descriptors);
  // The kernel may list a joined thread a little longer; a leak would add one a job.
  EXPECT_LT(running_threads(), threads + rounds);
}

}  // namespace
}  // namespace tutti::testing

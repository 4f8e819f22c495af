// Ranks that disagree about a call all get an error that shows both sides.
#include <array>
#include <cstdlib>
#include <vector>

#include "support/job.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

struct Version {
  const char* text;
  std::uint64_t count = 1000;
  tutti_operation operation = TUTTI_ALLREDUCE;
  tutti_type type = TUTTI_FLOAT32;
  tutti_operator op = TUTTI_SUM;
  int root = 0;
};

constexpr Version usual{"allreduce 1000 x float32 sum"};

/// Barriers follow, because a rank that only sent may learn later. Its peers never enter them, so the
/// message must still be about the two versions.
void expect_mismatch(const Version& most, const Version& last, bool nonblocking = false) {
  for (const int size : {2, 3}) {
    run_on_each_link({.size = size}, [&](Member& me) {
      const Version& mine = me.rank == size - 1 ? last : most;
      std::vector<float> in(size * mine.count);
      std::vector<float> out(in.size());
      const Call call{mine.operation, {in.data(), out.data(), mine.count}, mine.type, mine.op, mine.root};
      expect_working(me.comm);
      const OwnedRequest request = nonblocking ? call.prepare(me.comm) : nullptr;
      tutti_status status = nonblocking ? tutti_request_start(request.get()) : call.run(me.comm);
      if (nonblocking && status == TUTTI_SUCCESS) status = poll(request);
      if (most.operation == TUTTI_ALLREDUCE && last.operation == TUTTI_ALLREDUCE && mine.count > 0) {
        EXPECT_NE(status, TUTTI_SUCCESS) << "a result that depends on a mismatched rank is wrong data";
      }
      EXPECT_ERROR(now_or_next(status, me.comm), TUTTI_ERROR_MISMATCH, most.text, last.text,
                   "rank " + std::to_string(size - 1));
    });
  }
}

TEST(Mismatch, Count) { expect_mismatch(usual, {"allreduce 1001 x float32 sum", 1001}); }

TEST(Mismatch, CountsThatChooseDifferentAlgorithms) {
  expect_mismatch({"allreduce 4 x float32 sum", 4}, {"allreduce 500000 x float32 sum", 500'000});
}

TEST(Mismatch, EmptyCall) { expect_mismatch(usual, {"allreduce 0 x float32 sum", 0}); }

TEST(Mismatch, Type) { expect_mismatch(usual, {.text = "allreduce 1000 x int32 sum", .type = TUTTI_INT32}); }

TEST(Mismatch, Operator) {
  expect_mismatch(usual, {.text = "allreduce 1000 x float32 max", .op = TUTTI_MAX});
}

TEST(Mismatch, Collective) {
  expect_mismatch(usual, {"allgather 1000 x float32", 1000, TUTTI_ALLGATHER});
  expect_mismatch(usual, {"barrier", 0, TUTTI_BARRIER});
}

TEST(Mismatch, WhileOnlyPolling) { expect_mismatch(usual, {"allreduce 8 x float32 sum", 8}, true); }

TEST(Mismatch, ShowsEveryRanksCall) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
    const Counter ready;
    const Counter failed;
    run({6, link}, [&](Member& me) {
      std::vector<float> data(1000);
      MUST(tutti_barrier(me.comm));
      ready.add();
      ready.await(me.size);
      if (me.rank == 5) return failed.await(me.size - 1);
      EXPECT_ERROR(
          tutti_allreduce(me.comm, data.data(), data.data(), me.rank == 2 ? 600 : 1000, TUTTI_FLOAT32,
                          TUTTI_SUM),
          TUTTI_ERROR_MISMATCH,
          "call 2 on world: ranks 0-1, 3-4 allreduce 1000 x float32 sum; rank 2 allreduce 600 x float32 "
          "sum; rank 5 not there yet");
      failed.add();
    });
  }
}

TEST(Mismatch, Root) {
  // If each rank takes itself for the root, nobody waits; if each takes the other, nobody sends.
  for (const int shift : {0, 1}) {
    run_on_each_link({}, [&](Member& me) {
      int value = 0;
      const tutti_status status = tutti_broadcast(me.comm, &value, 1, TUTTI_INT32, (me.rank + shift) % 2);
      EXPECT_ERROR(now_or_next(status, me.comm), TUTTI_ERROR_MISMATCH, "broadcast", "root 0", "root 1");
    });
  }
}

TEST(Mismatch, InTheLastCallIsToldOnLeaving) {
  const Counter sent;
  run({.ranks = Ranks::processes}, [&](Member& me) {
    expect_working(me.comm);
    int value = 0;
    MUST(tutti_barrier(me.comm));
    const tutti_status status = tutti_broadcast(me.comm, &value, 1, TUTTI_INT32, me.rank);
    sent.add();
    sent.await(me.size);
    ::testing::internal::CaptureStderr();
    me.leave();
    const bool warned = ::testing::internal::GetCapturedStderr().find("root 1") != std::string::npos;
    EXPECT_EQ(warned, status == TUTTI_SUCCESS);
  });
}

TEST(Mismatch, InTheLastCallIsToldOnExit) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would take the parent's threads for leaks";
  const Counter sent;
  const Counter failed;
  ::testing::internal::CaptureStderr();
  run({.ranks = Ranks::processes}, [&](Member& me) {
    expect_working(me.comm);
    int value = 0;
    if (tutti_broadcast(me.comm, &value, 1, TUTTI_INT32, me.rank) != TUTTI_SUCCESS) failed.add();
    sent.add();
    sent.await(me.size);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(warnings.find("root 1") != std::string::npos, failed.value() < 2) << warnings;
}

TEST(Mismatch, InALoopOfCallsThatOnlySendNamesTheFirst) {
  run_on_each_link({}, [&](Member& me) {
    int value = 0;
    tutti_status status = TUTTI_SUCCESS;
    for (int call = 0; call < 200 && status == TUTTI_SUCCESS; ++call)
      status = tutti_broadcast(me.comm, &value, 1, TUTTI_INT32, me.rank);
    EXPECT_ERROR(now_or_next(status, me.comm), TUTTI_ERROR_MISMATCH, "call 1 on world", "root 0", "root 1");
  });
}

TEST(Mismatch, UnevenCountsThatDoNotPairUp) {
  for (const tutti_operation operation : {TUTTI_ALLTOALLV, TUTTI_ALLGATHERV, TUTTI_GATHERV}) {
    for (const std::uint64_t expected : {0, 3, 5}) {
      SCOPED_TRACE("operation " + std::to_string(operation) + ", count " + std::to_string(expected));
      run_on_each_link({.size = 3}, [&](Member& me) {
        const std::array<std::uint64_t, 3> sent{4, 4, 4};
        const std::array<std::uint64_t, 3> received{4, 4, me.rank == 0 ? expected : 4};
        const std::vector<int> in(12);
        std::vector<int> out(8 + received[2]);
        const Call call{operation, {in.data(), out.data(), 4, sent.data(), nullptr, received.data()}};
        // With nothing expected, no rank waits for the stray block: a later call finds it unclaimed.
        const tutti_status status = now_or_next(call.run(me.comm), me.comm);
        // Every rank of an allgatherv knows all counts, so any of them can tell that rank 0's differ.
        const char* named = operation == TUTTI_ALLGATHERV ? "rank 0" : "rank 2";
        EXPECT_ERROR(now_or_next(status, me.comm), TUTTI_ERROR_MISMATCH, named);
      });
    }
  }
}

TEST(Mismatch, FusedBuffersThatAddUpAlikeButAreCutDifferently) {
  run({}, [](Member& me) {
    std::array<int, 5> a{};
    std::array<int, 5> b{};
    const std::array<tutti_buffers, 2> buffers{
        {{a.data(), a.data(), me.rank == 0 ? 5U : 3U}, {b.data(), b.data(), me.rank == 0 ? 3U : 5U}}};
    const tutti_call call{
        .size = sizeof call, .type = TUTTI_INT32, .buffers = buffers.data(), .buffer_count = 2};
    EXPECT_ERROR(tutti_run(me.comm, &call), TUTTI_ERROR_MISMATCH, "allreduce", "buffers");
  });
}

TEST(Mismatch, ReceiveThatIsTooShort) {
  for (const std::size_t count : {17, 300'007}) {
    run_on_each_link({}, [&](Member& me) {
      std::vector<int> data(count, me.rank);
      const Call call =
          me.rank == 0 ? send_call(data.data(), count, 1, 0) : receive_call(data.data(), count - 1, 0, 0);
      const tutti_status status = call.run(me.comm);
      EXPECT_ERROR(me.rank == 0 ? now_or_next(status, me.comm) : status, TUTTI_ERROR_MISMATCH, "rank 0");
      EXPECT_EQ(data.back(), me.rank);
    });
  }
}

}  // namespace
}  // namespace tutti::testing

// Small calls on one host: among other calls, and when the general code must take over halfway.
#include <thread>
#include <vector>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace tutti::testing {
namespace {

TEST(SmallCalls, AreRightInEveryStyleWhileOtherCallsAreOpen) {
  run({.size = 3}, [](Member& me) {
    const OwnedComm other = duplicate(me.comm);
    int message = -1;
    const OwnedRequest open = receive_call(&message, 1, (me.rank + 2) % 3, 5).start(me.comm);
    for (const tutti_operation operation : all_collectives()) {
      for (const Mode mode : {Mode::blocking, Mode::nonblocking, Mode::polled, Mode::persistent}) {
        check_case(me.comm, {.operation = operation, .count = 9, .root = 1, .mode = mode},
                   [&] { expect_working(other.get()); });
      }
    }
    MUST(send_call(&me.rank, 1, (me.rank + 1) % 3, 5).run(me.comm));
    MUST(tutti_request_wait(open.get()));
    EXPECT_EQ(message, (me.rank + 2) % 3);
  });
}

// Rank 2 sums for rank 3, and finds the ring to the late root full, or its credit spent, only afterwards.
TEST(SmallCalls, KeepAPartialSumThatCannotBeSentAtOnce) {
  run({.size = 4, .settings = "reduce=binomial"}, [](Member& me) {
    for (const auto& [count, calls] : {std::pair{3, 300}, {8000, 200}}) {
      if (me.rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      for (int call = 0; call < calls; ++call) {
        const std::vector in(count, call * 10 + me.rank);
        std::vector out(count, -1);
        MUST(tutti_reduce(me.comm, in.data(), out.data(), count, TUTTI_INT32, TUTTI_SUM, 0));
        ASSERT_TRUE(me.rank != 0 || out == std::vector(count, call * 40 + 6)) << "call " << call;
      }
    }
  });
}

TEST(SmallCalls, ThatRepeatAnEarlierOneStillHeedTheirOptions) {
  run({}, [](Member& me) {
    float value = 0;
    Call call{TUTTI_ALLREDUCE, {&value, &value, 1}, TUTTI_FLOAT32, TUTTI_SCALED_SUM};
    for (const double scale : {2, 2, 3, 2}) {
      value = 1;
      call.options.scale = scale;
      MUST(call.run(me.comm));
      EXPECT_EQ(value, 2 * scale);
    }
    std::array<int, 3> callbacks{};
    call.options.completion = [](tutti_status, const char*, void* count) { ++*static_cast<int*>(count); };
    for (int& count : callbacks) {
      call.options.completion_context = &count;
      MUST(tutti_request_wait(call.start(me.comm).get()));
    }
    MUST(call.run(me.comm));
    EXPECT_EQ(callbacks, (std::array{1, 1, 1}));
  });
}

TEST(SmallCalls, DoNotInheritTheErrorOfAnEarlierRequest) {
  run({}, [](Member& me) {
    int value = 1;
    const Call call{.buffers = {&value, &value, 1}};
    const OwnedComm failed = duplicate(me.comm);
    MUST(tutti_barrier(me.comm));
    MUST(tutti_abort(failed.get(), "on purpose"));
    EXPECT_ERROR(tutti_request_wait(call.start(failed.get()).get()), TUTTI_ERROR_ABORTED);
    EXPECT_EQ(tutti_request_wait(call.prepare(me.comm).get()), TUTTI_SUCCESS);
  });
}

}  // namespace
}  // namespace tutti::testing

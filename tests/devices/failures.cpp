// A call on a device fails as one on the host does, and lets the program's stream go.
#include <csignal>
#include <thread>

#include "devices/driver.hpp"

namespace tutti::testing {
namespace {

TEST(DeviceFailures, APeerThatLeavesIsNamedAndTheStreamGoesOn) {
  NEEDS_A_DEVICE();
  run_on_each_link(holding(), [](Member& me) {
    Array data(many, 1);
    MUST(sum_of(data).run(me.comm));
    if (me.rank == 1) return me.leave();
    const OwnedRequest request = sum_of(data).start(me.comm);
    own_device().finish();
    EXPECT_ERROR(tutti_request_wait(request.get()), TUTTI_ERROR_PEER, "rank 1");
  });
}

TEST(DeviceFailures, TheStreamGoesOnIfATuningRoundFindsThePeerGone) {
  NEEDS_A_DEVICE();
  const Counter steps;
  run(holding(2, "tuner=off"), [&](Member& me) {
    OwnedComm other = duplicate(me.comm);
    Array data(5, 1);
    MUST(sum_of(data).run(other.get()));
    if (me.rank == 1) {
      other.reset();
      steps.add();
      return steps.await(2);
    }
    steps.await(1);
    // Until the background thread sleeps for good.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    Call call = sum_of(data);
    // That tuner starts with a round.
    call.options.settings = "tuner=star";
    const OwnedRequest request = call.start(other.get());
    own_device().finish();
    steps.add();
    EXPECT_ERROR(tutti_request_wait(request.get()), TUTTI_ERROR_PEER, "rank 1");
  });
}

TEST(DeviceFailures, APeerThatIsKilledWhileItLendsIsNamed) {
  NEEDS_CUDA();
  for (const int calls : {0, 3}) {
    run({.size = 3, .ranks = Ranks::processes, .killed = 1}, [&](Member& me) {
      Array data(many, 0);
      for (int i = 0; i < calls; ++i) MUST(sum_of(data).run(me.comm));
      if (me.rank == 1) {
        const OwnedRequest request = sum_of(data).placed(true).start(me.comm);
        for (int finished = 0, polls = 0; polls < 4; ++polls) tutti_request_test(request.get(), &finished);
        raise(SIGKILL);
      }
      tutti_status status = TUTTI_SUCCESS;
      while (status == TUTTI_SUCCESS) status = sum_of(data).run(me.comm);
      EXPECT_ERROR(status, TUTTI_ERROR_PEER, "rank 1");
    });
  }
}

TEST(DeviceFailures, OneThatNobodyWaitsForIsPrinted) {
  NEEDS_A_DEVICE();
  run(holding(), [](Member& me) {
    const Array data(many, 1);
    if (me.rank == 1) return me.leave();
    ::testing::internal::CaptureStderr();
    sum_of(data).start(me.comm).reset();
    EXPECT_NE(::testing::internal::GetCapturedStderr().find("nobody waited for it"), std::string::npos);
  });
}

TEST(DeviceFailures, ExitingEndsTheCallsThatRunAndSaysSo) {
  NEEDS_CUDA();
  const Counter has_exited;
  run(holding(), [&](Member& me) {
    const Array data(many, 1);
    MUST(sum_of(data).run(me.comm));
    if (me.rank == 1) {
      // Like a handler that a device's library has registered after tutti's.
      static const Counter* const counter = &has_exited;
      std::atexit([] {
        counter->add();
        std::_Exit(0);
      });
      const OwnedRequest request = sum_of(data).start(me.comm);
      std::exit(1);  // NOLINT(concurrency-mt-unsafe)
    }
    has_exited.await(1);
    EXPECT_ERROR(sum_of(data).run(me.comm), TUTTI_ERROR_PEER, "rank 1", "exited while a call on its device");
  });
}

TEST(DeviceFailures, RanksThatDisagreeAreTold) {
  NEEDS_A_DEVICE();
  run_on_each_link({.ranks = Ranks::processes}, [](Member& me) {
    const Array data(many + me.rank, 1);
    EXPECT_ERROR(sum_of(data).run(me.comm), TUTTI_ERROR_MISMATCH, "300007", "300008");
  });
}

TEST(DeviceFailures, AStreamThatNeverGetsThereIsNamed) {
  NEEDS_A_DEVICE();
  run(holding(), [](Member& me) {
    // Each send waits for the peer's receive, which waits for the peer's send.
    const Array out(many, 1);
    const Array in(many, 0);
    const OwnedRequest send = send_call(out.data(), many, 1 - me.rank, 0).placed().start(me.comm);
    Call receive = receive_call(in.data(), many, 1 - me.rank, 0).placed();
    receive.options.settings = me.rank == 0 ? "timeout=300ms" : nullptr;
    EXPECT_ERROR(receive.run(me.comm), TUTTI_ERROR_TIMEOUT, "Earlier work on its stream", "detached");
    own_device().finish();
  });
}

TEST(DeviceFailures, AGpuThatIsStuckIsNamed) {
  NEEDS_THE_SIMULATOR();
  run({.ranks = Ranks::processes}, [](Member& me) {
    Array data(5, 1);
    MUST(sum_of(data).run(me.comm));
    own_device().finish();
    Call call = sum_of(data);
    if (me.rank == 1) {
      call_driver<void>("simulated_freeze", true);
      call.options.settings = "timeout=200ms";
    }
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_TIMEOUT, "Its device has not finished");
    call_driver<void>("simulated_freeze", false);
  });
}

TEST(DeviceFailures, AFaultOfTheGpuReachesEveryRank) {
  NEEDS_THE_SIMULATOR();
  for (const bool is_message : {false, true}) {
    run_on_each_link({.ranks = Ranks::processes}, [&](Member& me) {
      const Array data(many, 1);
      MUST(sum_of(data).run(me.comm));
      if (me.rank == 1) call_driver<void>("simulated_fault");
      const Call call = !is_message    ? sum_of(data)
                        : me.rank == 0 ? send_call(data.data(), many, 1, 0).placed()
                                       : receive_call(data.data(), many, 0, 0).placed();
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_SYSTEM, "CUDA_ERROR_ILLEGAL_ADDRESS");
    });
  }
}

}  // namespace
}  // namespace tutti::testing

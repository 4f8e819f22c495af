// A send that has completed is delivered, or its loss is reported.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>
#include <vector>

#include "support/job.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

std::string warnings_of(const std::function<void()>& job) {
  ::testing::internal::CaptureStderr();
  job();
  return ::testing::internal::GetCapturedStderr();
}

enum class Ending { destroy, exit, exit_with_a_receive };

/// The receiver is stopped, so most of the messages are still in the sender's kernel when that rank leaves.
void leave_after_a_failure(Ending ending) {
  constexpr int messages = 12;
  const Shared<std::atomic<pid_t>> receiver;
  const Counter ready;
  const Counter sent;
  const auto member = [&](Member& me) {
    OwnedComm failed = duplicate(me.comm);
    ready.add();
    ready.await(me.size);
    MUST(tutti_abort(failed.get(), "to be handled"));
    tutti_comm* rest = nullptr;
    MUST(tutti_shrink(failed.get(), nullptr, 0, nullptr, &rest));
    OwnedComm owned(rest);
    failed.reset();
    if (me.rank == 1) *receiver = getpid();
    MUST(tutti_barrier(rest));
    std::vector<int> data(8000);
    if (me.rank == 0) kill(*receiver, SIGSTOP);
    for (int i = 0; i < messages && me.rank == 0; ++i) {
      data.back() = i;
      MUST(send_call(data.data(), data.size(), 1, 0).run(rest));
    }
    if (me.rank == 0) {
      const OwnedRequest open =
          ending == Ending::exit_with_a_receive ? receive_call(data.data(), 1, 1, 9).start(rest) : nullptr;
      sent.add();
      if (ending != Ending::destroy) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
      return;
    }
    // If the sender had closed its socket by now, this would make its kernel drop the rest.
    sent.await(1);
    MUST(tutti_abort(me.comm, "to send something"));
    for (int i = 0; i < messages; ++i) {
      MUST(receive_call(data.data(), data.size(), 0, 0).run(rest));
      EXPECT_EQ(data.back(), i);
    }
  };
  spawn(Ranks::processes, 2, [&](int process) {
    if (process == 0) return run({.link = Link::tcp, .ranks = Ranks::processes}, member);
    sent.await(1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    kill(*receiver, SIGCONT);
  });
}

TEST(Leaving, DestroyDeliversCompletedSendsAfterAFailure) { leave_after_a_failure(Ending::destroy); }

TEST(Leaving, ExitDeliversCompletedSendsAfterAFailure) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would take what the rank holds at exit for leaks";
  leave_after_a_failure(Ending::exit);
  leave_after_a_failure(Ending::exit_with_a_receive);
}

TEST(Leaving, AnExitInTheMidstOfALargeCallOwesNothing) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would take what the rank holds at exit for leaks";
  const Shared<std::atomic<pid_t>> receiver;
  const Counter exits;
  const auto member = [&](Member& me) {
    std::vector<int> data(16 << 20);
    if (me.rank == 1) *receiver = getpid();
    MUST(tutti_barrier(me.comm));
    const Call broadcast{.operation = TUTTI_BROADCAST, .buffers = {data.data(), data.data(), data.size()}};
    if (me.rank == 1) {
      EXPECT_ERROR(broadcast.run(me.comm), TUTTI_ERROR_PEER, "rank 0", "died or exited");
      return;
    }
    kill(*receiver, SIGSTOP);
    const OwnedRequest open = broadcast.start(me.comm);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    exits.add();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  const std::string warnings = warnings_of([&] {
    spawn(Ranks::processes, 2, [&](int process) {
      if (process == 0) return run({2, Link::tcp, Ranks::processes, "slice_size=16M"}, member);
      exits.await(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      kill(*receiver, SIGCONT);
    });
  });
  EXPECT_EQ(warnings, "");
}

TEST(Leaving, AMessageThatIsNeverReceivedIsReported) {
  enum class Order { sender_first, receiver_first, race };
  for (const Link link : {Link::shm, Link::tcp}) {
    for (int round = 0; round < 12; ++round) {
      const auto order = static_cast<Order>(std::min(round, 2));
      const Counter went;
      const Counter refused;
      const std::string warnings = warnings_of([&] {
        run({.link = link, .ranks = Ranks::processes}, [&](Member& me) {
          MUST(tutti_barrier(me.comm));
          if (order == (me.rank == 0 ? Order::receiver_first : Order::sender_first)) went.await(1);
          const int value = 1;
          if (me.rank == 0 && send_call(&value, 1, 1, 0).run(me.comm) != TUTTI_SUCCESS) refused.add();
          me.leave();
          went.add();
        });
      });
      EXPECT_TRUE(refused.value() > 0 || warnings.find("has never received") != std::string::npos)
          << "round " << round << ": " << warnings;
    }
  }
}

TEST(Leaving, AMessageThatIsNeverReceivedIsReportedAtAnExitWithOpenCalls) {
  if (sanitized) GTEST_SKIP() << "a sanitizer would take what the rank holds at exit for leaks";
  const std::string warnings = warnings_of([] {
    run({.ranks = Ranks::processes}, [](Member& me) {
      int value = 1;
      if (me.rank == 0) {
        for (const int tag : {4, 5}) MUST(send_call(&value, 1, 1, tag).run(me.comm));
        return;
      }
      MUST(receive_call(&value, 1, 0, 5).run(me.comm));
      const OwnedRequest open = receive_call(&value, 1, 1, 9).start(me.comm);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    });
  });
  EXPECT_NE(warnings.find("never received a message from rank 0 with tag 4"), std::string::npos) << warnings;
}

TEST(Leaving, DataForADestroyedCommunicatorIsReported) {
  for (const bool is_message : {true, false}) {
    const Counter destroyed;
    const std::string warnings = warnings_of([&] {
      run({.settings = "tuner=off"}, [&](Member& me) {
        OwnedComm copy = duplicate(me.comm);
        int value = 1;
        if (me.rank == 1) {
          copy.reset();
          destroyed.add();
        } else {
          destroyed.await(1);
          MUST(is_message ? send_call(&value, 1, 1, 4).run(copy.get())
                          : tutti_broadcast(copy.get(), &value, 1, TUTTI_INT32, 0));
        }
        MUST(tutti_barrier(me.comm));
      });
    });
    EXPECT_NE(
        warnings.find(is_message ? "never received a message with tag 4" : "broadcast 1 x int32 root 0"),
        std::string::npos)
        << warnings;
  }
}

TEST(Leaving, AFailedSendThatIsFreedUnreadIsReported) {
  const std::string warnings = warnings_of([] {
    run({.ranks = Ranks::processes}, [](Member& me) {
      const std::vector<int> data(1 << 20);
      if (me.rank == 0) send_call(data.data(), data.size(), 1, 0).start(me.comm).reset();
    });
  });
  EXPECT_NE(warnings.find("has failed, and nobody waited for it: a send"), std::string::npos) << warnings;
}

TEST(Leaving, SaysNothingIfAllWasReceived) {
  const auto job = [] {
    run_on_each_link({.size = 3}, [](Member& me) {
      for (const std::size_t count : {0, 1, 100'000, 1'000'000}) {
        std::vector<int> out(count);
        std::vector<int> in(count);
        const OwnedRequest send = send_call(out.data(), count, (me.rank + 1) % me.size, 0).start(me.comm);
        MUST(receive_call(in.data(), count, (me.rank + 2) % me.size, 0).run(me.comm));
      }
      int value = 0;
      MUST(send_call(&value, 1, 0, me.rank).run(me.comm));
      for (int i = 0; i < me.size && me.rank == 0; ++i)
        MUST(receive_call(&value, 1, i, TUTTI_ANY_TAG).run(me.comm));
    });
  };
  const std::string warnings = warnings_of(job);
  EXPECT_EQ(warnings.find("never received"), std::string::npos) << warnings;
  EXPECT_EQ(warnings.find("has not taken"), std::string::npos) << warnings;
}

}  // namespace
}  // namespace tutti::testing

// What a call says when it does not move: who holds it up, how, and what that rank last did.
#include <unistd.h>

#include <csignal>
#include <thread>
#include <vector>

#include "support/job.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

std::string process_text(pid_t pid) { return "pid " + std::to_string(pid); }

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// One call, so that the rank to blame has a last one.
OwnedComm hasty_copy(Member& me, const char* settings, const Counter& ready) {
  OwnedComm copy = duplicate(me.comm, settings);
  std::vector<float> data(600);
  MUST(tutti_allreduce(copy.get(), data.data(), data.data(), data.size(), TUTTI_FLOAT32, TUTTI_MAX));
  ready.add();
  ready.await(me.size);
  return copy;
}

TEST(Stall, ALateRankIsNamedWithItsLastCall) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter ready;
    const Counter gave_up;
    run({5, link}, [&](Member& me) {
      const OwnedComm hasty = hasty_copy(me, "timeout=600ms barrier=linear", ready);
      if (me.rank == 2) return gave_up.await(me.size - 1);
      EXPECT_ERROR(tutti_barrier(hasty.get()), TUTTI_ERROR_TIMEOUT, "call 2 on world/copy1 (barrier)",
                   "rank 2", process_text(getpid()), "is late",
                   "last call was call 1 on world/copy1 (allreduce 600 x float32 max)");
      gave_up.add();
      gave_up.await(me.size - 1);
    });
  }
}

TEST(Stall, AStoppedRankIsNamedWithItsLastCall) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
    const Counter ready;
    const Counter gave_up;
    const Shared<std::atomic<pid_t>> stopped;
    run({.size = 5, .link = link, .ranks = Ranks::processes, .killed = 4}, [&](Member& me) {
      if (me.rank == 4) *stopped = getpid();
      const OwnedComm hasty = hasty_copy(me, "timeout=800ms barrier=linear", ready);
      if (me.rank == 4) raise(SIGSTOP);
      // In the mixed job it is alone on its host, so its flight recorder is out of reach.
      EXPECT_ERROR(tutti_barrier(hasty.get()), TUTTI_ERROR_TIMEOUT, "rank 4", process_text(*stopped),
                   "is stopped", "its host answers",
                   link == Link::mixed ? "last heard from in call 1" : "last call was call 1",
                   "allreduce 600 x float32 max");
      gave_up.add();
      gave_up.await(me.size - 1);
      if (me.rank == 0) kill(*stopped, SIGKILL);
    });
  }
}

TEST(Stall, OneWarningSaysWhoIsWaitedFor) {
  const Counter ready;
  ::testing::internal::CaptureStderr();
  run({.size = 4}, [&](Member& me) {
    const OwnedComm patient = hasty_copy(me, "timeout=4s", ready);
    if (me.rank == 1) std::this_thread::sleep_for(2s);
    MUST(tutti_barrier(patient.get()));
  });
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(occurrences(warnings, "(barrier) has made no progress"), 1) << warnings;
  EXPECT_EQ(occurrences(warnings, ": rank 1 ("), 1) << warnings;
}

TEST(Stall, ARankThatWaitsElsewhereIsFollowedToTheCause) {
  const Counter ready;
  const Counter gave_up;
  run({.size = 3}, [&](Member& me) {
    const OwnedComm hasty = hasty_copy(me, "timeout=800ms", ready);
    int value = 0;
    if (me.rank == 0) {
      EXPECT_ERROR(receive_call(&value, 1, 1, 0).run(hasty.get()), TUTTI_ERROR_TIMEOUT, "is late",
                   "In turn, rank 1",
                   "waits in a receive on world (1 x int32 from rank 2, tag 7) for rank 2");
      gave_up.add();
    }
    if (me.rank == 1) MUST(receive_call(&value, 1, 2, 7).run(me.comm));
    gave_up.await(1);
    if (me.rank == 2) MUST(send_call(&value, 1, 1, 7).run(me.comm));
  });
}

TEST(Stall, ADeathShowsThoughItsNeighboursAreLate) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter ready;
    const Counter failed;
    run({.size = 5, .link = link, .ranks = Ranks::processes, .killed = 2}, [&](Member& me) {
      const OwnedComm star = hasty_copy(me, "barrier=linear", ready);
      if (me.rank == 2) raise(SIGKILL);
      if (me.rank != 4) return failed.await(1);
      EXPECT_ERROR(tutti_barrier(star.get()), TUTTI_ERROR_PEER, "rank 2", "has died or exited");
      failed.add();
    });
  }
}

TEST(Stall, ADeathShowsInABroadcastWhoseRootIsLate) {
  const Counter ready;
  const Counter failed;
  run({.size = 3, .ranks = Ranks::processes, .killed = 2}, [&](Member& me) {
    const OwnedComm star = hasty_copy(me, "broadcast=linear", ready);
    if (me.rank == 2) raise(SIGKILL);
    if (me.rank == 0) return failed.await(1);
    int value = 0;
    EXPECT_ERROR(tutti_broadcast(star.get(), &value, 1, TUTTI_INT32, 0), TUTTI_ERROR_PEER, "rank 2",
                 "has died");
    failed.add();
  });
}

TEST(Stall, ARankThatGoesAfterAnErrorPassesItOn) {
  for (const bool leaves : {false, true}) {
    const Counter ready;
    const Counter failed;
    run({.size = 4, .ranks = Ranks::processes, .killed = 3}, [&](Member& me) {
      OwnedComm chain = duplicate(me.comm);
      const OwnedComm pair = split(me.comm, me.rank / 2, 0);
      ready.add();
      ready.await(me.size);
      if (me.rank == 3) raise(SIGKILL);
      int value = 0;
      const tutti_status status =
          me.rank == 2 ? tutti_barrier(pair.get()) : receive_call(&value, 1, me.rank + 1, 0).run(chain.get());
      EXPECT_ERROR(status, TUTTI_ERROR_PEER, "(3 in the job", "has died or exited");
      EXPECT_EQ(occurrences(tutti_last_error(), "after an error"), me.rank < 2 ? 1 : 0);
      chain.reset();
      failed.add();
      if (!leaves) failed.await(3);
    });
  }
}

TEST(Stall, AReceiveNamesWhatKeepsItsMessageAway) {
  const Counter ready;
  const Counter gave_up;
  run({}, [&](Member& me) {
    const OwnedComm comm = hasty_copy(me, "", ready);
    std::vector<int> data(1 << 20);
    if (me.rank == 0) {
      const OwnedRequest send = send_call(data.data(), data.size(), 1, 5).start(comm.get());
      return gave_up.await(1);
    }
    Call receive = receive_call(data.data(), 1, 0, 6);
    receive.options.settings = sanitized ? "timeout=5s" : "timeout=1s";
    EXPECT_ERROR(receive.run(comm.get()), TUTTI_ERROR_TIMEOUT, "from rank 0 with tag 5 has come");
    gave_up.add();
  });
}

TEST(Stall, TimeInWhichTheWholeJobWasSuspendedDoesNotCount) {
  const Counter ready;
  const Shared<std::atomic<pid_t>> waiter;
  run({.ranks = Ranks::processes}, [&](Member& me) {
    if (me.rank == 0) *waiter = getpid();
    const OwnedComm hasty = hasty_copy(me, "timeout=2s", ready);
    if (me.rank == 1) {
      std::this_thread::sleep_for(100ms);
      kill(*waiter, SIGSTOP);
      std::this_thread::sleep_for(2100ms);
      kill(*waiter, SIGCONT);
      std::this_thread::sleep_for(100ms);
    }
    MUST(tutti_barrier(hasty.get()));
  });
}

/// Only a process with no other thread can be sure of a deadlock.
class Cycle : public ::testing::Test {
  void SetUp() override {
    if (has_foreign_threads()) GTEST_SKIP() << "the sanitizer or libfabric may have threads of its own";
  }
  static bool has_foreign_threads() { return sanitized || over_ofi(); }
};

TEST_F(Cycle, AcrossCommunicatorsFailsEveryCallInIt) {
  for (const int size : {2, 4}) {
    const Counter failed;
    run({size, size == 2 ? Link::tcp : Link::shm, Ranks::processes}, [&](Member& me) {
      // Each rank waits on the communicator that it shares with the next.
      std::vector<OwnedComm> pairs;
      pairs.reserve(size);
      for (int first = 0; first < size; ++first)
        pairs.push_back(split(me.comm, me.rank == first || me.rank == (first + 1) % size ? 0 : 1, 0));
      EXPECT_ERROR(tutti_barrier(pairs[me.rank].get()), TUTTI_ERROR_MISMATCH, "a cycle of waits",
                   "call 1 on world/split1:0 (barrier)", "world/split" + std::to_string(size) + ":0");
      failed.add();
      failed.await(size);
      expect_working(me.comm);
    });
  }
}

TEST_F(Cycle, OfSendsOrReceivesFails) {
  for (const bool sends : {false, true}) {
    run({.ranks = Ranks::processes}, [&](Member& me) {
      std::vector<int> data(1 << 20);
      const int peer = 1 - me.rank;
      const Call call =
          sends ? send_call(data.data(), data.size(), peer, 0) : receive_call(data.data(), 1, peer, 0);
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_MISMATCH, "a cycle of waits",
                   sends ? "a send" : "a receive", "for rank 0", "for rank 1");
    });
  }
}

TEST_F(Cycle, OfOneRankWithItselfFails) {
  for (const bool sends : {false, true}) {
    run({.size = 1, .ranks = Ranks::processes}, [&](Member& me) {
      std::vector<int> data(4 << 20);
      const Call call = sends ? send_call(data.data(), data.size(), 0, 0)
                              : receive_call(data.data(), 1, TUTTI_ANY_SOURCE, 0);
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_MISMATCH, "a cycle of waits", "for rank 0");
    });
  }
}

TEST_F(Cycle, ThroughARankThatIsNoNeighbourFails) {
  for (const tutti_operation operation : {TUTTI_BROADCAST, TUTTI_SCAN}) {
    run({.size = 4, .ranks = Ranks::processes, .settings = "broadcast=binomial"}, [&](Member& me) {
      int value = 0;
      const Call call = me.rank == 0 ? receive_call(&value, 1, 3, 0) : Call{operation, {&value, &value, 1}};
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_MISMATCH, "a cycle of waits", "a receive", "for rank 3");
    });
  }
}

TEST_F(Cycle, ThroughAQueueFails) {
  run({.ranks = Ranks::processes}, [](Member& me) {
    const Call barrier{TUTTI_BARRIER};
    const OwnedComm other = duplicate(me.comm);
    const OwnedRequest first = me.rank == 0 ? barrier.start(me.comm) : nullptr;
    EXPECT_ERROR(barrier.run(me.rank == 0 ? me.comm : other.get()), TUTTI_ERROR_MISMATCH, "a cycle of waits");
  });
}

TEST_F(Cycle, ThroughAShrinkingFailsTheCallAndLeavesNobodyOut) {
  run({.ranks = Ranks::processes}, [](Member& me) {
    const OwnedComm other = duplicate(me.comm);
    if (me.rank == 0) {
      EXPECT_ERROR(tutti_barrier(other.get()), TUTTI_ERROR_MISMATCH,
                   "waits in the shrinking of world for rank 0");
    }
    tutti_comm* rest = nullptr;
    MUST(tutti_shrink(me.comm, nullptr, 0, nullptr, &rest));
    EXPECT_EQ(tutti_size(OwnedComm(rest).get()), 2);
  });
}

TEST_F(Cycle, IsNotSeenInAQueueBehindALateRank) {
  run({.size = 3, .ranks = Ranks::processes}, [](Member& me) {
    const Call barrier{TUTTI_BARRIER};
    const OwnedComm other = duplicate(me.comm);
    if (me.rank == 2) std::this_thread::sleep_for(1s);
    const OwnedRequest first = barrier.start(me.rank == 0 ? me.comm : other.get());
    MUST(barrier.run(me.rank == 0 ? other.get() : me.comm));
    MUST(tutti_request_wait(first.get()));
  });
}

TEST(Stall, ACycleThatAnotherThreadEndsIsOnlyAWarning) {
  ::testing::internal::CaptureStderr();
  run({.ranks = Ranks::processes}, [](Member& me) {
    const OwnedComm other = duplicate(me.comm);
    const std::jthread rescuer([&] {
      std::this_thread::sleep_for(1500ms);
      MUST(tutti_barrier(me.rank == 0 ? other.get() : me.comm));
    });
    MUST(tutti_barrier(me.rank == 0 ? me.comm : other.get()));
  });
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(occurrences(warnings, "a cycle of waits"), 1) << warnings;
}

TEST(Stall, ACycleThroughTwoJobsIsShownAtTheTimeout) {
  const Store store;
  run({}, [&](Member& me) {
    const tutti_config config{.size = sizeof config, .settings = "interface=lo", .name = "group 7"};
    const tutti_store description = store.describe();
    tutti_comm* joined = nullptr;
    MUST(tutti_join_store(&description, me.rank, me.size, &config, &joined));
    const OwnedComm second(joined);
    Call barrier{TUTTI_BARRIER};
    barrier.options.settings = me.rank == 0 ? "timeout=1s" : nullptr;
    const tutti_status status = barrier.run(me.rank == 0 ? me.comm : second.get());
    if (me.rank == 1) {
      EXPECT_EQ(status, TUTTI_ERROR_ABORTED);
      return;
    }
    EXPECT_ERROR(status, TUTTI_ERROR_TIMEOUT, "a cycle of waits", "on world (barrier) for rank 1",
                 "on group 7 (barrier) for rank 0");
    MUST(tutti_abort(second.get(), "seen"));
  });
}

TEST(Stall, ANameForMessagesIsChecked) {
  const std::string too_long(49, 'a');
  tutti_comm* made = nullptr;
  for (const char* name : {"", "a\"b", "two\nlines", too_long.c_str()}) {
    const tutti_config config{.size = sizeof config, .name = name};
    EXPECT_ERROR(tutti_join(&config, &made), TUTTI_ERROR_ARGUMENT, "name is", "1 to 48");
  }
  run({.size = 1}, [&](Member& me) {
    const tutti_config config{.size = sizeof config, .name = "copy"};
    EXPECT_ERROR(tutti_duplicate(me.comm, &config, &made), TUTTI_ERROR_ARGUMENT, "name", "only when joining");
  });
}

}  // namespace
}  // namespace tutti::testing

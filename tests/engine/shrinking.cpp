// Survivors that go on without the ranks that have failed.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <random>
#include <thread>
#include <vector>

#include "support/job.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

OwnedComm shrink(tutti_comm* comm, const std::vector<int>& excluded = {}, const char* settings = nullptr) {
  const tutti_config config{sizeof config, settings};
  tutti_comm* rest = nullptr;
  MUST(tutti_shrink(comm, excluded.data(), static_cast<int>(excluded.size()), &config, &rest));
  return OwnedComm(rest);
}

/// Who is in it, by their ranks in the job. Empty if it has failed.
std::vector<int> members_of(tutti_comm* comm, int own) {
  std::vector<int> ranks(tutti_size(comm));
  return tutti_allgather(comm, &own, ranks.data(), 1, TUTTI_INT32) == TUTTI_SUCCESS ? ranks
                                                                                    : std::vector<int>();
}

TEST(Shrink, LeavesOutAKilledRank) {
  for (const int victim : {0, 3}) {
    run_on_each_link({.size = 5, .ranks = Ranks::processes, .killed = victim}, [&](Member& me) {
      std::vector<int> data(300'007, 1);
      const Call call{.buffers = {data.data(), data.data(), data.size()}};
      if (me.rank == victim) {
        const OwnedRequest in_flight = call.start(me.comm);
        raise(SIGKILL);
      }
      EXPECT_ERROR(now_or_next(call.run(me.comm), me.comm), TUTTI_ERROR_PEER);
      const OwnedComm rest = shrink(me.comm);
      EXPECT_EQ(members_of(rest.get(), me.rank),
                (victim == 0 ? std::vector{1, 2, 3, 4} : std::vector{0, 1, 2, 4}));
      data.assign(data.size(), 1);
      MUST(call.run(rest.get()));
      EXPECT_TRUE(data == std::vector(data.size(), 4));
    });
  }
}

TEST(Shrink, LeavesOutAStoppedRankAndTellsItLater) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter ready;
    const Counter shrunk;
    const Shared<std::atomic<pid_t>> stopped;
    run({3, link, Ranks::processes}, [&](Member& me) {
      if (me.rank == 1) *stopped = getpid();
      const OwnedComm hasty = duplicate(me.comm, "timeout=1s");
      ready.add();
      ready.await(me.size);
      if (me.rank == 1) {
        raise(SIGSTOP);
        tutti_comm* rest = nullptr;
        EXPECT_ERROR(tutti_shrink(hasty.get(), nullptr, 0, nullptr, &rest), TUTTI_ERROR_PEER,
                     "without rank 1");
      } else {
        EXPECT_ERROR(tutti_barrier(hasty.get()), TUTTI_ERROR_TIMEOUT, "rank 1");
        EXPECT_EQ(members_of(shrink(hasty.get()).get(), me.rank), (std::vector{0, 2}));
        shrunk.add();
        shrunk.await(2);
        kill(*stopped, SIGCONT);
      }
      expect_working(me.comm);
    });
  }
}

TEST(Shrink, GoesOnOnlyWithAMajorityOfThoseThatMayBeAlive) {
  struct Case {
    std::vector<int> silent, excluded, rest;
    int killed = -1;
  };
  for (const Case& c : {Case{{2, 3}, {}, {0, 1}}, Case{{0, 3}, {}, {}}, Case{{0, 3}, {0}, {1, 2}},
                        Case{{2}, {}, {1, 3}, 0}}) {
    const Counter ready;
    const Counter decided;
    const Shared<std::array<std::atomic<pid_t>, 4>> processes;
    const int callers = 4 - static_cast<int>(c.silent.size()) - (c.killed < 0 ? 0 : 1);
    run({4, Link::tcp, Ranks::processes, {}, c.killed}, [&](Member& me) {
      (*processes)[me.rank] = getpid();
      ready.add();
      ready.await(me.size);
      if (me.rank == c.killed) raise(SIGKILL);
      if (std::ranges::count(c.silent, me.rank) > 0) return void(raise(SIGSTOP));
      const tutti_config config{sizeof config, "timeout=1s"};
      tutti_comm* rest = nullptr;
      const tutti_status status =
          tutti_shrink(me.comm, c.excluded.data(), static_cast<int>(c.excluded.size()), &config, &rest);
      const OwnedComm owned(rest);
      if (c.rest.empty()) {
        EXPECT_ERROR(status, TUTTI_ERROR_PEER, "no majority", "ranks 1-2", "ranks 0, 3");
      } else {
        EXPECT_EQ(status == TUTTI_SUCCESS ? members_of(rest, me.rank) : std::vector<int>(), c.rest);
      }
      decided.add();
      decided.await(callers);
      for (const int rank : c.silent) kill((*processes)[rank], SIGCONT);
    });
  }
}

TEST(Shrink, TheLastRankGoesOnIfAllOthersHaveDiedOrLeft) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter ready;
    run({3, link, Ranks::processes, {}, 0}, [&](Member& me) {
      expect_working(me.comm);
      ready.add();
      ready.await(me.size);
      if (me.rank == 0) raise(SIGKILL);
      if (me.rank == 1) return;
      EXPECT_EQ(tutti_size(shrink(me.comm).get()), 1);
    });
  }
}

TEST(Shrink, EndsTheCallsThatWaitForARankWhichHasBegunIt) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter ready;
    run({.size = 4, .link = link, .ranks = Ranks::processes, .killed = 3}, [&](Member& me) {
      ready.add();
      ready.await(me.size);
      if (me.rank == 3) raise(SIGKILL);
      int value = 0;
      if (me.rank < 2) {
        EXPECT_ERROR(receive_call(&value, 1, me.rank + 1, 0).run(me.comm), TUTTI_ERROR_PEER, "needs rank 2",
                     "shrinking this communicator");
      }
      EXPECT_EQ(members_of(shrink(me.comm).get(), me.rank), (std::vector{0, 1, 2}));
    });
  }
}

TEST(Shrink, KeepsARankThatWasSilentEarlier) {
  const Counter ready;
  const Shared<std::atomic<pid_t>> stopped;
  run({.ranks = Ranks::processes}, [&](Member& me) {
    if (me.rank == 1) *stopped = getpid();
    const OwnedComm hasty = duplicate(me.comm, "timeout=1500ms");
    ready.add();
    ready.await(me.size);
    std::jthread waker;
    if (me.rank == 1) {
      raise(SIGSTOP);
    } else {
      EXPECT_ERROR(tutti_barrier(hasty.get()), TUTTI_ERROR_TIMEOUT, "rank 1");
      waker = std::jthread([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(300));
        kill(*stopped, SIGCONT);
      });
    }
    EXPECT_EQ(tutti_size(shrink(hasty.get()).get()), 2);
  });
}

TEST(Shrink, AnotherThreadAbortsIt) {
  const Counter aborted;
  run({}, [&](Member& me) {
    if (me.rank == 1) return aborted.await(1);
    // An abort that comes first is only the failure to recover from.
    const std::jthread aborter([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(10)))
        MUST(tutti_abort(me.comm, "enough"));
    });
    tutti_comm* rest = nullptr;
    EXPECT_ERROR(tutti_shrink(me.comm, nullptr, 0, nullptr, &rest), TUTTI_ERROR_ABORTED, "enough");
    aborted.add();
  });
}

TEST(Shrink, KeepsAllRanksAfterAMismatch) {
  run_on_each_link({.size = 3}, [](Member& me) {
    std::vector<int> data(70'001);
    EXPECT_ERROR(
        tutti_allreduce(me.comm, data.data(), data.data(), data.size() - me.rank, TUTTI_INT32, TUTTI_SUM),
        TUTTI_ERROR_MISMATCH);
    EXPECT_EQ(members_of(shrink(me.comm).get(), me.rank), (std::vector{0, 1, 2}));
  });
}

TEST(Shrink, ExcludesWhomAnyRankListsAndSparesAWorkingCommunicator) {
  run({.size = 5}, [](Member& me) {
    if (me.rank % 2 == 0) {
      const std::vector<int> excluded = me.rank == 0   ? std::vector{1}
                                        : me.rank == 2 ? std::vector{3, 3}
                                                       : std::vector<int>();
      EXPECT_EQ(members_of(shrink(me.comm, excluded).get(), me.rank), (std::vector{0, 2, 4}));
    }
    expect_working(me.comm);
  });
}

TEST(Shrink, RefusesBadArguments) {
  run({}, [](Member& me) {
    tutti_comm* rest = nullptr;
    for (const int rank : {-1, 2, me.rank})
      EXPECT_ERROR(tutti_shrink(me.comm, &rank, 1, nullptr, &rest), TUTTI_ERROR_ARGUMENT, "excluded lists");
    EXPECT_ERROR(tutti_shrink(me.comm, nullptr, 1, nullptr, &rest), TUTTI_ERROR_ARGUMENT, "excluded is NULL");
    EXPECT_ERROR(tutti_shrink(me.comm, nullptr, -1, nullptr, &rest), TUTTI_ERROR_ARGUMENT, "count is -1");
    const tutti_config config{sizeof config, me.rank == 0 ? "allreduce=ring" : ""};
    EXPECT_ERROR(tutti_shrink(me.comm, nullptr, 0, &config, &rest), TUTTI_ERROR_SETTING,
                 "different settings");
    EXPECT_ERROR(tutti_shrink(me.comm, nullptr, 0, nullptr, &rest), TUTTI_ERROR_ARGUMENT, "shrunk already");
    EXPECT_EQ(rest, nullptr);
  });
}

TEST(Shrink, SurvivorsAgreeThoughARankDiesMeanwhile) {
  std::mt19937 random(7);
  for (int attempt = 0; attempt < (full_run() ? 300 : 12); ++attempt) {
    const int victim = static_cast<int>(random() % 5);
    const std::chrono::microseconds delay(random() % 2000);
    SCOPED_TRACE("attempt " + std::to_string(attempt));
    const Counter ready;
    run({5, static_cast<Link>(attempt % 3), Ranks::processes, {}, victim}, [&](Member& me) {
      ready.add();
      ready.await(me.size);
      std::jthread killer;
      if (me.rank == victim) {
        killer = std::jthread([&] {
          std::this_thread::sleep_for(delay);
          kill(getpid(), SIGKILL);
        });
      }
      // A communicator may come out with the victim still in it. Then it fails, and is shrunk in turn.
      OwnedComm rest = shrink(me.comm);
      while (tutti_size(rest.get()) == me.size) {
        while (tutti_barrier(rest.get()) == TUTTI_SUCCESS) continue;
        rest = shrink(rest.get());
      }
      std::vector<int> expected{0, 1, 2, 3, 4};
      std::erase(expected, victim);
      EXPECT_EQ(members_of(rest.get(), me.rank), expected);
    });
  }
}

}  // namespace
}  // namespace tutti::testing

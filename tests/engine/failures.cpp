// Ranks that die, leave, come late or abort.
#include <csignal>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

constexpr std::initializer_list<Link> every_link{Link::shm, Link::tcp, Link::mixed};

TEST(Failure, EverySurvivorNamesAKilledRank) {
  for (const std::size_t count : {1, 300'007}) {
    run_on_each_link({.size = 5, .ranks = Ranks::processes, .killed = 2}, [&](Member& me) {
      std::vector<int> data(count);
      const Call call{.buffers = {data.data(), data.data(), count}};
      tutti_status status = TUTTI_SUCCESS;
      for (int round = 0; status == TUTTI_SUCCESS; ++round) {
        if (me.rank == 2 && round == 3) {
          const OwnedRequest in_flight = call.start(me.comm);
          raise(SIGKILL);
        }
        status = call.run(me.comm);
      }
      EXPECT_ERROR(status, TUTTI_ERROR_PEER, "rank 2");
    });
  }
}

TEST(Failure, ARankKilledBeforeItsFirstCallEndsAReceive) {
  for (const Link link : every_link) {
    const Counter joined;
    run({.size = 3, .link = link, .ranks = Ranks::processes, .killed = 2}, [&](Member& me) {
      joined.add();
      joined.await(me.size);
      if (me.rank == 2) raise(SIGKILL);
      int value = 0;
      EXPECT_ERROR(receive_call(&value, 1, 2, 0).run(me.comm), TUTTI_ERROR_PEER, "rank 2");
    });
  }
}

TEST(Failure, EverySurvivorNamesARankThatLeftEarly) {
  for (const Ranks ranks : {Ranks::threads, Ranks::processes}) {
    for (const Link link : every_link) {
      const Counter working;
      run({4, link, ranks}, [&](Member& me) {
        expect_working(me.comm);
        working.add();
        working.await(me.size);
        if (me.rank == 2) return;
        EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_PEER, "rank 2");
      });
    }
  }
}

TEST(Failure, ARankThatSendsAndLeavesIsNoFault) {
  for (const Link link : every_link) {
    const Counter left;
    run({3, link, Ranks::processes}, [&](Member& me) {
      int value = me.rank == 2 ? 42 : 0;
      // A send may block until it is received, so the rank is known to be gone only afterwards.
      if (me.rank == 2) MUST(send_call(&value, 1, 0, 0).run(me.comm));
      if (me.rank == 0) MUST(receive_call(&value, 1, 2, 0).run(me.comm));
      EXPECT_EQ(value, me.rank == 1 ? 0 : 42);
      MUST(tutti_broadcast(me.comm, &value, 1, TUTTI_INT32, 2));
      if (me.rank == 2) {
        me.leave();
        return left.add();
      }
      EXPECT_EQ(value, 42);
      left.await(1);
      if (me.rank == 0) MUST(send_call(&value, 1, 1, 0).run(me.comm));
      if (me.rank == 1) MUST(receive_call(&value, 1, 0, 0).run(me.comm));
    });
  }
}

TEST(Failure, EveryWaiterNamesALateRank) {
  for (const Link link : every_link) {
    const Counter working;
    const Counter gave_up;
    run({5, link}, [&](Member& me) {
      // Not when joining, which may take longer on a busy machine.
      expect_working(me.comm);
      const OwnedComm hasty = duplicate(me.comm, "timeout=300ms");
      working.add();
      working.await(me.size);
      if (me.rank == 2) {
        gave_up.await(me.size - 1);
        EXPECT_ERROR(now_or_next(tutti_barrier(hasty.get()), hasty.get()), TUTTI_ERROR_TIMEOUT, "rank 2");
      } else {
        EXPECT_ERROR(tutti_barrier(hasty.get()), TUTTI_ERROR_TIMEOUT, "rank 2", "barrier");
        gave_up.add();
      }
      expect_working(me.comm);
    });
  }
}

TEST(Failure, AnotherThreadAbortsEveryWait) {
  for (const Link link : every_link) {
    const Counter waiting;
    run({3, link}, [&](Member& me) {
      int value = 0;
      const OwnedRequest pending = receive_call(&value, 1, TUTTI_ANY_SOURCE, 1).start(me.comm);
      std::jthread aborter;
      if (me.rank == 1) {
        aborter = std::jthread([&] {
          waiting.await(me.size);
          EXPECT_EQ(tutti_abort(me.comm, "out of coffee"), TUTTI_SUCCESS);
        });
      }
      waiting.add();
      const tutti_status status =
          me.rank == 0 ? tutti_barrier(me.comm) : receive_call(&value, 1, 0, 0).run(me.comm);
      EXPECT_ERROR(status, TUTTI_ERROR_ABORTED, "rank 1", "out of coffee");
      EXPECT_ERROR(tutti_request_wait(pending.get()), TUTTI_ERROR_ABORTED, "out of coffee");
    });
  }
}

TEST(Failure, AFailedCommunicatorStaysFailedWhileItsSiblingsWork) {
  run_on_each_link({.size = 3}, [](Member& me) {
    const OwnedComm sibling = duplicate(me.comm);
    const OwnedComm failed = duplicate(me.comm);
    std::vector<int> data(70'001);
    const Call unequal{.buffers = {data.data(), data.data(), data.size() - me.rank}};
    EXPECT_ERROR(unequal.run(failed.get()), TUTTI_ERROR_MISMATCH);
    for (int round = 0; round < 3; ++round) {
      tutti_comm* copy = nullptr;
      EXPECT_ERROR(tutti_barrier(failed.get()), TUTTI_ERROR_MISMATCH, "allreduce");
      EXPECT_ERROR(send_call(data.data(), 1, 0, 0).run(failed.get()), TUTTI_ERROR_MISMATCH);
      EXPECT_ERROR(tutti_duplicate(failed.get(), nullptr, &copy), TUTTI_ERROR_MISMATCH);
      expect_working(sibling.get());
      expect_working(me.comm);
    }
    // The failed call may have left staging memory half used.
    data.assign(1'000'003, 1);
    MUST(tutti_allreduce(sibling.get(), data.data(), data.data(), data.size(), TUTTI_INT32, TUTTI_SUM));
    EXPECT_TRUE(data == std::vector(data.size(), 3));
  });
}

TEST(Failure, ADeathSparesCommunicatorsWithoutThatRank) {
  for (const Link link : every_link) {
    const Counter ready;
    run({.size = 4, .link = link, .ranks = Ranks::processes, .killed = 3}, [&](Member& me) {
      const OwnedComm rest = split(me.comm, me.rank / 3, 0);
      ready.add();
      ready.await(me.size);
      if (me.rank == 3) raise(SIGKILL);
      EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_PEER, "rank 3");
      expect_working(rest.get());
    });
  }
}

}  // namespace
}  // namespace tutti::testing

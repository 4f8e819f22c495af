// Idle and completion callbacks.
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

struct Idler {
  std::atomic<int> calls = 0;
  std::atomic<bool> interrupt = false;

  void attach(tutti_config& config) {
    config.idle = [](void* context) {
      Idler& self = *static_cast<Idler*>(context);
      ++self.calls;
      return self.interrupt ? 1 : 0;
    };
    config.idle_context = this;
    config.idle_seconds = 0.005;
  }
};

Job idle_on_rank_zero(Link link, Idler& idler) {
  return {.link = link, .configure = [&](int rank, tutti_config& config) {
            if (rank == 0) idler.attach(config);
          }};
}

TEST(Idle, RunsAgainAndAgainInAnInheritingCommunicator) {
  for (const Link link : {Link::shm, Link::tcp}) {
    Idler idler;
    const Counter ready;
    run(idle_on_rank_zero(link, idler), [&](Member& me) {
      const OwnedComm copy = duplicate(me.comm);
      if (me.rank == 0) {
        idler.calls = 0;
        ready.add();
      } else {
        ready.await(1);
        while (idler.calls < 20) std::this_thread::yield();
      }
      expect_working(copy.get());
    });
  }
}

TEST(Idle, InterruptsAWaitAndFailsEveryRank) {
  for (const Link link : {Link::shm, Link::tcp}) {
    Idler idler;
    const Counter joined;
    run(idle_on_rank_zero(link, idler), [&](Member& me) {
      joined.add();
      joined.await(me.size);
      if (me.rank == 0) idler.interrupt = true;
      int value = 0;
      EXPECT_ERROR(receive_call(&value, 1, 1 - me.rank, 0).run(me.comm), TUTTI_ERROR_INTERRUPTED);
      EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_INTERRUPTED);
    });
  }
}

TEST(Idle, InterruptsJoining) {
  spawn(Ranks::threads, 2, [](int rank) {
    const Store deserted;
    const tutti_store store = deserted.describe();
    Idler idler{.interrupt = true};
    tutti_config config{sizeof config, "interface=lo"};
    idler.attach(config);
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join_store(&store, rank, 2, &config, &comm), TUTTI_ERROR_INTERRUPTED);
  });
}

struct Completion {
  Counter calls;
  tutti_status status = TUTTI_ERROR_INTERNAL;
  std::string message = "not called";
  tutti_request* next = nullptr;

  Call watching(Call call) {
    call.options.completion = [](tutti_status result, const char* text, void* context) {
      Completion& self = *static_cast<Completion*>(context);
      self.status = result;
      self.message = text;
      if (self.next != nullptr) {
        EXPECT_EQ(tutti_request_start(self.next), TUTTI_SUCCESS);
      }
      self.calls.add();
    };
    call.options.completion_context = this;
    return call;
  }
};

TEST(Completion, RunsOncePerStartBeforeTheWaitReturns) {
  for (const int size : {1, 3}) {
    run_on_each_link({.size = size}, [](Member& me) {
      int value = 0;
      Completion done;
      const OwnedRequest request = done.watching({.buffers = {&value, &value, 1}}).prepare(me.comm);
      for (int round = 1; round <= 50; ++round) {
        MUST(tutti_request_start(request.get()));
        MUST(tutti_request_wait(request.get()));
        EXPECT_EQ(done.calls.value(), round);
      }
      EXPECT_EQ(done.status, TUTTI_SUCCESS);
      EXPECT_EQ(done.message, "");
    });
  }
}

TEST(Completion, ChainsCallsWhileNoRankIsInsideTutti) {
  run_on_each_link({.size = 3}, [](Member& me) {
    std::vector<int> data(300'007, 1);
    const Call sum{.buffers = {data.data(), data.data(), data.size()}};
    Completion first;
    Completion second;
    const OwnedRequest later = second.watching(sum).prepare(me.comm);
    first.next = later.get();
    const OwnedRequest sooner = first.watching(sum).start(me.comm);
    second.calls.await(1);
    EXPECT_EQ(second.status, TUTTI_SUCCESS);
    EXPECT_TRUE(data == std::vector(data.size(), 9));
  });
}

TEST(Completion, ReportsAFailure) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter started;
    run({.link = link}, [&](Member& me) {
      int value = 0;
      Completion done;
      const OwnedRequest request = done.watching(receive_call(&value, 1, 1 - me.rank, 0)).start(me.comm);
      started.add();
      started.await(me.size);
      if (me.rank == 1) MUST(tutti_abort(me.comm, "out of tea"));
      done.calls.await(1);
      EXPECT_EQ(done.status, TUTTI_ERROR_ABORTED);
      EXPECT_NE(done.message.find("out of tea"), std::string::npos) << done.message;
      EXPECT_ERROR(tutti_request_wait(request.get()), TUTTI_ERROR_ABORTED);
      EXPECT_EQ(done.calls.value(), 1);
    });
  }
}

}  // namespace
}  // namespace tutti::testing

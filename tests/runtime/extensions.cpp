// Transports and algorithms that the caller supplies.
#include <vector>

#include "support/checker.hpp"
#include "support/queues.hpp"
#include "support/report.hpp"

namespace tutti::testing {
namespace {

TEST(Transport, CarriesEveryCollective) {
  for (const Link link : {Link::tcp, Link::mixed}) {
    for (const bool thread_safe : {false, true}) {
      Queues queues(4, link == Link::tcp ? 1024 : 9001, thread_safe);
      constexpr std::uint64_t large = 20'011;
      run(queues.job(link), [&](Member& me) {
        for (const tutti_operation operation : all_collectives()) {
          check_case(me.comm, {.operation = operation, .count = 3, .mode = Mode::polled});
          check_case(me.comm, {.operation = operation, .count = large, .root = 1});
        }
        expect_working(split(me.comm, me.rank / 2, -me.rank).get());
      });
      EXPECT_GT(queues.carried.load(), all_collectives().size() * large);
    }
  }
}

TEST(Transport, IsNotUsedWithinAHost) {
  for (const char* settings : {"", "transport=shm,mpi"}) {
    Queues queues(2, 4096, false);
    run(queues.job(Link::shm, settings), [](Member& me) { check_case(me.comm, {.count = 70'001}); });
    EXPECT_EQ(queues.calls.load(), 0U);
  }
}

TEST(Transport, IsWhatTheSettingMpiMeans) {
  Queues queues(2, 4096, true);
  run(queues.job(Link::shm, "transport=mpi"), [](Member& me) {
    check_case(me.comm, {.count = 70'001});
    EXPECT_EQ(section_of(me.comm).at("transport"), "mpi");
  });
  EXPECT_GT(queues.carried.load(), 70'001U);

  const Store store;
  OwnedComm comm;
  EXPECT_ERROR(join_store(store, 0, 1, "transport=shm,mpi", comm), TUTTI_ERROR_SETTING, "transport=shm,mpi",
               "MPI communicator");
}

TEST(Transport, IsRefusedBesideOfi) {
  Queues queues(1, 4096, true);
  tutti_config config{sizeof config, "transport=ofi"};
  queues.job(Link::shm).configure(0, config);
  const Store store;
  const tutti_store description = store.describe();
  tutti_comm* comm = nullptr;
  EXPECT_ERROR(tutti_join_store(&description, 0, 1, &config, &comm), TUTTI_ERROR_SETTING, "transport=ofi",
               "of its own");
}

TEST(Transport, ThatBreaksFailsTheCall) {
  Queues queues(2, 4096, true);
  const Counter working;
  run(queues.job(Link::tcp), [&](Member& me) {
    expect_working(me.comm);
    working.add();
    working.await(me.size);
    queues.broken = true;
    EXPECT_GE(tutti_barrier(me.comm), TUTTI_ERROR_MISMATCH);
  });
}

/// Passes allreduces on to another communicator.
struct Relay {
  tutti_comm* via;
  int calls = 0;
  tutti_status verdict = TUTTI_SUCCESS;
  tutti_candidate candidate{sizeof(tutti_candidate), "relay", 1U << TUTTI_ALLREDUCE, this,
                            [](void* context, const tutti_call* call) {
                              Relay& self = *static_cast<Relay*>(context);
                              ++self.calls;
                              if (self.verdict != TUTTI_SUCCESS) return self.verdict;
                              const tutti_buffers& data = *call->buffers;
                              return tutti_allreduce(self.via, data.send, data.receive, data.count,
                                                     call->type, call->op);
                            }};

  [[nodiscard]] OwnedComm offer(const char* settings) const {
    const tutti_config config{.size = sizeof config, .settings = settings, .candidate = &candidate};
    tutti_comm* comm = nullptr;
    MUST(tutti_duplicate(via, &config, &comm));
    return OwnedComm(comm);
  }
};

TEST(Candidate, RunsWhenTheCommunicatorNamesIt) {
  run({.size = 3}, [](Member& me) {
    Relay relay{me.comm};
    const OwnedComm comm = relay.offer("allreduce=relay");
    check_case(comm.get(), {.op = TUTTI_MAX, .count = 331});
    EXPECT_EQ(last_algorithm(comm.get()), "relay");
    check_case(comm.get(), {.operation = TUTTI_ALLGATHER});
    EXPECT_EQ(relay.calls, 1);
    relay.verdict = TUTTI_ERROR_SYSTEM;
    int value = 0;
    EXPECT_ERROR(tutti_allreduce(comm.get(), &value, &value, 1, TUTTI_INT32, TUTTI_SUM), TUTTI_ERROR_SYSTEM,
                 "relay");
  });
}

TEST(Candidate, RunsWhenACallNamesItButOnlyWhereItServes) {
  run({.size = 3}, [](Member& me) {
    Relay relay{me.comm};
    const OwnedComm comm = relay.offer(nullptr);
    check_case(comm.get(), {.settings = "allreduce=relay"});

    int value = 0;
    Call call{.buffers = {&value, &value, 1}};
    call.options.settings = "allreduce=relay";
    const OwnedComm child = duplicate(comm.get());
    EXPECT_ERROR(call.run(child.get()), TUTTI_ERROR_SETTING, "relay");
    call.operation = TUTTI_BROADCAST;
    call.options.settings = "broadcast=relay";
    EXPECT_ERROR(call.run(comm.get()), TUTTI_ERROR_SETTING, "relay");
    EXPECT_EQ(relay.calls, 1);
  });
}

}  // namespace
}  // namespace tutti::testing

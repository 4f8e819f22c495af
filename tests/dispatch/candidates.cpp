// The tuner in front of another library: what it leaves to that one, and when it may make ranks wait.
#include <gmock/gmock.h>

#include "support/checker.hpp"
#include "support/folder.hpp"
#include "support/report.hpp"

namespace tutti::testing {
namespace {

/// Serves allreduces through another communicator, or refuses them at once.
struct OtherLibrary {
  tutti_comm* via;
  int runs = 0;
  bool refuses = false;
  tutti_candidate candidate{.size = sizeof candidate,
                            .name = "other",
                            .operations = 1U << TUTTI_ALLREDUCE,
                            .comm_context = this,
                            .run =
                                [](void* context, const tutti_call* call) {
                                  OtherLibrary& own = *static_cast<OtherLibrary*>(context);
                                  ++own.runs;
                                  return own.refuses ? TUTTI_ERROR_ARGUMENT : tutti_run(own.via, call);
                                },
                            .competes = 1,
                            .adds_no_waits = 1};

  [[nodiscard]] OwnedComm offer(const char* settings) const {
    const tutti_config config{.size = sizeof config, .settings = settings, .candidate = &candidate};
    tutti_comm* comm = nullptr;
    MUST(tutti_duplicate(via, &config, &comm));
    return OwnedComm(comm);
  }
};

TEST(OtherLibrary, NoRankWaitsForOneWhoseDataItDoesNotNeed) {
  const TemporaryFolder folder;
  for (const std::string& report : {std::string(), "report_file=" + folder.file("report")}) {
    run({.size = 4, .link = Link::mixed, .settings = "timeout=30s " + report}, [](Member& me) {
      const OtherLibrary other{me.comm};
      const OwnedComm comm = other.offer("tuner_budget=100");
      std::vector<float> data(4000);
      std::vector<float> sums(4000);
      // Each rank begins only when the one before it has finished.
      const auto in_turn = [&](int first, auto&& call) {
        int token = 0;
        if (me.rank != first) MUST(receive_call(&token, 1, (me.rank + 3) % 4, 0).run(me.comm));
        MUST(call());
        if ((me.rank + 1) % 4 != first) MUST(send_call(&token, 1, (me.rank + 1) % 4, 0).run(me.comm));
      };
      for (int round = 0; round < 150; ++round) {
        const int root = round % 4;
        in_turn(root,
                [&] { return tutti_broadcast(comm.get(), data.data(), data.size(), TUTTI_FLOAT32, root); });
        in_turn((root + 1) % 4, [&] {
          return tutti_reduce(comm.get(), data.data(), sums.data(), data.size(), TUTTI_FLOAT32, TUTTI_SUM,
                              root);
        });
        if (round == 100) {
          EXPECT_EQ(section_of(me.comm, "world/copy1")["meetings"], 0);
        }
        if (round >= 100) MUST(tutti_barrier(comm.get()));
      }
      EXPECT_GT(section_of(me.comm, "world/copy1")["meetings"], 0);
    });
  }
}

TEST(OtherLibrary, CallsThatCannotHoldARoundAreTunedThroughThoseThatCan) {
  run({.size = 4, .link = Link::mixed}, [](Member& me) {
    const OtherLibrary other{me.comm};
    const OwnedComm comm = other.offer("tuner=star tuner_trials=1");
    for (int call = 0; call < 30; ++call) {
      check_case(comm.get(), {.operation = TUTTI_BROADCAST, .count = 20'000, .root = call});
      MUST(tutti_barrier(comm.get()));
    }
    const Json size_class = section_of(me.comm, "world/copy1")["collectives"][0];
    EXPECT_EQ(size_class["operation"], "broadcast");
    EXPECT_THAT(size_class["reason"], ::testing::HasSubstr("STAR-MPI"));
  });
}

TEST(OtherLibrary, TakesAllFloatSumsBetweenHostsOrNone) {
  run({.size = 4, .link = Link::mixed}, [](Member& me) {
    for (const int takes : {0, 1}) {
      OtherLibrary other{me.comm};
      other.candidate.takes_sums_between_hosts = takes;
      const OwnedComm comm = other.offer("tuner=star tuner_trials=1 reorder=off");
      for (int call = 0; call < 30; ++call) check_case(comm.get(), {.count = 100});
      EXPECT_EQ(other.runs, 30 * takes);
      other.runs = 0;
      for (int call = 0; call < 30; ++call) check_case(comm.get(), {.type = TUTTI_INT32, .count = 100});
      EXPECT_THAT(other.runs, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(30)));
    }
  });
}

TEST(OtherLibrary, ARefusalIsNotAFastCall) {
  run({}, [](Member& me) {
    OtherLibrary other{.via = me.comm, .refuses = true};
    const OwnedComm comm = other.offer("tuner=star tuner_trials=2");
    int value = 0;
    int refused = 0;
    for (int call = 0; call < 16; ++call)
      refused +=
          tutti_allreduce(comm.get(), &value, &value, 1, TUTTI_INT32, TUTTI_SUM) != TUTTI_SUCCESS ? 1 : 0;
    EXPECT_EQ(refused, 2);
    EXPECT_TRUE(section_of(me.comm, "world/copy1")["collectives"][0]["gain"].is_null());
  });
}

}  // namespace
}  // namespace tutti::testing

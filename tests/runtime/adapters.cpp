// What the C interface offers to adapters: exchanges, subsets, defaults, progress, and candidates that
// compete.
#include <barrier>
#include <cstring>
#include <fstream>

#include "support/checker.hpp"
#include "support/folder.hpp"

namespace tutti::testing {
namespace {

/// An allgather between threads.
class Table {
 public:
  explicit Table(int size) : seats_(size), all_there_(size) {}

  tutti_exchange seat(int index) {
    seats_[index].table = this;
    return {sizeof(tutti_exchange), &seats_[index], allgather};
  }

 private:
  struct Seat {
    Table* table;
    const void* data;
  };

  static int allgather(void* context, const void* own, void* all, std::size_t bytes) {
    Seat& seat = *static_cast<Seat*>(context);
    seat.data = own;
    seat.table->all_there_.arrive_and_wait();
    for (std::size_t i = 0; i < seat.table->seats_.size(); ++i)
      std::memcpy(static_cast<char*>(all) + i * bytes, seat.table->seats_[i].data, bytes);
    seat.table->all_there_.arrive_and_wait();
    return 0;
  }

  std::vector<Seat> seats_;
  std::barrier<> all_there_;
};

TEST(Exchange, JoinsAJobOfSeveralHosts) {
  Table table(3);
  spawn(Ranks::threads, 3, [&](int rank) {
    const tutti_exchange exchange = table.seat(rank);
    const tutti_config config{sizeof config,
                              rank == 1 ? "interface=lo host=a_longer_name" : "interface=lo host=b"};
    tutti_comm* comm = nullptr;
    MUST(tutti_join_exchange(&exchange, rank, 3, &config, &comm));
    const OwnedComm owned(comm);
    EXPECT_EQ(tutti_hosts(comm), 2);
    expect_working(comm);
  });
}

TEST(Exchange, ItsFailureIsTheJoins) {
  const tutti_exchange exchange{sizeof exchange, nullptr,
                                [](void*, const void*, void*, std::size_t) { return -1; }};
  tutti_comm* comm = nullptr;
  EXPECT_ERROR(tutti_join_exchange(&exchange, 0, 2, nullptr, &comm), TUTTI_ERROR_SYSTEM, "exchange");
}

TEST(Subset, OnlyItsMembersMakeIt) {
  Table table(2);
  run_on_each_link({.size = 4}, [&](Member& me) {
    if (me.rank % 2 == 1) {
      const tutti_exchange exchange = table.seat(me.rank == 3 ? 0 : 1);
      tutti_comm* part = nullptr;
      const auto subset = [&](std::vector<int> ranks) {
        return tutti_subset(me.comm, ranks.data(), static_cast<int>(ranks.size()), &exchange, nullptr, &part);
      };
      EXPECT_ERROR(subset({0, 2}), TUTTI_ERROR_ARGUMENT, "the caller");
      EXPECT_ERROR(subset({me.rank, me.rank}), TUTTI_ERROR_ARGUMENT, "each once");
      EXPECT_ERROR(subset({me.rank, 4}), TUTTI_ERROR_ARGUMENT, "0 to 3");
      EXPECT_ERROR(subset({me.rank, 4 - me.rank}), TUTTI_ERROR_ARGUMENT, "different lists");
      MUST(subset({3, 1}));
      const OwnedComm owned(part);
      EXPECT_EQ(tutti_rank(part), me.rank == 3 ? 0 : 1);
      check_case(part, {.operation = TUTTI_ALLGATHER, .count = 1000});
    }
    expect_working(me.comm);
  });
}

TEST(Defaults, YieldToAFileAndToSettings) {
  const TemporaryFolder folder;
  std::ofstream(folder.file("settings")) << "timeout = 7s\n";
  const auto timeout_with = [](const std::string& settings) {
    const tutti_config config{
        .size = sizeof config, .settings = settings.c_str(), .defaults = "timeout=none"};
    const char* value = nullptr;
    MUST(tutti_setting(&config, "timeout", &value));
    return std::string(value);
  };
  EXPECT_EQ(timeout_with(""), "none");
  EXPECT_EQ(timeout_with("settings_file=" + folder.file("settings")), "7 s");
  EXPECT_EQ(timeout_with("timeout=9"), "9 s");
  const char* value = nullptr;
  EXPECT_ERROR(tutti_setting(nullptr, "timeuot", &value), TUTTI_ERROR_SETTING, "timeout");
}

TEST(Progress, RunsForAsLongAsARankWaits) {
  for (const Link link : {Link::shm, Link::tcp}) {
    Counter turns;
    const auto configure = [&](int rank, tutti_config& config) {
      if (rank == 0) config.progress = [](void* counter) { static_cast<Counter*>(counter)->add(); };
      config.progress_context = &turns;
    };
    run({.link = link, .configure = configure}, [&](Member& me) {
      expect_working(me.comm);
      // More than a wait makes before it first sleeps.
      if (me.rank == 1) turns.await(turns.value() + 2000);
      expect_working(me.comm);
    });
  }
}

/// Passes calls on to another communicator.
struct Rival {
  tutti_comm* via;
  int runs = 0;
  int shadows = 0;
  tutti_candidate candidate{sizeof(tutti_candidate),
                            "rival",
                            1U << TUTTI_ALLREDUCE | 1U << TUTTI_ALLGATHER,
                            this,
                            [](void* context, const tutti_call* call) {
                              ++static_cast<Rival*>(context)->runs;
                              return tutti_run(static_cast<Rival*>(context)->via, call);
                            },
                            1,
                            [](void* context, const tutti_call*) {
                              ++static_cast<Rival*>(context)->shadows;
                              return TUTTI_SUCCESS;
                            }};

  [[nodiscard]] OwnedComm offer() const {
    const tutti_config config{
        .size = sizeof config, .settings = "tuner=star tuner_trials=2", .candidate = &candidate};
    tutti_comm* comm = nullptr;
    MUST(tutti_duplicate(via, &config, &comm));
    return OwnedComm(comm);
  }
};

TEST(Rival, IsTriedOnlyOnCallsThatItCanServe) {
  run_on_each_link({.size = 3}, [](Member& me) {
    Rival rival{me.comm};
    const OwnedComm comm = rival.offer();
    for (int call = 0; call < 40; ++call) {
      check_case(comm.get(), {.operation = TUTTI_ALLGATHER, .mode = Mode::nonblocking});
      check_case(comm.get(), {.operation = TUTTI_ALLGATHER, .fused = 2});
      check_case(comm.get(), {.operation = TUTTI_ALLTOALL});
    }
    EXPECT_EQ(rival.runs, 0);
    for (int call = 0; call < 40; ++call) check_case(comm.get(), {.operation = TUTTI_ALLGATHER});
    EXPECT_GE(rival.runs, 2);
  });
}

TEST(Rival, IsNotTriedWhereLibrariesDifferOnResults) {
  run({}, [](Member& me) {
    Rival rival{me.comm};
    const OwnedComm comm = rival.offer();
    for (int call = 0; call < 40; ++call) {
      check_case(comm.get(), {.op = TUTTI_MAX});
      check_case(comm.get(), {.type = TUTTI_UINT8});
    }
    EXPECT_EQ(rival.runs, 0);
    for (int call = 0; call < 40; ++call) check_case(comm.get(), {});
    EXPECT_GE(rival.runs, 2);
  });
}

TEST(Rival, OnlyShadowsSumsThatMustRepeat) {
  const TemporaryFolder folder;
  run({.size = 3, .settings = "report_file=" + folder.file("report")}, [](Member& me) {
    Rival rival{me.comm};
    const OwnedComm comm = rival.offer();
    for (int call = 0; call < 100; ++call) check_case(comm.get(), {.in_place = true, .rounding = true});
    EXPECT_EQ(rival.runs, 0);
    EXPECT_EQ(rival.shadows, 6);
    MUST(tutti_report_passed(me.comm, "Odd_call", "it is odd", 2));
    const char* text = nullptr;
    MUST(tutti_report(me.comm, TUTTI_REPORT_TEXT, &text));
    for (const char* fact :
         {": 100 calls", "times the speed of rival", "passed on: 2 calls of Odd_call: it is odd"})
      EXPECT_NE(std::string(text).find(fact), std::string::npos) << text;
  });
}

}  // namespace
}  // namespace tutti::testing

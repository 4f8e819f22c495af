// The tuners on live calls: results, agreement, and what they remember.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>
#include <utility>

#include "support/checker.hpp"
#include "support/folder.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

/// Fails unless all ranks have the same text.
void expect_alike(tutti_comm* comm, const std::string& text) {
  const std::uint64_t hash = std::hash<std::string>()(text);
  std::array both{hash, ~hash};
  Call call{TUTTI_ALLREDUCE, {both.data(), both.data(), both.size()}, TUTTI_UINT64, TUTTI_MAX};
  call.options.settings = "tuner=off";
  MUST(call.run(comm));
  EXPECT_TRUE(both[0] == hash && both[1] == ~hash) << text;
}

/// What ranks must agree on.
std::string decisions_in(Json section) {
  for (Json& size_class : section["collectives"]) {
    size_class.erase("seconds");
    size_class.erase("settings");  // Until there are candidates, it shows the rank's own slices_in_flight.
  }
  return section["collectives"].dump();
}

/// Makes calls until the leader of the first size class has been timed enough to be a lesson, and returns
/// that class. A switch may discard a candidate's times, so only those since the last one count.
Json settle(tutti_comm* comm, std::size_t count) {
  Json switches = 0;
  int earlier_calls = 0;
  for (;;) {
    repeat(comm, 50, count);
    Json size_class = section_of(comm)["collectives"][0];
    for (const Json& candidate : size_class["candidates"]) {
      if (candidate["settings"] != size_class["settings"]) continue;
      const int calls = candidate["calls"];
      if (std::exchange(switches, size_class["switch_count"]) != size_class["switch_count"])
        earlier_calls = calls;
      earlier_calls = std::min(earlier_calls, calls);  // A new survey starts the count again.
      if (calls >= earlier_calls + 4) return size_class;
    }
  }
}

TEST(Tuning, EveryCandidateOfEveryCollectiveIsRightAndAllRanksAgree) {
  run({.size = 6, .link = Link::mixed, .settings = "tuner=star tuner_trials=1"}, [](Member& me) {
    for (const tutti_operation operation : all_collectives()) {
      std::set<std::string> ran;
      for (int call = 0; call < 20; ++call) {
        // Neither the mode nor being in place may sway a rank's choice.
        const auto mode = static_cast<Mode>((call + me.rank) % 3);
        check_case(me.comm, {.operation = operation,
                             .count = 3001,
                             .root = call,
                             .in_place = call % 3 == 0,
                             .mode = mode,
                             .seed = call});
        ran.insert(last_algorithm(me.comm));
      }
      EXPECT_GE(ran.size(), operation == TUTTI_GATHERV ? 1U : 2U) << operation;
    }
    expect_alike(me.comm, decisions_in(section_of(me.comm)));
  });
}

TEST(Tuning, AutoAgreesThoughSizesAndLocalSettingsVary) {
  run_on_each_link({.size = 4, .settings = "tuner_budget=100"}, [](Member& me) {
    for (int call = 0; call < (full_run() ? 1500 : 300); ++call) {
      const std::array operations{TUTTI_ALLREDUCE, TUTTI_ALLTOALLV, TUTTI_BROADCAST};
      // Each rank forgets its plans and selectors at other times.
      const std::string local =
          fmt::format("timeout={} slices_in_flight={}", 1000 + call * me.rank % 97, 1 + me.rank);
      check_case(me.comm, {.operation = operations.at(call % 3),
                           .count = 8200U + call * 37U % 8000,
                           .root = call,
                           .settings = local,
                           .seed = call});
    }
    const Json section = section_of(me.comm);
    expect_alike(me.comm, decisions_in(section));
    EXPECT_GT(section["meetings"], 0);
    EXPECT_LE(section["collectives"].size(), 9U);
  });
}

TEST(Tuning, ARankThatHasForgottenAShapeHoldsNoTuningRoundOfItsOwn) {
  run({.settings = "tuner=star tuner_trials=1000"}, [](Member& me) {
    std::vector<int> data(10);
    for (int call = 0; call < 600; ++call) {
      repeat(me.comm, 1, 100);
      const std::string settings = fmt::format("tuner=off timeout={}", 1000 + call * me.rank);
      Call untimed{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}};
      untimed.options.settings = settings.c_str();
      MUST(untimed.run(me.comm));
    }
    EXPECT_EQ(section_of(me.comm)["meetings"], 2);
  });
}

TEST(Tuning, AJobWithinAJobTakesItsSurvey) {
  const Store store;
  run({.link = Link::mixed, .ranks = Ranks::processes, .settings = "tuner=model"}, [&](Member& me) {
    repeat(me.comm, 1, 10);
    OwnedComm inner;
    MUST(
        join_store(store, 1 - me.rank, 2, me.rank == 0 ? "tuner=model host=a" : "tuner=model host=b", inner));
    repeat(inner.get(), 1, 10);
    EXPECT_EQ(section_of(me.comm)["network"]["surveys"], 1);
    EXPECT_EQ(section_of(inner.get())["network"]["surveys"], 0);
  });
}

TEST(Tuning, SumsOnOneHostKeepTheirBitsThroughTrials) {
  run({.size = 4, .settings = "tuner=star tuner_trials=1"}, [](Member& me) {
    std::set<std::string> ran;
    for (int call = 0; call < 6; ++call) {
      check_case(me.comm, {.count = 50'001, .rounding = true});
      ran.insert(last_algorithm(me.comm));
    }
    EXPECT_EQ(ran.size(), 3U);
  });
}

TEST(Tuning, PrivateCountsGoByTheSizeOfEarlierCalls) {
  run({.size = 3}, [](Member& me) {
    for (const std::uint64_t count : {100'000, 10}) {
      // Only rank 1 sends much.
      const std::vector<std::uint64_t> out(3, me.rank == 1 ? count : 1);
      const std::vector<std::uint64_t> in{1, count, 1};
      std::vector<int> sent(3 * count);
      std::vector<int> received(3 * count);
      const Call call{TUTTI_ALLTOALLV, {sent.data(), received.data(), 0, out.data(), nullptr, in.data()}};
      const auto calls_of_that_size = [&] {
        const Json section = section_of(me.comm);
        return std::ranges::count_if(section["collectives"], [&](const Json& size_class) {
          return size_class["smallest"] <= 12 * count && size_class["largest"] >= 12 * count;
        });
      };
      for (int round = 0; round < 2000 && calls_of_that_size() == 0; ++round) {
        for (int repeat = 0; repeat < 10; ++repeat) MUST(call.run(me.comm));
      }
      EXPECT_EQ(calls_of_that_size(), 1) << count;
    }
  });
}

TEST(Tuning, AMismatchAtATuningRoundNamesTheProgramsCalls) {
  run({.link = Link::mixed, .settings = "tuner=model"}, [](Member& me) {
    repeat(me.comm, 2, 10);
    std::vector<int> data(1000);
    // The survey's own calls must not show in the number.
    Call call{TUTTI_ALLREDUCE, {data.data(), data.data(), me.rank == 0 ? 10U : 1000U}};
    EXPECT_ERROR(now_or_next(call.run(me.comm), me.comm), TUTTI_ERROR_MISMATCH, "call 3 on world",
                 "allreduce 10 x int32", "allreduce 1000 x int32");
  });
  run({.link = Link::mixed}, [](Member& me) {
    std::vector<int> data(10);
    Call call{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}};
    call.options.settings = me.rank == 0 ? "tuner=model" : "tuner=off";
    EXPECT_ERROR(now_or_next(call.run(me.comm), me.comm), TUTTI_ERROR_MISMATCH, "call 1 on world",
                 "another setting");
  });
}

TEST(Tuning, AShortJobHoldsNoTuningRoundOrSurvey) {
  run({.size = 4, .link = Link::mixed}, [](Member& me) {
    repeat(me.comm, 40, 10);
    const Json section = section_of(me.comm);
    EXPECT_EQ(section["meetings"], 0);
    EXPECT_TRUE(section["network"].is_null());
  });
}

TEST(Tuning, OtherCommunicatorsOnTheSameHostsStartFromWhatIsKnown) {
  run({.size = 6, .link = Link::mixed, .settings = "tuner_budget=100"}, [](Member& me) {
    const Json learnt = settle(me.comm, 4000);
    const OwnedComm copy = duplicate(me.comm);
    Json size_class;
    do {
      repeat(copy.get(), 1, 4000);
      size_class = section_of(me.comm, "world/copy1")["collectives"][0];
    } while (size_class["candidates"].empty());
    EXPECT_EQ(size_class["algorithm"], learnt["algorithm"]);
    EXPECT_THAT(size_class["reason"], ::testing::HasSubstr("another communicator"));
    EXPECT_EQ(section_of(me.comm, "world/copy1")["network"]["surveys"], 0);

    // Ranks 0 and 1 are on two of the three hosts.
    const tutti_config config{sizeof config, "tuner=model"};
    tutti_comm* part = nullptr;
    MUST(tutti_split(me.comm, me.rank < 2 ? 0 : TUTTI_NO_COLOR, 0, &config, &part));
    const OwnedComm pair(part);
    if (!pair) return;
    repeat(pair.get(), 1, 10);
    EXPECT_EQ(section_of(me.comm, "world/split2:0")["network"]["surveys"], 0);
  });
}

TEST(Tuning, AJobSavesAFileThatTheNextStartsFromOrFreezesOn) {
  const TemporaryFolder folder;
  const std::string path = folder.file("new/tuning.json");
  run({.size = 3, .settings = "tuning_mode=save tuning_file=" + path},
      [](Member& me) { settle(me.comm, 50'000); });
  Json file = Json::parse(content_of(path));
  // Something that the table would never choose.
  const std::string odd = "allreduce=linear slice_size=5000 slices_in_flight=3";
  file["venues"][0]["lessons"].at(0)["settings"] = odd;
  std::ofstream(path) << file;
  for (const std::string mode : {"start", "freeze"}) {
    run({.size = 3, .settings = "tuner_budget=100 tuning_file=" + path + " tuning_mode=" + mode},
        [&](Member& me) {
          check_case(me.comm, {.count = 60'000});
          EXPECT_EQ(section_of(me.comm)["collectives"][0]["settings"], odd);
          repeat(me.comm, 100, 60'000);
          const Json candidates = section_of(me.comm)["collectives"][0]["candidates"];
          EXPECT_EQ(
              std::ranges::any_of(
                  candidates, [&](const Json& one) { return one["calls"] != 0 && one["settings"] != odd; }),
              mode == "start");
        });
  }
  EXPECT_EQ(Json::parse(content_of(path)), file);
}

TEST(Tuning, ADamagedFileIsNamedOnceAndLeftAlone) {
  const TemporaryFolder folder;
  const std::string path = folder.file("tuning.json");
  std::ofstream(path) << "{\n\"format\": tutti";
  ::testing::internal::CaptureStderr();
  run({.size = 3, .ranks = Ranks::processes, .settings = "tuning_mode=save tuning_file=" + path},
      [](Member& me) { settle(me.comm, 1000); });
  const std::string errors = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(errors, ::testing::HasSubstr(path + ": parse error at line 2"));
  EXPECT_EQ(std::ranges::count(errors, '\n'), 1) << errors;
  EXPECT_EQ(content_of(path), "{\n\"format\": tutti");
}

}  // namespace
}  // namespace tutti::testing

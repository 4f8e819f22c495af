// The report and the timeline.
#include <gmock/gmock.h>

#include <csignal>
#include <set>
#include <thread>

#include "support/folder.hpp"
#include "support/report.hpp"

namespace tutti::testing {
namespace {

using ::testing::HasSubstr;

TEST(Report, CountsEachKindOfCallAndSaysWhyItsAlgorithmRan) {
  ::testing::internal::CaptureStderr();
  run({.size = 3, .ranks = Ranks::processes, .settings = "report=1 allreduce=ring:0-100"}, [](Member& me) {
    repeat(me.comm, 7, 10);
    repeat(duplicate(me.comm, "tuner=star tuner_trials=2").get(), 9, 1000);
    const char* text = nullptr;
    EXPECT_ERROR(tutti_report(me.comm, TUTTI_REPORT_TEXT, nullptr), TUTTI_ERROR_ARGUMENT, "text");
    MUST(tutti_report(me.comm, TUTTI_REPORT_TEXT, &text));
    EXPECT_THAT(text, HasSubstr("tutti report of rank " + std::to_string(me.rank)));
  });
  const std::string printed = ::testing::internal::GetCapturedStderr();
  for (const char* fact : {"world: 3 ranks on 1 host", "allreduce, up to 64 B: 7 calls, ",
                           "runs ring: forced by allreduce=ring:0-100", "world/copy1",
                           "over 2 KiB and up to 4 KiB: 9 calls", "STAR-MPI", "predicted", "two_shot"}) {
    EXPECT_THAT(printed, HasSubstr(fact));
  }
  EXPECT_THAT(printed,
              ::testing::Not(::testing::AnyOf(HasSubstr("report of rank 1"), HasSubstr("allgather"))));
}

TEST(Report, NamesTheRankThatComesLate) {
  const TemporaryFolder folder;
  run_on_each_link(
      {.size = 3, .settings = "tuner=off report_file=" + folder.file("%r.json")}, [&](Member& me) {
        for (int call = 0; call < 4; ++call) {
          if (me.rank == 2) std::this_thread::sleep_for(std::chrono::milliseconds(200));
          repeat(me.comm, 1, 10);
        }
        me.leave();
        const std::string own = folder.path() / (std::to_string(me.rank) + ".json");
        const Json late = section_in(Json::parse(content_of(own)))["collectives"].at(0).at("late").at(0);
        EXPECT_EQ(late["rank"], 2);
        EXPECT_GT(late["seconds"], 0.1);
      });
}

TEST(Report, PartsTheCostOfTuningRoundsFromWaitsForLateRanks) {
  const TemporaryFolder folder;
  run({.settings = "report_file=" + folder.file("report")}, [](Member& me) {
    repeat(me.comm, 1, 10);
    // The second call is the first that a tuning round precedes.
    if (me.rank == 1) std::this_thread::sleep_for(std::chrono::seconds(1));
    repeat(me.comm, 1, 10);
    const Json section = section_of(me.comm);
    EXPECT_EQ(section["meetings"], 1);
    if (me.rank == 0) {
      EXPECT_GT(section["meeting_wait_seconds"], section["meeting_seconds"]);
    }
  });
}

TEST(Report, NamesEachSixteenBitType) {
  run({}, [](Member& me) {
    std::uint16_t value = 0;
    for (const tutti_type type : {TUTTI_BFLOAT16, TUTTI_FLOAT16, TUTTI_BFLOAT16})
      MUST(tutti_allreduce(me.comm, &value, &value, 1, type, TUTTI_SUM));
    const char* text = nullptr;
    MUST(tutti_report(me.comm, TUTTI_REPORT_TEXT, &text));
    EXPECT_THAT(text, HasSubstr("allreduce (bfloat16), up to 64 B: 2 calls"));
    EXPECT_THAT(text, HasSubstr("allreduce (float16), up to 64 B: 1 call"));
  });
}

TEST(Report, IsNotPrintedForAGroupThatMadeNoCall) {
  const auto name_it = [](int, tutti_config& config) { config.name = "group 1"; };
  for (const int calls : {0, 1}) {
    ::testing::internal::CaptureStderr();
    run({.size = 1, .settings = "report=1", .configure = name_it},
        [&](Member& me) { repeat(me.comm, calls, 10); });
    EXPECT_EQ(::testing::internal::GetCapturedStderr().empty(), calls == 0);
  }
}

TEST(Report, OutlivesAJobThatIsKilled) {
  const TemporaryFolder folder;
  const std::string path = folder.file("report.json");
  run({.size = 1, .ranks = Ranks::processes, .settings = "report_file=" + path, .killed = 0},
      [&](Member& me) {
        while (content_of(path).find("allreduce") == std::string::npos) repeat(me.comm, 100, 10);
        raise(SIGKILL);
      });
  EXPECT_GT(section_in(Json::parse(content_of(path)))["collectives"].at(0).at("calls"), 0);
}

TEST(Report, AFileThatCannotBeWrittenStopsTheStart) {
  for (const char* settings : {"report_file=/proc/none/report.json", "timeline_file=/proc/none/trace.json",
                               "report_file=/dev/null"}) {
    const Store store;
    OwnedComm comm;
    EXPECT_ERROR(join_store(store, 0, 1, settings, comm), TUTTI_ERROR_SYSTEM, "cannot write");
  }
}

TEST(Report, DoesNotTakeThePlaceOfTheTuningFile) {
  const TemporaryFolder folder;
  const Store store;
  OwnedComm comm;
  EXPECT_ERROR(
      join_store(store, 0, 1, "tuning_file=" + folder.file("a") + " report_file=" + folder.file("./a"), comm),
      TUTTI_ERROR_SETTING, "tuning_file and report_file");
}

TEST(Timeline, HoldsEveryCallOfEveryRankAndNothingOfAnEarlierProcess) {
  const TemporaryFolder folder;
  const std::string path = folder.file("trace.json");
  std::ofstream(path) << "an earlier process's";
  for (const int calls : {2, 3}) {
    run({.size = 3, .link = Link::mixed, .settings = "tuner=model timeline_file=" + path},
        [&](Member& me) { repeat(me.comm, calls, 10); });
  }
  const std::string text = content_of(path);
  ASSERT_TRUE(text.ends_with(",\n"));
  std::map<std::string, std::multiset<int>> ranks;
  for (const Json& event : Json::parse(text.substr(0, text.size() - 2) + "]")) {
    ranks[event.at("name")].insert(event.at("pid").get<int>() - 1);
    if (event["name"] != "allreduce") continue;
    EXPECT_GT(event.at("dur"), 0);
    EXPECT_EQ(event.at("args").at("bytes"), 40);
  }
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(ranks["allreduce"].count(rank), 5U);
    EXPECT_EQ(ranks["survey"].count(rank), 2U);
    EXPECT_EQ(ranks["thread_name"].count(rank), 2U);
  }
}

}  // namespace
}  // namespace tutti::testing

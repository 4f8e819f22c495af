// The parts of the released files that a job shows only on the network where they were written.
#include <gmock/gmock.h>

#include "support/folder.hpp"
#include "tuning/json.hpp"
#include "tuning/tuning_file.hpp"

namespace tutti::core {
namespace {

using tutti::testing::content_of;

Platform platform_of(const Json& platform) {
  return {platform["hardware"],       platform["transport"], platform["hosts"],
          platform["ranks_per_host"], platform["racks"],     platform["bandwidth"]};
}

void expect_every_released_lesson(const std::string& path) {
  const LessonSet stored = read_tuning_file(path).value();
  const Json released = Json::parse(content_of(RELEASED "/tuning.json"));
  ASSERT_EQ(released["venues"].size(), 5U);
  for (const Json& platform : released["venues"]) {
    const auto [lessons, exact] = stored.find(platform_of(platform));
    EXPECT_TRUE(exact);
    for (const Json& written : platform["lessons"]) {
      const auto read = std::ranges::find_if(lessons, [&](const Lesson& one) {
        return written["operation"] == name_of(one.operation) && written["bytes"] == one.bytes &&
               written["seconds"] == one.seconds && written["calls"] == one.calls &&
               written["arithmetic"] == arithmetic_names.at(index_of(one.arithmetic));
      });
      ASSERT_NE(read, lessons.end()) << written;
      EXPECT_THAT(settings_for(choice_in(*read), read->operation),
                  ::testing::StartsWith(written["settings"].get<std::string>()));
    }
  }
}

TEST(ReleasedTuningFile, GivesEveryLessonBeforeAndAfterASave) {
  expect_every_released_lesson(RELEASED "/tuning.json");

  const tutti::testing::TemporaryFolder folder;
  const std::string path = folder.file("tuning.json");
  std::ofstream(path) << content_of(RELEASED "/tuning.json");
  const LessonSet before = read_tuning_file(path).value();
  LessonSet news;
  for (const PlatformLessons& known : before.platforms())
    news.add(known.platform, {{Operation::gather, {}, 64, "gather=linear slice_size=64K", 1e-3, 9}});
  ASSERT_TRUE(add_to_tuning_file(path, news));
  expect_every_released_lesson(path);
  const LessonSet after = read_tuning_file(path).value();
  for (std::size_t i = 0; i < before.platforms().size(); ++i)
    EXPECT_EQ(after.platforms().at(i).lessons.size(), before.platforms()[i].lessons.size() + 1);
}

TEST(ReleasedReport, ListsRacksAsTodaysDoes) {
  const Json racks = Json::parse(content_of(RELEASED "/report.json"))["communicators"][0]["network"]["racks"];
  NetworkTopology topology;
  topology.racks = {0, 0, 0, 1};
  topology.uplinks = {racks[0]["bandwidth"], racks[1]["bandwidth"]};
  const Json today = json_of(topology)["racks"];
  for (std::size_t rack = 0; rack < racks.size(); ++rack) {
    for (const auto& member : racks[rack].items()) EXPECT_EQ(today.at(rack).at(member.key()), member.value());
  }
}

}  // namespace
}  // namespace tutti::core

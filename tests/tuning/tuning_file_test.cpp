#include "tuning/tuning_file.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "base/error.hpp"
#include "base/file.hpp"
#include "support/folder.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using tutti::testing::content_of;
using tutti::testing::TemporaryFolder;

Platform sample_platform() { return {"Some CPU", "tcp", 8, 2, 1, 1.25e9}; }

LessonSet set_of(const Platform& platform, std::uint64_t bytes, const std::string& algorithm = "ring") {
  LessonSet stored;
  stored.add(platform,
             {{Operation::allreduce, {}, bytes, "allreduce=" + algorithm + " slice_size=64K", 1e-3, 9}});
  return stored;
}

std::string with(std::string text, std::string_view old, std::string_view fresh) {
  for (std::size_t at = 0; (at = text.find(old, at)) != text.npos; at += fresh.size())
    text.replace(at, old.size(), fresh);
  return text;
}

class TuningFile : public ::testing::Test {
 protected:
  void write(const std::string& content) const { std::ofstream(path, std::ios::binary) << content; }

  const TemporaryFolder folder;
  const std::string path = folder.file("tuning.json");
  const std::string sample = content_of(SAMPLES "/tuning-1.json");
};

TEST_F(TuningFile, OfVersionOneOpensHoweverItWasSaved) {
  for (const std::string& content :
       {sample, "\xEF\xBB\xBF" + with(sample, "\n", "\r\n"), "// Ours.\n" + sample,
        with(sample, "120", "120,"),
        with(with(sample, "\"allreduce\"", "\" AllReduce\""), "Some CPU", "SOME CPU")}) {
    write(content);
    const auto [lessons, exact] = read_tuning_file(path)->find(sample_platform());
    ASSERT_EQ(lessons.size(), 1U);
    EXPECT_TRUE(exact);
    const Choice choice = choice_in(lessons[0]);
    EXPECT_EQ(settings_for(choice, Operation::allreduce),
              "allreduce=topo allreduce_scale_out=circulant slice_size=262144 slices_in_flight=4 "
              "arrangement=fitted");
  }
}

TEST_F(TuningFile, ThatIsDamagedSaysWhereAndIsNotOverwritten) {
  for (const auto& [content, place] : std::vector<std::pair<std::string, std::string>>{
           {sample.substr(0, 200), "line 12"},
           {with(sample, "120", "120 7"), "line 19"},
           {with(sample, "1048576", "1e999"), "1e999"},
           {with(sample, "\"version\": 1", "\"version\": 2"), "version 2"},
           {"[1, 2]", "no tuning file"},
           {std::string("\xFF\xFE{\0", 4), "UTF-16"},
           {std::string(100'000, '['), "nested"},
           {sample + std::string(4 * MiB, ' '), "limited to 4 MiB"}}) {
    write(content);
    EXPECT_THAT([&] { read_tuning_file(path); },
                ThrowsMessage<Error>(::testing::AllOf(HasSubstr(path), HasSubstr(place))));
    EXPECT_THROW(add_to_tuning_file(path, set_of(sample_platform(), KiB)), Error);
    EXPECT_TRUE(content_of(path) == content) << place;
  }
}

TEST_F(TuningFile, LosesOnlyTheEntryThatIsDamagedAndSaysWhere) {
  Platform other = sample_platform();
  other.hosts = 100;
  for (const auto& [old, fresh, place] : std::vector<std::array<std::string, 3>>{
           {"=topo", "=tpoo", "venues[0].lessons[0].settings"},
           {"allreduce=topo", "tuner=off", "expected one algorithm"},
           {" slice_size=262144", "", "slice_size"},
           {"\"allreduce\"", "\"alreduce\"", "did you mean allreduce"},
           {"\"hosts\": 8", "\"hosts\": 0", "venues[0]: expected \"hosts\""},
           {"1048576", "\"1M\"", "lessons[0]: expected \"bytes\""}}) {
    const TemporaryFolder own;
    const std::string file = own.file("tuning.json");
    std::ofstream(file) << with(sample, old, fresh);
    add_to_tuning_file(file, set_of(sample_platform(), KiB));
    add_to_tuning_file(file, set_of(other, KiB));
    add_to_tuning_file(file, set_of(sample_platform(), KiB, "one_shot"));
    ::testing::internal::CaptureStderr();
    const LessonSet stored = read_tuning_file(file).value();
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(place));
    const std::vector<Lesson> lessons = stored.find(sample_platform()).lessons;
    ASSERT_EQ(lessons.size(), 1U) << place;
    EXPECT_EQ(choice_in(lessons[0]).algorithm->name, "one_shot");
    EXPECT_EQ(stored.find(other).lessons.size(), 1U);
    EXPECT_THAT(content_of(file), ::testing::AllOf(HasSubstr(fresh), HasSubstr("circulant")));
  }
}

TEST_F(TuningFile, GivesBackWhatWasSavedThoughItListsAPlatformTwice) {
  Json file = Json::parse(sample);
  file["venues"].push_back(file["venues"][0]);
  write(file.dump());
  add_to_tuning_file(path, set_of(sample_platform(), MiB));
  EXPECT_EQ(choice_in(read_tuning_file(path)->find(sample_platform()).lessons.at(0)).algorithm->name, "ring");
}

TEST_F(TuningFile, KeepsOtherLessonsAndNotesWhenOneIsReplaced) {
  write(with(sample, "\"racks\"", "\"note\": \"the old hall\", \"racks\""));
  add_to_tuning_file(path, set_of(sample_platform(), KiB));
  add_to_tuning_file(path, set_of(sample_platform(), 1000, "one_shot"));
  const std::vector<Lesson> lessons = read_tuning_file(path)->find(sample_platform()).lessons;
  ASSERT_EQ(lessons.size(), 2U);
  EXPECT_EQ(choice_in(lessons[1]).algorithm->name, "one_shot");
  EXPECT_THAT(content_of(path), HasSubstr("the old hall"));
}

TEST_F(TuningFile, LosesNothingWhenJobsWriteAtOnceThroughALink) {
  std::filesystem::create_symlink(path, folder.file("link"));
  std::vector<std::jthread> jobs;
  jobs.reserve(4);
  for (int job = 0; job < 4; ++job) {
    jobs.emplace_back([&, job] {
      for (int size = 0; size < 5; ++size)
        add_to_tuning_file(job == 0 ? path : folder.file("link"),
                           set_of(sample_platform(), KiB << (5 * job + size)));
    });
  }
  jobs.clear();
  EXPECT_EQ(read_tuning_file(path)->find(sample_platform()).lessons.size(), 20U);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST_F(TuningFile, IsLeftAloneIfItHasCommentsOrStaysLocked) {
  write("// Ours.\n" + sample);
  EXPECT_THAT([&] { add_to_tuning_file(path, set_of(sample_platform(), KiB)); },
              ThrowsMessage<Error>(HasSubstr("comments")));
  write(sample);
  const Fd held = lock_file(path, {});
  EXPECT_FALSE(add_to_tuning_file(path, set_of(sample_platform(), KiB), std::chrono::milliseconds(5)));
  EXPECT_EQ(content_of(path), sample);
}

TEST(LessonSet, PrefersTheSamePlatformAndIgnoresDistantOnes) {
  LessonSet stored = set_of(sample_platform(), KiB);
  const auto find = [&](auto change) {
    Platform platform = sample_platform();
    change(platform);
    const auto [lessons, exact] = stored.find(platform);
    return lessons.empty() ? "none" : exact ? "exact" : "near";
  };
  EXPECT_STREQ(find([](Platform& v) { v.bandwidth *= 1.3; }), "exact");
  EXPECT_STREQ(find([](Platform& v) { v.bandwidth *= 2.5; }), "near");
  EXPECT_STREQ(find([](Platform& v) { v.hardware = "Another"; }), "near");
  EXPECT_STREQ(find([](Platform& v) { v.hosts = 12; }), "near");
  EXPECT_STREQ(find([](Platform& v) { v.bandwidth *= 10; }), "none");
  EXPECT_STREQ(find([](Platform& v) { v.ranks_per_host = 16; }), "none");

  Platform larger = sample_platform();
  larger.hosts = 12;
  stored.add(larger, set_of(larger, KiB, "circulant").platforms()[0].lessons);
  EXPECT_EQ(choice_in(stored.find(sample_platform()).lessons.at(0)).algorithm->name, "ring");
  EXPECT_EQ(choice_in(stored.find(larger).lessons.at(0)).algorithm->name, "circulant");
}

}  // namespace
}  // namespace tutti::core

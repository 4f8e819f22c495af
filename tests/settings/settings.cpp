#include "settings/settings.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "base/error.hpp"

namespace tutti::core {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;

Settings load_file(const std::string& content, const std::string& program = "") {
  const std::string path = ::testing::TempDir() + "tutti settings " + std::to_string(getpid());
  std::ofstream(path, std::ios::binary) << content;
  const std::shared_ptr<void> remover(nullptr, [&](void*) { unlink(path.c_str()); });
  return Settings::load("settings_file=\"" + path + "\" " + program);
}

TEST(Settings, EveryDefaultIsAValueOfItsSetting) {
  for (const Setting& setting : all_settings()) {
    Values values;
    EXPECT_TRUE(setting.read(values, setting.standard)) << setting.name;
  }
}

TEST(Settings, FilesReadAlikeHoweverTheyWereSaved) {
  for (const char* content : {
           "timeout = 5s\ninterface = eth0,ib\nallreduce = ring:0-4K;linear:4097-max\n",
           "\xEF\xBB\xBFTimeout=5 S\r\n\r\nINTERFACE\t=\t\"eth0,ib\"\r\nAllreduce = Ring : 0 - 4k ; "
           "LINEAR:4097-MAX",
           "# mine\rtimeout = 5 # seconds\rinterface = 'eth0,ib',\rallreduce = "
           "ring:0-4096;linear:4097-max;\r",
           "export TUTTI_TIMEOUT=5s\nexport TUTTI_INTERFACE=eth0,ib\nexport "
           "TUTTI_ALLREDUCE=\"ring:0-4K;linear:4097-max\"\n",
           "timeout\u00a0=\u00a05s, interface=eth0,ib allreduce=ring:0-4K;linear:4097-max",
       }) {
    SCOPED_TRACE(content);
    const Settings settings = load_file(content);
    EXPECT_EQ(settings.timeout, 5s);
    EXPECT_EQ(settings.interface, "eth0,ib");
    EXPECT_THAT(settings.as_given("allreduce"), HasSubstr("allreduce=ring:0-4096;linear:4097-max in "));
  }
}

TEST(Settings, TheProgramBeatsTheFile) { EXPECT_EQ(load_file("timeout=5", "timeout=7").timeout, 7s); }

TEST(Settings, AFaultInAFileIsPlaced) {
  const auto refusal = [](const char* a, const char* b) {
    return ThrowsMessage<Error>(AllOf(HasSubstr(a), HasSubstr(b)));
  };
  EXPECT_THAT([] { load_file("\r\n\r\ntimeuot = 5"); },
              refusal(":3: unknown setting", "did you mean timeout?"));
  EXPECT_THAT([] { load_file("slice_size = lots"); }, refusal(":1: slice_size", "expected"));
  EXPECT_THAT([] { load_file("timeout 5"); }, refusal(":1:", "name=value"));
  EXPECT_THAT([] { load_file(std::string("\xFF\xFEt\0i\0", 6)); }, refusal("UTF-16", "UTF-8"));
  EXPECT_THAT([] { load_file(std::string(2 * MiB, '#')); }, refusal("limited", "1 MiB"));
  EXPECT_THAT([] { Settings::load("settings_file=/"); }, refusal("cannot read", "directory"));
}

TEST(Settings, ThoseOfTheJobCannotBeGivenLater) {
  EXPECT_THAT([] { return Settings().with("transport=tcp"); },
              ThrowsMessage<Error>(HasSubstr("only when joining")));
}

}  // namespace
}  // namespace tutti::core

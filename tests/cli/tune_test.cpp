#include <gmock/gmock.h>

#include "cli/shell.hpp"

namespace tutti::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Tune, WritesAFileThatAJobFollows) {
  const Result result =
      run("tutti tune allreduce alltoallv -n 3 --sizes 1K,64K --time 1s --file 'my tuning.json' && "
          "TUTTI_TUNING_FILE='my tuning.json' TUTTI_TUNING_MODE=freeze TUTTI_REPORT=1 tutti bench allreduce "
          "-n 3 --sizes 60K --calls 5");
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(result.output, AllOf(HasSubstr("alltoallv"), HasSubstr("Saved")));
  EXPECT_THAT(result.errors, AllOf(HasSubstr("the fastest before, in the tuning file"),
                                   ::testing::Not(HasSubstr("warning"))));
}

TEST(Tune, RefusesBeforeItStartsWhatItCouldNotSave) {
  for (const auto& [command, status, cause] : {std::tuple{"tutti tune", 2, "--file"},
                                               {"tutti tune pingpong --file t", 2, "pingpong"},
                                               {"tutti tune -n 1 --file t", 2, "one rank"},
                                               {"tutti tune --file /proc/none/t", 1, "cannot write"},
                                               {"echo '{' >t; tutti tune --file t", 1, "line 2"}}) {
    const Result result = run(command);
    EXPECT_EQ(result.status, status) << command;
    EXPECT_THAT(result.errors, HasSubstr(cause));
    EXPECT_EQ(result.output, "");
  }
}

}  // namespace
}  // namespace tutti::testing

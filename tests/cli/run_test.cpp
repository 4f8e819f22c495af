#include <gmock/gmock.h>

#include <csignal>

#include "cli/shell.hpp"
#include "topology/cores.hpp"

namespace tutti::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

void expect_refusal(const std::string& script, int status, const std::string& cause) {
  const Result result = run(script);
  EXPECT_EQ(result.status, status) << script;
  EXPECT_THAT(lines(result.errors), ElementsAre(HasSubstr(cause))) << script;
}

TEST(Command, GivesItsVersionAndHelp) {
  EXPECT_EQ(run("tutti --version").output, "tutti " VERSION "\n");
  EXPECT_THAT(run("tutti --help").output, AllOf(HasSubstr("\n  run "), HasSubstr("\n  bench ")));
  EXPECT_THAT(run("tutti run --help").output, AllOf(HasSubstr("tutti run -n N"), HasSubstr("--label")));
  EXPECT_THAT(run("tutti bench -h").output, AllOf(HasSubstr("--sizes"), HasSubstr("reduce_scatter_padded")));
  EXPECT_EQ(run("tutti").status, 2);
  expect_refusal("tutti bnch", 2, "did you mean bench?");
}

TEST(Run, RefusesBadInput) {
  for (const char* ranks : {"0", "-1", "two", "1.5", "40000"}) {
    expect_refusal(fmt::format("tutti run -n {} true", ranks), 2, "is not a whole number from 1 to 32768");
  }
  expect_refusal("tutti run true", 2, "--ranks is required");
  expect_refusal("tutti run -n 2", 2, "name the program");
  expect_refusal("tutti run -n 2 --lable true", 2, "unknown option \"--lable\"");
  expect_refusal("tutti run -n 2 --bind socket true", 2, "one of cores, none");
  expect_refusal("tutti run -n 2 --grace soon true", 2, "--grace");
  expect_refusal("tutti run -n 2 ./absent", 127, "\"./absent\": No such file");
  expect_refusal("touch mine; tutti run -n 2 mine", 127, "did you mean ./mine?");
  expect_refusal("touch mine; tutti run -n 2 ./mine", 126, "Permission denied");
  expect_refusal("echo '#!/absent' >mine; chmod +x mine; tutti run -n 2 ./mine", 127, "interpreter");
}

TEST(Run, PassesArgumentsUntouched) {
  EXPECT_EQ(run("tutti run -n 1 printf '<%s>' -n 3 --help '' -- '[a,b]' bench").output,
            "<-n><3><--help><><--><[a,b]><bench>");
  EXPECT_EQ(run("tutti run -n 1 -- echo a").output, "a\n");
}

TEST(Run, DescribesTheJobToEachRank) {
  EXPECT_THAT(
      lines(run("TUTTI_RANK=7 TUTTI_SIZE=9 tutti run -n 3 sh -c 'echo $TUTTI_RANK/$TUTTI_SIZE'").output),
      UnorderedElementsAre("0/3", "1/3", "2/3"));
  const std::string script = "TUTTI_JOB_KEY=old tutti run -n 2 sh -c 'echo $TUTTI_ADDRESS $TUTTI_JOB_KEY'";
  const auto first = lines(run(script).output);
  ASSERT_THAT(first, ElementsAre(MatchesRegex("@tutti-[0-9a-f]{32} [0-9a-f]{32}"), first.at(0)));
  EXPECT_THAT(lines(run(script).output), Each(Not(first[0])));
  EXPECT_EQ(run("unset ${!TUTTI_*}; tutti run -n 1 env | grep -c ^TUTTI_").output, "4\n");
}

TEST(Run, GivesEachRankItsOwnCores) {
  const core::Cpus cpus = core::allowed_cpus();
  if (cpus.size() < 2) GTEST_SKIP() << "needs two processors";
  const auto affinities = [&](const char* options) {
    return lines(run(fmt::format("taskset -c {},{} tutti run {} sh -c 'echo $(taskset -cp $$ | cut -d: -f2) "
                                 "threads=$OMP_NUM_THREADS'",
                                 cpus[0], cpus[1], options))
                     .output);
  };
  EXPECT_THAT(affinities("-n 2"), UnorderedElementsAre(fmt::format("{} threads=1", cpus[0]),
                                                       fmt::format("{} threads=1", cpus[1])));
  const std::string crowded = fmt::format("{},{} threads=1", cpus[0], cpus[1]);
  EXPECT_THAT(affinities("-n 3"), ElementsAre(crowded, crowded, crowded));
  const std::string unbound = fmt::format("{},{} threads=", cpus[0], cpus[1]);
  EXPECT_THAT(affinities("-n 2 --bind none"), ElementsAre(unbound, unbound));
  EXPECT_EQ(run("OMP_NUM_THREADS=5 tutti run -n 1 printenv OMP_NUM_THREADS").output, "5\n");
}

TEST(Run, LabelsWholeLinesOnBothStreams) {
  const Result result = run("tutti run -n 2 --label sh -c 'printf a; echo c >&2; echo b; printf unfinished'");
  EXPECT_THAT(lines(result.output),
              UnorderedElementsAre("[0] ab", "[1] ab", "[0] unfinished", "[1] unfinished"));
  EXPECT_THAT(lines(result.errors), UnorderedElementsAre("[0] c", "[1] c"));
  EXPECT_EQ(run("tutti run -n 3 --label seq 50000 | grep -cE '^\\[[0-2]\\] [0-9]+$'").output, "150000\n");
}

TEST(Run, PassesABrokenPipeOnToLabelledRanks) {
  const Result result = run("tutti run -n 1 --label yes | head -1; exit ${PIPESTATUS[0]}");
  EXPECT_EQ(result.output, "[0] y\n");
  EXPECT_EQ(result.status, 128 + SIGPIPE);
}

TEST(Run, GivesInputToRankZeroOnly) {
  EXPECT_EQ(run("seq 2 | tutti run -n 3 --label cat").output, "[0] 1\n[0] 2\n");
}

TEST(Run, WorksWithClosedStreamsAndIgnoredChildren) {
  EXPECT_EQ(run("trap '' CHLD; tutti run -n 2 --label sh -c 'echo a; exit 5' <&- >&-").status, 5);
}

TEST(Run, ReportsTheFirstFailureAndLetsOthersSpeak) {
  // Rank 0 fails once rank 1 has been reaped.
  const Result result = run(R"(mkfifo id; tutti run -n 2 --grace 1h sh -c '
      if [ $TUTTI_RANK = 1 ]; then echo $$ >id; exit 7; fi
      read other <id; while kill -0 $other 2>/dev/null; do sleep 0.01; done; echo mine >&2; exit 3')");
  EXPECT_EQ(result.status, 7);
  EXPECT_THAT(lines(result.errors), ElementsAre("mine", "tutti: rank 1 exited with status 7",
                                                "tutti: then rank 0 exited with status 3"));
}

TEST(Run, EndsRanksThatOutstayAFailure) {
  const Result result = run(R"(trap '' TERM; tutti run -n 3 --grace 10ms sh -c '
      [ $TUTTI_RANK = 2 ] && kill -KILL $$; sleep 300')");
  EXPECT_EQ(result.status, 128 + SIGKILL);
  EXPECT_THAT(lines(result.errors), ElementsAre(StartsWith("tutti: rank 2 died of signal 9"),
                                                StartsWith("tutti: ended ranks 0-1")));
}

TEST(Run, PassesSignalsOn) {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    Shell shell(fmt::format(R"(exec tutti run -n 2 sh -c 'trap "echo got; exit 0" {}; echo ready
        while :; do sleep 0.01; done')",
                            number));
    shell.await("ready", 2);
    kill(shell.process(), number);
    const Result result = shell.finish();
    EXPECT_EQ(result.output, "ready\nready\ngot\ngot\n") << number;
    EXPECT_EQ(result.status, 0) << number;
  }
}

TEST(Run, RankZeroUsesTheTerminalAndControlCEndsTheJob) {
  Shell shell(
      R"(exec tutti run -n 2 sh -c '[ -t 0 ] && [ -t 1 ] && read word && echo "<$word>"; echo ready; exec sleep 300')",
      Attached::terminal);
  shell.type("hello\n");
  EXPECT_THAT(shell.await("ready", 2), HasSubstr("<hello>"));
  shell.type("\x03");
  const Result result = shell.finish();
  EXPECT_EQ(result.status, -SIGINT);
  EXPECT_THAT(result.output, HasSubstr("died of signal 2"));
}

}  // namespace
}  // namespace tutti::testing

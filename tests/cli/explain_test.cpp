#include <gmock/gmock.h>

#include <algorithm>

#include "algorithms/registry.hpp"
#include "cli/shell.hpp"
#include "settings/settings.hpp"

namespace tutti::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string output_of(const std::string& script) {
  const Result result = run(script);
  EXPECT_EQ(result.status, 0) << script << "\n" << result.errors;
  return result.output;
}

TEST(Explain, SaysWhatRunsAndWhy) {
  const std::string call = "tutti explain allreduce --ranks 8 --bytes 1M";
  EXPECT_THAT(output_of(call),
              AllOf(ContainsRegex("why +[a-z]"), Not(HasSubstr("forced")), Not(HasSubstr("Simulated"))));
  EXPECT_THAT(output_of("TUTTI_ALLREDUCE=ring " + call),
              AllOf(HasSubstr("forced by TUTTI_ALLREDUCE=ring"), ContainsRegex("steps +14,"),
                    ContainsRegex("bytes +1.75 MiB")));
  EXPECT_THAT(output_of(call + " --settings 'allreduce=ring:0-1K;linear:1M-max'"),
              ContainsRegex("algorithm +linear"));
  EXPECT_THAT(output_of("TUTTI_ALLREDUCE=ring " + call + " --algorithm linear"),
              ContainsRegex("algorithm +linear"));
}

TEST(Explain, ListsStepsInTheCommunicatorsNumbering) {
  const std::string call =
      "tutti explain broadcast -n 8 --bytes 1K --algorithm linear --group-size 2 --group-stride 4 --root 1";
  EXPECT_THAT(output_of(call + " --rank 6"),
              AllOf(ContainsRegex("1 +send to 2 +1 KiB, the whole vector"), Not(HasSubstr("rank 2"))));
  EXPECT_THAT(output_of(call + " --steps"), AllOf(HasSubstr("send to 0"), HasSubstr("receive from 7")));
  EXPECT_THAT(output_of(call + " --rank 6 --settings reach=1"),
              AllOf(HasSubstr("send to 5"), Not(HasSubstr("send to 2"))));
}

TEST(Explain, GraphvizTakesEachKindOfDrawing) {
  for (const std::string name : {"ring", "linear", "recursive_doubling", "one_shot"}) {
    const std::string call = "tutti explain allreduce --hosts 2 -n 8 --bytes 1K --algorithm " + name;
    const Result result = run(call + " --dot - | dot -Tsvg");
    EXPECT_THAT(result.output, AllOf(HasSubstr(name + ": allreduce"), HasSubstr("</svg>")));
    EXPECT_EQ(result.errors, "");
    output_of(call + " --dot graph.dot && " + call + " --dot - | cmp - graph.dot");
  }
}

TEST(Explain, RanksTheAlgorithmsThatCanServe) {
  const std::string call =
      "tutti explain allreduce --hosts 6 --bytes 1.5M --overhead 0 --latency 0 --bandwidth ";
  const std::string even = output_of(call + "100Mbit");
  EXPECT_THAT(even, AllOf(ContainsRegex("\n  ring +209.72 ms +1.00"), HasSubstr("<- runs")));
  EXPECT_LT(even.rfind("\n  ring "), even.rfind("\n  linear "));
  EXPECT_EQ(even, output_of(call + "12.5MB/s"));
  EXPECT_THAT(output_of(call + "100Mbit --racks 2 --rack-order alternating"),
              ContainsRegex("\n  ring +629.15 ms"));
  EXPECT_THAT(output_of(call + "100Mbit --settings deterministic=true"), Not(HasSubstr("\n  ring ")));
}

TEST(Explain, UsesDeclaredCostsBeyondWhatItCanSimulate) {
  EXPECT_THAT(
      output_of("tutti explain allreduce --hosts 128 --ranks-per-host 8 --bytes 1M --algorithm ring"),
      AllOf(HasSubstr("2046 (declared)"), HasSubstr("From the declared costs"), Not(HasSubstr("Simulated"))));
}

TEST(Explain, ServesEveryOperation) {
  for (const std::string_view name : std::span(core::operation_names).first<core::collective_count>()) {
    for (const std::string shape : {" -n 1", " --hosts 3 --ranks-per-host 2"}) {
      EXPECT_THAT(output_of("tutti explain " + std::string(name) + shape +
                            (name == "barrier" ? "" : " --bytes 6K") + " --steps"),
                  AllOf(HasSubstr("rank 0"), Not(HasSubstr("nan"))));
    }
  }
}

TEST(Explain, NamesTheCauseOfBadInput) {
  const auto cases = std::to_array<std::pair<std::string, std::string>>({
      {"alreduce -n 4 --bytes 1K", "did you mean allreduce"},
      {"allreduce --bytes 1K", "give --ranks"},
      {"allreduce -n 4", "--bytes"},
      {"allreduce -n 0 --bytes 1K", "--ranks: \"0\""},
      {"barrier -n 4 --bytes 1K", "--bytes does not apply"},
      {"reduce -n 4 --bytes 1K --root 4", "from 0 to 3"},
      {"allreduce -n 4 --bytes 1K --algorithm rign", "no algorithm \"rign\""},
      {"allreduce -n 4 --bytes 1K --algorithm 'ring radix=2'", "not one name"},
      {"allreduce -n 4 --bytes 1K --algorithm ring --settings deterministic=true", "these can: "},
      {"barrier -n 4 --group-size 3", "does not divide the 4 ranks"},
      {"barrier -n 4 --hosts 3", "--hosts 3 does not divide"},
      {"barrier -n 8 --hosts 2 --ranks-per-host 2", "are not --ranks 8"},
      {"barrier --hosts 32768 --ranks-per-host 32768", "more than the limit"},
      {"barrier --hosts 2 --racks 3", "from 1 to 2"},
      {"barrier --hosts 2 --rack-bandwidth 1GB", "give --racks"},
      {"barrier -n 2 --latency 5us", "give --hosts"},
      {"barrier --hosts 2 --bandwidth 100G", "a rate such as"},
      {"barrier --hosts 2 --bandwidth 0Gbit", "a rate such as"},
      {"barrier -n 2 --dot missing/graph.dot", "cannot write \"missing/graph.dot\""},
      {"barrier -n 2000 --steps", "fewer ranks"},
  });
  for (const auto& [words, cause] : cases) {
    const Result result = run("tutti explain " + words);
    EXPECT_GT(result.status, 0) << words;
    EXPECT_THAT(result.errors, HasSubstr(cause)) << words;
  }
}

TEST(Info, HasALineForEachSettingAndAlgorithm) {
  const std::string text =
      output_of("echo 'timeout = 5' > file; TUTTI_SETTINGS_FILE=file TUTTI_JOB_KEY=sesame tutti info");
  for (const core::Setting& setting : core::all_settings())
    EXPECT_THAT(text, HasSubstr("\n  " + setting.variable() + "="));
  for (const core::Algorithm& algorithm : core::all_algorithms()) {
    const std::string operation(core::name_of(core::plain_operation(algorithm.pattern)));
    EXPECT_THAT(text, ContainsRegex("\n  " + operation + " +" + std::string(algorithm.name) + " "));
  }
  EXPECT_THAT(text, ContainsRegex("allreduce +ring [^\n]*clockwise_ring[^\n]*allreduce 4"));
  EXPECT_THAT(text, AllOf(ContainsRegex("TUTTI_TIMEOUT=5 s +.file"),
                          ContainsRegex("TUTTI_JOB_KEY=.hidden. +.environment"), Not(HasSubstr("sesame"))));
}

TEST(Info, ListsTheSettingsEvenWhenOneIsMisspelt) {
  const Result result = run("TUTTI_TIMEOTU=5 tutti info");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.output, HasSubstr("TUTTI_TIMEOUT="));
  EXPECT_THAT(result.errors, HasSubstr("TUTTI_TIMEOTU"));
}

}  // namespace
}  // namespace tutti::testing

#include "select/select.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "select/dialects.hpp"

namespace tutti::core {
namespace {

/// Every combination that the table tells apart.
void for_each_problem(auto&& visit) {
  for (const int ranks : {1, 2, 3, 4, 7, 8, 24, 97}) {
    for (const int ranks_per_host : {1, 2, 128}) {
      const Layout layout = Layout::even(ranks, ranks_per_host);
      for (std::size_t operation = 0; operation < collective_count; ++operation) {
        for (const std::uint64_t bytes : {std::size_t{0}, 8 * KiB, 100 * KiB, GiB}) {
          for (unsigned flags = 0; flags < 16; ++flags) {
            const Type type = (flags & 1) != 0 ? Type::bfloat16 : Type::float32;
            visit(Problem{static_cast<Operation>(operation),
                          type,
                          (flags & 2) != 0,
                          bytes,
                          {layout, (flags & 4) != 0 && layout.hosts() == 1, (flags & 8) != 0}});
          }
        }
      }
    }
  }
}

TEST(Select, AlwaysFindsAnAlgorithmThatServesAndSaysWhy) {
  for (const Settings& settings : {Settings(), Settings().with("deterministic=true")}) {
    for_each_problem([&](const Problem& problem) {
      const Choice choice = choose(problem, settings);
      ASSERT_EQ(objection(*choice.algorithm, choice.parameters, problem, settings), "");
      ASSERT_NE(explain(problem, settings), "");
      ASSERT_GT(choice.slice_bytes, 0U);
    });
  }
}

TEST(Select, AnIdOfOpenMpiIsAnsweredWithItsName) {
  EXPECT_THAT(
      [] { check_rules(Settings().with("allreduce=4"), {}); },
      ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("Open MPI's allreduce 4 is ring")));
}

TEST(Select, AReasonQuotesOnlyTheStartOfALongListOfRanges) {
  std::string text = "allreduce=";
  for (int size = 0; size < 55'000; ++size)
    text += fmt::format("{}:{}-{};", size % 2 == 0 ? "ring" : "2d", size, size);
  const Settings settings = Settings().with(text);
  check_rules(settings, {});
  const Problem problem{.bytes = 4000, .where = {Layout::even(4, 4)}};
  EXPECT_EQ(choose(problem, settings).algorithm->name, "ring");
  EXPECT_LT(explain(problem, settings).size(), 500U);
}

TEST(Select, TheLastRuleThatAppliesIsFoundInAnyList) {
  std::vector<Rule> rules;
  for (std::uint64_t count = 1; count < 70; ++count) {
    const std::uint64_t start = count * 37 % 101;
    rules.push_back({.smallest = start, .largest = start + count % 5, .least_ranks = count % 7 == 0 ? 5 : 2});
    rules = with_bounds(rules);
    for (std::uint64_t bytes = 0; bytes < 110; ++bytes) {
      const Rule* last = nullptr;
      for (const Rule& rule : rules) {
        if (rule.smallest <= bytes && bytes <= rule.largest && rule.least_ranks <= 4) last = &rule;
      }
      ASSERT_EQ(rule_for(rules, {.bytes = bytes, .where = {Layout::even(4, 4)}}), last)
          << count << " " << bytes;
    }
  }
}

TEST(Select, OpenMpisRulesCompareTheSizesThatItDoes) {
  using enum Operation;
  for (const auto& [operation, compared] :
       std::initializer_list<std::pair<Operation, std::uint64_t>>{{allgather, 4000},
                                                                  {allgatherv, 1000},
                                                                  {allreduce, 4000},
                                                                  {alltoall, 4000},
                                                                  {broadcast, 4000},
                                                                  {gather, 4000},
                                                                  {reduce, 4000},
                                                                  {reduce_scatter, 4000},
                                                                  {reduce_scatterv, 4000},
                                                                  {scatter, 4000},
                                                                  {scan, 16},
                                                                  {exscan, 16}}) {
    const Rule rule{.smallest = compared, .largest = compared, .dialect = Dialect::openmpi};
    EXPECT_NE(rule_for({&rule, 1}, {.operation = operation, .bytes = 4000, .where = {Layout::even(4, 4)}}),
              nullptr)
        << name_of(operation);
  }
}

TEST(Select, SumsOnOneHostHaveOneOrder) {
  const Settings settings;
  for_each_problem([&](const Problem& problem) {
    if (problem.where.layout.hosts() > 1 || !reduces(problem.operation) || is_scan(problem.operation)) return;
    ASSERT_TRUE(choose(problem, settings).algorithm->is(flat));
  });
}

TEST(Select, OtherFormsOfReduceScatterFollowItsSettingUnlessTheyHaveTheirOwn) {
  const Settings settings = Settings().with("reduce_scatter=ring reduce_scatterv=one_shot");
  const Locality where{Layout::even(4, 4)};
  EXPECT_EQ(choose({.operation = Operation::reduce_scatter_padded, .where = where}, settings).algorithm->name,
            "ring");
  EXPECT_EQ(choose({.operation = Operation::reduce_scatterv, .where = where}, settings).algorithm->name,
            "one_shot");
}

}  // namespace
}  // namespace tutti::core

// Every row of the registry is proved right, and its traits and costs true.
#include <gtest/gtest.h>

#include <numeric>

#include "algorithms/cases.hpp"
#include "schedule/verifier.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

using namespace core;

std::vector<int> rank_counts(const Algorithm& algorithm) {
  if (!full_run()) {
    std::vector<int> counts{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 23, 32};
    if (!algorithm.is(takes_scale_out)) counts.push_back(97);
    return counts;
  }
  std::vector<int> counts(64);
  std::iota(counts.begin(), counts.end(), 1);
  counts.insert(counts.end(), {97, 128, 768});
  return counts;
}

/// Every combination for a few ranks. For more, every root, parameter and layout comes up, in changing
/// company; and for many, a sample.
std::vector<Case> cases_of(const Algorithm& algorithm, int ranks) {
  const std::vector<Layout> layouts =
      algorithm.is(hierarchical) ? layouts_of(ranks) : std::vector{Layout::even(ranks, ranks)};
  const std::vector<Parameters> spread = parameters_of(algorithm);
  const int roots = has_root(plain_operation(algorithm.pattern)) ? ranks : 1;
  std::vector<Case> cases;
  const auto add = [&](int root, std::size_t parameters, std::size_t layout, bool in_place) {
    Case next{{.algorithm = &algorithm,
               .parameters = spread[parameters % spread.size()],
               .root = root % roots,
               .in_place = in_place},
              layouts[layout % layouts.size()]};
    if (!scale_out_needs(algorithm, next.layout, next.spec.parameters).empty()) next.spec.parameters = {};
    cases.push_back(next);
  };
  const int choices = static_cast<int>(spread.size() * layouts.size());
  if (ranks <= (full_run() ? 16 : 7)) {
    for (int i = 0; i < 2 * roots * choices; ++i)
      add(i / 2 / choices, i / 2 % choices, i / 2 % choices / spread.size(), i % 2 == 1);
  } else if (ranks <= (full_run() ? 64 : 32)) {
    const int count = std::max({2, roots, static_cast<int>(spread.size()), static_cast<int>(layouts.size())});
    for (int i = 0; i < count; ++i) add(i, i, i + ranks, (i + ranks) % 2 == 1);
  } else {
    const int count = ranks > 128 ? 1 : full_run() ? 4 : 1;
    for (int i = 0; i < count; ++i) add(ranks - 1 - 13 * i, i, 2 + i * 4 / 3, (i + ranks) % 2 == 1);
  }
  return cases;
}

/// Parts are whole ticks, so lengths are not quite exact.
constexpr double tolerance = 1e-4;

void check_cost(const Case& c, const Traffic& traffic) {
  const Cost declared = c.spec.algorithm->cost(c.layout, c.spec.parameters);
  // Counting takes longer than proving, and only a bound may fail late.
  if (declared.exact && traffic.ranks() > 128) return;
  const Cost counted = counted_cost(traffic, declared.links);
  if (declared.exact) {
    ASSERT_EQ(counted.steps, declared.steps);
    ASSERT_NEAR(counted.bytes, declared.bytes, tolerance);
  } else {
    ASSERT_LE(counted.steps, declared.steps);
    ASSERT_LE(counted.bytes, declared.bytes + tolerance);
  }
}

class Catalogue : public ::testing::TestWithParam<Algorithm> {};

TEST_P(Catalogue, IsRightAndAsDeclared) {
  const Algorithm& algorithm = GetParam();
  const std::vector<Operation> operations = operations_of(algorithm);
  Findings always;
  for (const int ranks : rank_counts(algorithm)) {
    if (!serves(algorithm, ranks)) continue;
    for (const Case& c : cases_of(algorithm, ranks)) {
      SCOPED_TRACE(c.text());
      try {
        const Traffic traffic = c.traffic();
        for (const Operation operation : std::span(operations).last(ranks > 16 ? 1 : operations.size())) {
          const Findings found = verify(traffic, operation);
          always = {always.ordered && found.ordered, always.flat && found.flat};
        }
        // In place, a write waits for the readers of the input beneath it, which the costs leave out.
        if (!c.spec.in_place) {
          ASSERT_NO_FATAL_FAILURE(check_cost(c, traffic));
        }
      } catch (const Error& error) {
        FAIL() << error.what();
      }
    }
  }
  const bool sums = reduces(operations.front());
  EXPECT_EQ(algorithm.is(ordered), sums && always.ordered);
  EXPECT_EQ(algorithm.is(flat), sums && always.flat);
}

/// All that tells one rank's flow from another.
std::vector<int> outline_of(const Flow& flow) {
  std::vector<int> outline = flow.operands;
  for (const Flow::Step& step : flow.steps) outline.push_back(step.peer);
  for (const auto [before, after] : flow.edges) outline.insert(outline.end(), {before, after});
  return outline;
}

TEST_P(Catalogue, HeedsExactlyTheParametersThatItTakes) {
  const Algorithm& algorithm = GetParam();
  const int ranks = serves(algorithm, 32) ? 32 : 2;
  const auto outline = [&](const Parameters& parameters, int ranks_per_host = 2) {
    return outline_of(FlowSpec{&algorithm, parameters}.flow(Layout::even(ranks, ranks_per_host), 0));
  };
  bool radix = false;
  bool max_transfers = false;
  bool scale_out = false;
  for (const Parameters& parameters : parameters_of(algorithm)) {
    if (!scale_out_needs(algorithm, Layout::even(ranks, 2), parameters).empty()) continue;
    const std::vector<int> usual = outline({.scale_out = parameters.scale_out});
    radix |= usual != outline({.radix = 3, .scale_out = parameters.scale_out});
    max_transfers |= usual != outline({.max_transfers = 1, .scale_out = parameters.scale_out});
    scale_out |= usual != outline({.scale_out = "linear"});
  }
  EXPECT_EQ(algorithm.is(takes_radix), radix);
  EXPECT_EQ(algorithm.is(takes_max_transfers), max_transfers);
  EXPECT_EQ(algorithm.is(takes_scale_out), scale_out);
  EXPECT_EQ(algorithm.is(hierarchical), outline({}, 4) != outline({}, 8));
}

TEST_P(Catalogue, LeavesNoFormWithCountsUnclaimed) {
  const Algorithm& algorithm = GetParam();
  const auto with_counts = static_cast<Operation>(index_of(plain_operation(algorithm.pattern)) + 1);
  const bool claimed = operations_of(algorithm).size() > 1;
  bool proved = has_blocks(algorithm.pattern);
  try {
    if (proved)
      verify(FlowSpec{&algorithm}.traffic(Layout::even(serves(algorithm, 8) ? 8 : 2, 4)), with_counts);
  } catch (const Error&) {
    proved = false;
  }
  EXPECT_EQ(claimed, proved);
}

INSTANTIATE_TEST_SUITE_P(, Catalogue, ::testing::ValuesIn(all_algorithms().begin(), all_algorithms().end()),
                         [](const auto& row) { return title_of(row.param); });

}  // namespace
}  // namespace tutti::testing

// Counted costs against the textbook's formulas, whatever the registry declares. Most are those of Thakur,
// Rabenseifner and Gropp (2005). Bytes are in whole vectors.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "algorithms/cases.hpp"
#include "schedule/simulator.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

using namespace core;

struct Formula {
  Pattern pattern;
  std::vector<std::string_view> names;
  double steps;
  double bytes;
  bool applies = true;
  int links = 1;
};

std::vector<Formula> formulas(int ranks) {
  using enum Pattern;
  const double p = ranks;
  const double lg = std::ceil(std::log2(p));
  const double f = (p - 1) / p;
  const bool even = ranks % 2 == 0;
  const bool power = std::has_single_bit(unsigned(ranks));
  const bool power_of_4 = power && std::countr_zero(unsigned(ranks)) % 2 == 0;
  return {
      {allgather, {"ring", "anticlockwise_ring", "one_shot"}, p - 1, f},
      {allgather, {"recursive_doubling", "bruck", "sparbit", "circulant"}, lg, f},
      {allgather, {"neighbor"}, p / 2, f, even},
      {allgather, {"linear"}, p - 1 + lg, f + lg},
      {reduce_scatter, {"recursive_halving", "butterfly"}, lg, f, power},
      {reduce_scatter, {"circulant"}, lg, f},
      {reduce_scatter, {"one_shot", "ring"}, p - 1, f},
      {reduce_scatter, {"recursive_doubling"}, lg, lg - f, power},
      {allreduce, {"recursive_doubling"}, lg, lg, power},
      {allreduce, {"recursive_doubling"}, lg + 1, lg + 1, std::has_single_bit(unsigned(ranks + 1))},
      {allreduce, {"recursive_exchange"}, 3 * lg / 2, 3 * lg / 2, power_of_4},
      {allreduce, {"rabenseifner"}, 2 * lg, 2 * f, power},
      {allreduce, {"circulant"}, 2 * lg, 2 * f},
      {allreduce, {"ring", "nreduce"}, 2 * (p - 1), 2 * f},
      {allreduce, {"broadcast"}, p - 1, p - 1},
      {allreduce, {"nonoverlapping"}, 2 * lg, 2 * lg},
      {allreduce, {"bidirectional_ring_pair"}, 2 * (p - 1), f, true, 2},
      {allreduce, {"meet_in_middle_ring"}, p, 1, even, 2},
      {allreduce, {"quad_directional_ring"}, 2 * (p - 1), f / 2, even, 4},
      {broadcast, {"linear", "pipeline"}, p - 1, p - 1},
      {broadcast, {"binomial"}, lg, lg},
      {broadcast, {"knomial"}, 3 * lg / 2, 3 * lg / 2, power_of_4},
      {broadcast, {"scatter_allgather"}, 2 * lg, 2 * f, power},
      {broadcast, {"scatter_allgather_ring"}, lg + p - 1, 2 * f, power},
      {reduce, {"linear", "pipeline"}, p - 1, p - 1},
      {reduce, {"binomial"}, lg, lg},
      {reduce, {"rabenseifner"}, 2 * lg, 2 * f, power},
      {alltoall, {"simple", "ring", "pair"}, p - 1, f},
      {alltoall, {"bruck"}, lg, lg / 2, power},
      {alltoall, {"ring_light_barrier", "pair_light_barrier"}, p - 1 + p - 2, f},
      {alltoall, {"ring_one_barrier", "pair_one_barrier"}, p - 1 + lg, f},
      {gather, {"binomial"}, lg, f},
      {gather, {"linear"}, p - 1, f},
      {scatter, {"binomial"}, lg, f},
      {scatter, {"linear"}, p - 1, f},
      {barrier, {"dissemination"}, lg, 0},
      {barrier, {"tree"}, 2 * lg, 0},
      {barrier, {"linear"}, 2 * (p - 1), 0},
      {barrier, {"double_ring"}, 2 * p, 0},
      {scan, {"recursive_doubling"}, lg, lg},
      {scan, {"linear"}, p - 1, p - 1},
  };
}

TEST(CostTable, MatchesTheCounts) {
  for (int ranks = 2; ranks <= (full_run() ? 64 : 17); ++ranks) {
    for (const Formula& formula : formulas(ranks)) {
      for (const std::string_view name : formula.names) {
        const Algorithm* algorithm = find_algorithm(formula.pattern, name);
        ASSERT_NE(algorithm, nullptr) << name;
        if (!formula.applies || !serves(*algorithm, ranks)) continue;
        const Case c{{algorithm}, Layout::even(ranks, ranks)};
        const Cost counted = counted_cost(c.traffic(), formula.links);
        EXPECT_EQ(counted.steps, formula.steps) << c.text();
        EXPECT_NEAR(counted.bytes, formula.bytes, 1e-4) << c.text();
      }
    }
  }
}

TEST(CostTable, TwoLevelsAddUp) {
  for (const std::string_view name : {"topo", "2d"}) {
    for (const auto& [hosts, q] : {std::pair{2, 2}, {3, 4}, {5, 3}}) {
      const Case c{{find_algorithm(Pattern::allreduce, name)}, Layout::even(hosts * q, q)};
      const Cost counted = counted_cost(c.traffic(), 1);
      EXPECT_EQ(counted.steps, 2 * (q - 1) + 2 * (hosts - 1)) << c.text();
      EXPECT_NEAR(counted.bytes, 2.0 * (q - 1) / q + 2.0 * (hosts - 1) / hosts / q, 1e-4) << c.text();
    }
  }
}

/// What each rank sends to other domains of `level`, in shares.
std::vector<double> sent_across(const Case& c, Level level) {
  const Traffic traffic = c.traffic();
  std::vector<double> sent(traffic.ranks());
  for (Rank rank = 0; rank < traffic.ranks(); ++rank)
    sent[rank] = length_across(traffic.flow(rank), rank, c.layout, level);
  return sent;
}

TEST(CostTable, TopoGivesEveryRankALane) {
  const Case c{{find_algorithm(Pattern::allreduce, "topo")}, Layout(std::vector{0, 1, 0, 0, 1, 0})};
  EXPECT_EQ(sent_across(c, Level::host), (std::vector{0.25, 0.5, 0.25, 0.25, 0.5, 0.25}));
}

TEST(CostTable, TopoCrossesInnerLevelsLeast) {
  const Case c{{find_algorithm(Pattern::allreduce, "topo")}, layouts_of(8)[5]};
  EXPECT_EQ(sent_across(c, Level::numa), std::vector(8, 0.25));
  EXPECT_EQ(sent_across(c, Level::cache), std::vector(8, 0.75));
}

TEST(CostTable, NoRankOfTheDoubleTreeSendsMoreThanTheVector) {
  for (int ranks = 2; ranks <= 40; ++ranks) {
    const Case c{{find_algorithm(Pattern::broadcast, "double_tree")}, Layout::even(ranks, 1)};
    EXPECT_EQ(std::ranges::max(sent_across(c, Level::host)), 1) << ranks;
  }
}

}  // namespace
}  // namespace tutti::testing

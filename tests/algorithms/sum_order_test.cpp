// The nested algorithms add in one order, whatever the operation, root, radix and arrangement.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "algorithms/cases.hpp"
#include "schedule/verifier.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

using namespace core;

std::string bracketed(const SumOrder& order, const SumOrder::Node& node) {
  if (node.children.empty()) return std::to_string(order.ranks()[node.first]);
  std::string text;
  for (const SumOrder::Node& child : node.children)
    text += (text.empty() ? "(" : " ") + bracketed(order, child);
  return text + ")";
}

std::string bracketed(const Layout& layout, const Nesting& nesting = {}) {
  const SumOrder order(layout, nesting);
  return bracketed(order, order.root());
}

// Users' results depend on these.
TEST(SumOrder, NestsRacksHostsAndCaches) {
  using enum Nesting::Kind;
  EXPECT_EQ(bracketed(Layout::even(1, 1)), "0");
  EXPECT_EQ(bracketed(Layout::even(6, 1)), "(((0 1) 2) ((3 4) 5))");
  EXPECT_EQ(bracketed(Layout::even(6, 1), {by_place, {0, 1, 0, 1, 0, 1}}), "(((0 2) 4) ((1 3) 5))");
  EXPECT_EQ(bracketed(Layout::even(6, 1), {by_place, {0, 1, 0, 0, 0, 0}}), "((((0 2) 3) (4 5)) 1)");
  EXPECT_EQ(bracketed(Layout::even(9, 3)), "(((0 1 2) (3 4 5)) (6 7 8))");
  EXPECT_EQ(bracketed(layouts_of(10)[5]), "((((0 1) (2 3)) ((4 5) (6 7))) (8 9))");
  const Layout interleaved(std::vector{0, 1, 1, 0, 1});
  EXPECT_EQ(bracketed(interleaved), "((0 3) (1 2 4))");
  EXPECT_EQ(bracketed(interleaved, {by_rank}), "((0 (1 2)) (3 4))");
  EXPECT_EQ(bracketed(interleaved, {flat}), "(0 1 2 3 4)");
}

/// Of every nested algorithm, with each of its parameters.
std::vector<Findings> findings_for(const Layout& layout, const Nesting& nesting, std::mt19937& random) {
  NetworkTopology topology;
  for (int host = 0; host < layout.hosts(); ++host) topology.racks.push_back(static_cast<int>(random() % 2));
  std::vector<Findings> all;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (!algorithm.is(nested)) continue;
    for (const Parameters& parameters : parameters_of(algorithm)) {
      const Case c{{.algorithm = &algorithm,
                    .parameters = parameters,
                    .root = static_cast<Rank>(random() % layout.ranks()),
                    .in_place = random() % 2 == 0,
                    .rank_map = random() % 2 == 0
                                    ? std::make_shared<const RankMap>(layout, topology, random() % 2 == 0)
                                    : nullptr,
                    .nesting = nesting},
                   layout};
      all.push_back(verify(c.traffic(), operations_of(algorithm).back()));
      EXPECT_TRUE(all.back().order) << c.text();
      EXPECT_EQ(all.back().order, all.front().order) << c.text();
    }
  }
  return all;
}

TEST(SumOrder, IsTheSameInAllNestedAlgorithms) {
  std::mt19937 random(16);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const int ranks :
       full_run() ? std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 16, 23, 40} : std::vector{3, 6, 11}) {
    for (const Layout& layout : layouts_of(ranks)) {
      std::vector<int> racks(layout.hosts());
      for (int& rack : racks) rack = static_cast<int>(random() % 3);
      findings_for(layout, {}, random);
      findings_for(layout, {Nesting::Kind::by_place, racks}, random);
      for (const Findings& found : findings_for(layout, {Nesting::Kind::by_rank}, random))
        EXPECT_TRUE(found.ordered);
      for (const Findings& found : findings_for(layout, {Nesting::Kind::flat}, random))
        EXPECT_TRUE(found.flat);
    }
  }
}

TEST(SumOrder, DiffersFromThatOfOtherAlgorithmsAndRacks) {
  const auto order_of = [](std::string_view name, std::vector<int> racks = {}) {
    const FlowSpec spec{.algorithm = find_algorithm(Pattern::allreduce, name),
                        .nesting = {.racks = std::move(racks)}};
    return verify(spec.traffic(Layout::even(6, 1)), Operation::allreduce).order;
  };
  EXPECT_EQ(order_of("ring"), std::nullopt);
  EXPECT_EQ(order_of("one_shot"), order_of("two_shot"));
  EXPECT_NE(order_of("nested_ring"), order_of("two_shot"));
  EXPECT_NE(order_of("nested_ring"), order_of("recursive_doubling"));
  EXPECT_NE(order_of("nested_ring"), order_of("nested_ring", {0, 1, 0, 1, 0, 1}));
}

}  // namespace
}  // namespace tutti::testing

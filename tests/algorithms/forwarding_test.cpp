// Every algorithm in groups that run at once, with and without store-and-forward.
#include <gtest/gtest.h>

#include "algorithms/cases.hpp"
#include "schedule/verifier.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

using namespace core;

int longest_hop(const Traffic& traffic) {
  int longest = 0;
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
    for (const Flow::Step& step : traffic.flow(rank).steps) {
      if (step.peer >= 0) longest = std::max(longest, std::abs(step.peer - rank));
    }
  }
  return longest;
}

TEST(Forwarding, KeepsEveryAlgorithmRightAndWithinReach) {
  std::vector<std::pair<int, Grouping>> groupings{{8, {2, 4}}, {8, {4, 2}}, {12, {3, 2}}, {6, {6, 1}}};
  if (full_run()) groupings.insert(groupings.end(), {{24, {8, 3}}, {20, {5, 2}}, {16, {16, 1}}, {4, {1, 2}}});
  for (const Algorithm& algorithm : all_algorithms()) {
    for (const auto& [ranks, grouping] : groupings) {
      if (!serves(algorithm, grouping.size)) continue;
      for (const int reach : {0, 1, 2, 3}) {
        const Case c{{&algorithm, {}, grouping, reach % grouping.size, reach, reach % 2 == 1},
                     Layout::even(ranks, 5)};
        SCOPED_TRACE(
            fmt::format("{}, groups {} x {}, reach {}", c.text(), grouping.size, grouping.stride, reach));
        const Traffic traffic = c.traffic();
        EXPECT_NO_THROW(verify(traffic, plain_operation(algorithm.pattern), grouping));
        EXPECT_LE(longest_hop(traffic), reach > 0 ? reach : (grouping.size - 1) * grouping.stride);
      }
    }
  }
}

}  // namespace
}  // namespace tutti::testing

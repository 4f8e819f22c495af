#include "launch/shares.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

namespace tutti::cli {
namespace {

using Shares = std::vector<Share>;

core::Cpus first_cpus(int count) {
  core::Cpus cpus(count);
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

Shares shares(const char* host, const core::Cpus& allowed, int ranks) {
  return divide(numa_nodes(allowed, host), ranks);
}

TEST(Shares, DoNotStraddleNodes) {
  EXPECT_EQ(shares("numa:2 core:4 pu:1", first_cpus(8), 3),
            (Shares{{{0, 1}, 2}, {{2, 3}, 2}, {{4, 5, 6, 7}, 4}}));
}

TEST(Shares, AreWholeNodesWhenRanksAreFew) {
  EXPECT_EQ(shares("numa:3 core:2 pu:1", first_cpus(6), 2), (Shares{{{0, 1}, 2}, {{2, 3, 4, 5}, 4}}));
}

TEST(Shares, KeepACoresThreadsTogetherWhileTheyCan) {
  const char* host = "numa:1 core:2 pu:2(indexes=0,2,1,3)";
  EXPECT_EQ(shares(host, first_cpus(4), 2), (Shares{{{0, 2}, 1}, {{1, 3}, 1}}));
  EXPECT_EQ(shares(host, first_cpus(4), 4), (Shares{{{0}, 1}, {{2}, 1}, {{1}, 1}, {{3}, 1}}));
  EXPECT_EQ(shares(host, first_cpus(4), 5), Shares{});
}

TEST(Shares, FollowTheAllowedCores) {
  EXPECT_EQ(shares("numa:2 core:4 pu:1", {1, 4, 5, 7}, 4), (Shares{{{1}, 1}, {{4}, 1}, {{5}, 1}, {{7}, 1}}));
}

TEST(Shares, AreDisjointAndCoverTheHostForEveryRankCount) {
  const auto nodes = numa_nodes(first_cpus(48), "package:2 numa:2 l3:2 core:3 pu:2");
  ASSERT_EQ(nodes.size(), 4);
  for (int ranks = 1; ranks <= 48; ++ranks) {
    const Shares all = divide(nodes, ranks);
    ASSERT_EQ(std::ssize(all), ranks);
    std::multiset<int> used;
    for (const Share& share : all) {
      ASSERT_FALSE(share.cpus.empty()) << ranks;
      EXPECT_TRUE(ranks < 4 || share.cpus.front() / 12 == share.cpus.back() / 12) << ranks;
      used.insert(share.cpus.begin(), share.cpus.end());
    }
    EXPECT_THAT(used, ::testing::ElementsAreArray(first_cpus(48))) << ranks;
  }
}

}  // namespace
}  // namespace tutti::cli

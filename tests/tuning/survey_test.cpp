// The survey, on networks whose streams share each link equally.
#include "tuning/survey.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

namespace tutti::core {
namespace {

constexpr LinkCost fast_ethernet{50e-6, 12e6, 5e-6};

struct Surveyed {
  NetworkTopology found;
  int probes = 0;  ///< In which several hosts stream.
};

Surveyed survey_of(int hosts, const NetworkTopology& truth, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution noise(0.95, 1.1);
  const LinkCost& link = truth.network;
  Survey survey(hosts, false, false);
  int probes = 0;
  while (const Probe* probe = survey.next()) {
    std::vector<int> leaving(hosts);
    std::vector<int> entering(hosts);
    for (int from = 0; from < hosts; ++from) {
      const int to = probe->targets[from];
      if (to < 0 || truth.rack_of(from) == truth.rack_of(to)) continue;
      ++leaving[truth.rack_of(from)];
      ++entering[truth.rack_of(to)];
    }
    std::vector<Reading> readings(hosts);
    for (int from = 0; from < hosts; ++from) {
      const int to = probe->targets[from];
      if (to < 0) continue;
      EXPECT_EQ(std::ranges::count(probe->targets, to), 1);
      if (readings[from].whole == 0) readings[from].whole = probe->messages * link.overhead;
      double rate = link.bandwidth;
      if (const int a = truth.rack_of(from), b = truth.rack_of(to); a != b)
        rate = std::min({rate, truth.uplinks[a] / leaving[a], truth.uplinks[b] / entering[b]});
      const bool crosses = truth.rack_of(from) != truth.rack_of(to);
      const double one_way = (crosses ? truth.latency_between_racks() : link.latency) + link.overhead;
      const double gap =
          (probe->echoed ? 2 * one_way : std::max(double(probe->bytes) / rate, link.overhead)) *
          noise(random);
      readings[to] = {one_way + gap * probe->messages, gap, 2 * one_way};
    }
    probes += probe->bytes > 0 && std::ranges::count(probe->targets, -1) < hosts - 1 ? 1 : 0;
    survey.take(readings);
  }
  return {survey.result(), probes};
}

/// Racks are numbered in the order of their first hosts, as a survey numbers them.
NetworkTopology racked(std::vector<int> racks, std::vector<double> uplinks) {
  std::vector<int> hosts(racks.size());
  std::iota(hosts.begin(), hosts.end(), 0);
  return NetworkTopology{.network = fast_ethernet, .racks = std::move(racks), .uplinks = std::move(uplinks)}
      .of(hosts);
}

TEST(Survey, MeasuresAnEvenNetworkInTwoProbesWhateverItsSize) {
  for (const LinkCost& link : {fast_ethernet, usual_network, LinkCost{2e-3, 12e6, 5e-6}}) {
    for (const int hosts : {2, 3, 8, 500}) {
      const auto [found, probes] = survey_of(hosts, {.network = link}, hosts);
      EXPECT_TRUE(found.racks.empty());
      EXPECT_FALSE(found.doubtful);
      EXPECT_NEAR(found.network.bandwidth / link.bandwidth, 1, 0.12);
      EXPECT_NEAR((found.network.latency + found.network.overhead) / (link.latency + link.overhead), 1, 0.12);
      EXPECT_LE(probes, 2);
    }
  }
}

TEST(Survey, FindsRacksThatAlternateOrFollowEachOther) {
  for (const std::vector<int>& racks : {std::vector{0, 1, 0, 1, 0, 1},
                                        {0, 0, 0, 1, 1, 1},
                                        {0, 1, 0, 1, 0, 1, 0, 1},
                                        {0, 0, 0, 0, 1, 1, 1, 1}}) {
    const NetworkTopology found = survey_of(std::ssize(racks), racked(racks, {12e6, 12e6}), 1).found;
    ASSERT_EQ(found.racks, racks);
    EXPECT_NEAR(found.uplinks[0], 12e6, 2e6);
  }
}

TEST(Survey, TakesASlowHostForARackOfOne) {
  for (int slow = 0; slow < 8; ++slow) {
    std::vector<int> racks(8);
    racks[slow] = 1;
    const NetworkTopology truth = racked(racks, {1e12, 3e6});
    const NetworkTopology found = survey_of(8, truth, slow).found;
    ASSERT_EQ(found.racks, truth.racks) << slow;
    EXPECT_NEAR(found.uplinks[found.racks[slow]], 3e6, 0.5e6);
    EXPECT_NEAR(found.network.bandwidth, 12e6, 1.5e6);
  }
}

TEST(Survey, FindsScatteredRacksInAFewProbes) {
  for (const auto& [hosts, count] : {std::pair{6, 2}, {8, 2}, {16, 2}, {16, 4}, {64, 4}, {64, 8}, {256, 8}}) {
    const unsigned tries = hosts > 16 ? 5 : 20;
    for (unsigned seed = 0; seed < tries; ++seed) {
      std::vector<int> racks(hosts);
      for (int host = 0; host < hosts; ++host) racks[host] = host % count;
      std::ranges::shuffle(racks, std::mt19937(seed));
      const NetworkTopology truth = racked(racks, std::vector(count, 12e6));
      const auto [found, probes] = survey_of(hosts, truth, seed);
      EXPECT_EQ(found.racks, truth.racks) << "seed " << seed << ", " << probes << " probes";
      EXPECT_LE(probes, 3 * std::bit_width(unsigned(hosts - 1)));
    }
  }
}

TEST(Survey, FindsSitesWithoutStreamingBetweenThem) {
  for (const auto& [hosts, count] : {std::pair{3, 2}, {6, 2}, {6, 3}, {16, 4}, {64, 8}, {500, 3}}) {
    for (unsigned seed = 0; seed < 10; ++seed) {
      std::vector<int> sites(hosts);
      for (int host = 0; host < hosts; ++host) sites[host] = host % count;
      if (seed > 0) std::ranges::shuffle(sites, std::mt19937(seed));
      NetworkTopology truth = racked(sites, std::vector(count, 12e6));
      truth.site_latency = 25e-3;
      const auto [found, probes] = survey_of(hosts, truth, seed);
      EXPECT_EQ(found.racks, truth.racks) << "seed " << seed;
      EXPECT_NEAR(found.site_latency, 25e-3, 1e-4);
      EXPECT_NEAR(found.network.bandwidth, 12e6, 1.5e6);
      EXPECT_LT(found.network.latency, 1e-4);
      EXPECT_EQ(probes, 0);
    }
  }
}

TEST(RankMap, KeepsHostsAndRacksTogether) {
  const Layout layout(std::vector{0, 1, 2, 3, 0, 1, 2, 3});
  const RankMap rank_map(layout, racked({0, 1, 0, 1}, {1, 1}), true);
  EXPECT_EQ(rank_map.order, (std::vector{0, 4, 2, 6, 1, 5, 3, 7}));
  EXPECT_EQ(rank_map.layout.hosts(), 2);
  EXPECT_EQ(rank_map.layout.domains(Level::numa), 4);
}

}  // namespace
}  // namespace tutti::core

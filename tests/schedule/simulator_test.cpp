#include "schedule/simulator.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "explain/cluster.hpp"
#include "explain/counting.hpp"
#include "schedule/traffics.hpp"

namespace tutti::core {
namespace {

using cli::Cluster;
using cli::count;
using cli::Counted;
using enum Pattern;

void expect_counted(Pattern pattern, std::string_view name, int ranks, int links, Counted due) {
  const Counted counted = count(traffic_of(pattern, name, ranks), links);
  EXPECT_EQ(counted.steps, due.steps) << name << " on " << ranks;
  EXPECT_NEAR(counted.shares, due.shares, 1e-4) << name << " on " << ranks;
}

TEST(Count, GivesTheTextbookCosts) {
  for (const int p : {1, 2, 3, 7, 8, 24}) {
    const double others = p - 1;
    const double lg = std::ceil(std::log2(p));
    expect_counted(broadcast, "linear", p, 1, {others, others});
    expect_counted(broadcast, "binomial", p, 1, {lg, lg});
    expect_counted(allgather, "one_shot", p, 1, {others, others});
    expect_counted(gather, "linear", p, 1, {others, others});
    expect_counted(alltoall, "pairwise", p, 1, {others, others});
    expect_counted(allreduce, "ring", p, 1, {2 * others, 2 * others / p});
    expect_counted(barrier, "linear", p, 1, {2 * others, 0});
  }
}

TEST(Count, TwoRingsGainOnlyFromTwoLinks) {
  expect_counted(allreduce, "bidirectional_ring_pair", 8, 2, {14, 7.0 / 8});
  expect_counted(allreduce, "bidirectional_ring_pair", 8, 1, {28, 14.0 / 8});
}

/// A byte takes a second between hosts, and nothing else takes any time.
Cluster slow_wires(int hosts, int ranks_per_host = 1) {
  return {
      .hosts = hosts, .ranks_per_host = ranks_per_host, .network = {0, 1, 0}, .within_host = {0, 1e15, 0}};
}

double seconds(Pattern pattern, std::string_view name, const Cluster& cluster, Load load) {
  return simulate(spec_of(pattern, name).traffic(cluster.layout()), cluster, load);
}

TEST(Simulate, LatenciesOverlapButOverheadsAddUp) {
  Cluster cluster = slow_wires(4);
  cluster.network.latency = 100;
  EXPECT_DOUBLE_EQ(seconds(broadcast, "linear", cluster, {10}), 3 * 10 + 100);
  EXPECT_DOUBLE_EQ(seconds(gather, "linear", cluster, {10}), 3 * 10 + 100);
  EXPECT_DOUBLE_EQ(seconds(broadcast, "binomial", cluster, {10}), 2 * (10 + 100));
  cluster.network.overhead = 20;
  EXPECT_DOUBLE_EQ(seconds(broadcast, "linear", cluster, {10}), 3 * 20 + 100);
  EXPECT_DOUBLE_EQ(seconds(gather, "linear", cluster, {10}), 3 * 20 + 100);
}

TEST(Simulate, RanksShareTheirHostsLink) {
  // Each of three ranks sends a block to each of three on the other host.
  EXPECT_NEAR(seconds(alltoall, "linear", slow_wires(2, 3), {10}), 90, 1e-6);
  // A ring leaves each host once.
  EXPECT_NEAR(seconds(allgather, "ring", slow_wires(2, 3), {10}), 50, 1e-6);
}

TEST(Simulate, WhatIsSharedOnAHostIsWrittenOnce) {
  const Cluster host{.ranks_per_host = 4, .within_host = {5, 1, 0}};
  EXPECT_DOUBLE_EQ(seconds(broadcast, "linear", host, {10}), 10 + 5);
  EXPECT_DOUBLE_EQ(seconds(scatter, "linear", host, {10}), 3 * 10 + 5);
}

TEST(Simulate, ReachesTheLimitOfTheBusiestWire) {
  constexpr double size = 1.5 * MiB;
  Cluster cluster{.hosts = 6, .network = {20e-6, 11.95e6, 1e-6}};
  const auto ring = [&] { return seconds(allreduce, "ring", cluster, {size, 96 * KiB, 2}); };
  EXPECT_NEAR(ring(), 0.219, 0.002);
  EXPECT_NEAR(seconds(allgather, "ring", cluster, {size / 6}), 0.110, 0.001);
  EXPECT_NEAR(seconds(alltoall, "pairwise", cluster, {size / 6}), 0.110, 0.001);
  cluster.racks = 2;
  EXPECT_NEAR(ring(), 0.219, 0.002);
  cluster.alternating = true;
  EXPECT_NEAR(ring(), 3 * 0.219, 0.005);
  EXPECT_NEAR(seconds(alltoall, "linear", cluster, {size / 6}), 0.197, 0.002);
  cluster.rack_bandwidth *= 3;
  EXPECT_NEAR(ring(), 0.219, 0.005);
}

TEST(Simulate, SlicesFillAPipeline) {
  // The last three counts are extrapolated.
  for (const int slices : {1, 2, 10, 64, 65, 1000, 1'000'000}) {
    EXPECT_NEAR(seconds(broadcast, "pipeline", slow_wires(6), {10.0 * slices, 10, 2}),
                (6 - 2 + slices) * 10.0, 1e-3)
        << slices;
  }
}

TEST(Simulate, TheWindowHidesLatency) {
  Cluster cluster = slow_wires(2);
  cluster.network.latency = 90;
  for (const int slices : {8, 4000}) {
    EXPECT_DOUBLE_EQ(seconds(allgather, "ring", cluster, {10.0 * slices, 10, 1}), slices * 100);
    EXPECT_DOUBLE_EQ(seconds(allgather, "ring", cluster, {10.0 * slices, 10, 2}), slices * 50 + 10);
    EXPECT_DOUBLE_EQ(seconds(allgather, "ring", cluster, {10.0 * slices, 10, 16}), slices * 10 + 90);
  }
}

TEST(Simulate, ExtrapolatesALargeTrafficFromOneSlice) {
  constexpr int hosts = 400;
  constexpr double hops = 100 * 2 * (hosts - 1);
  Cluster cluster = slow_wires(hosts);
  const Traffic ring = traffic_of(allreduce, "ring", hosts);
  const Load load{100.0 * hosts, hosts, 2};
  EXPECT_NEAR(simulate(ring, cluster, load), hops, 0.001 * hops);
  cluster.network.latency = 9;
  EXPECT_NEAR(simulate(ring, cluster, load), hops * 10 / 2, 0.1 * hops);
}

TEST(Simulate, RefusesANetworkOfAnotherSize) {
  EXPECT_THROW(simulate(traffic_of(allreduce, "ring", 4), slow_wires(3), {8}), Error);
}

}  // namespace
}  // namespace tutti::core

// Flat plans of the whole catalogue, run in order against each other.
#include <gtest/gtest.h>

#include <algorithm>

#include "algorithms/flow_spec.hpp"
#include "engine/core/flat_plan.hpp"

namespace tutti::core {
namespace {

std::vector<FlatPlan> flat_plans_of(const Traffic& traffic) {
  std::vector<FlatPlan> plans;
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
    if (auto plan = FlatPlan::from(traffic.flow(rank), traffic.successors(rank))) plans.push_back(*plan);
  }
  return plans;
}

/// Whether each rank does each of its steps once, and after all that the step waits for.
bool runs_through(const Traffic& traffic, const std::vector<FlatPlan>& plans) {
  std::vector<std::vector<int>> done_at;  // By rank and step. Zero: not yet.
  done_at.reserve(traffic.ranks());
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) done_at.emplace_back(traffic.flow(rank).steps.size());
  std::vector<std::size_t> next(traffic.ranks());
  int clock = 0;
  for (int before = -1; std::exchange(before, clock) != clock;) {
    for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
      const auto is_there = [&](const FlatPlan::Receive& receive) {
        return done_at[receive.peer][traffic.partner(rank, receive.step)] != 0;
      };
      if (next[rank] == plans[rank].operations.size()) continue;
      const FlatPlan::Operation& operation = plans[rank].operations[next[rank]];
      if (!std::ranges::all_of(operation.receives, is_there)) continue;
      ++next[rank];
      for (const FlatPlan::Receive& receive : operation.receives)
        EXPECT_EQ(std::exchange(done_at[rank][receive.step], ++clock), 0);
      EXPECT_TRUE(operation.step < 0 || std::exchange(done_at[rank][operation.step], ++clock) == 0);
    }
  }
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
    const auto is_kept = [&](Flow::Edge edge) {
      return done_at[rank][edge.before] < done_at[rank][edge.after];
    };
    if (std::ranges::count(done_at[rank], 0) > 0 || !std::ranges::all_of(traffic.flow(rank).edges, is_kept))
      return false;
  }
  return true;
}

TEST(FlatPlans, KeepEveryDependencyAndNeverWaitForEachOther) {
  int checked = 0;
  for (const Algorithm& algorithm : all_algorithms()) {
    for (const int ranks : {1, 2, 3, 4, 7}) {
      if (algorithm.needs != nullptr && !algorithm.needs(ranks).empty()) continue;
      for (const bool in_place : {false, true}) {
        const FlowSpec spec{.algorithm = &algorithm, .root = ranks / 2, .in_place = in_place};
        const Traffic traffic = spec.traffic(Layout::even(ranks, ranks));
        const std::vector<FlatPlan> plans = flat_plans_of(traffic);
        if (std::ssize(plans) < ranks) continue;
        EXPECT_TRUE(runs_through(traffic, plans)) << algorithm.name << " on " << ranks;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 500);
}

TEST(FlatPlans, ExistForWhatSmallCallsRun) {
  using enum Pattern;
  std::vector<Layout::Labels> labels;
  labels.reserve(24);
  for (int rank = 0; rank < 24; ++rank) labels.push_back({0, rank / 12, 0, rank / 4});
  for (const auto& [pattern, name] : {std::pair{allreduce, "one_shot"},
                                      {allreduce, "two_shot"},
                                      {allreduce, "linear"},
                                      {allreduce, "nested_tree"},
                                      {allreduce, "nested_one_shot"},
                                      {reduce_scatter, "one_shot"},
                                      {allgather, "one_shot"},
                                      {alltoall, "linear"},
                                      {broadcast, "linear"},
                                      {broadcast, "topo"},
                                      {barrier, "dissemination"},
                                      {barrier, "topo"}}) {
    for (const bool in_place : {false, true}) {
      const FlowSpec spec{.algorithm = find_algorithm(pattern, name), .in_place = in_place};
      const Traffic traffic = spec.traffic(Layout(labels));
      const std::vector<FlatPlan> plans = flat_plans_of(traffic);
      EXPECT_TRUE(plans.size() == labels.size() && runs_through(traffic, plans)) << name << " " << in_place;
    }
  }
}

}  // namespace
}  // namespace tutti::core

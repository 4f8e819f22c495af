// Whatever a tuner may run is right, and keeps the promises on results.
#include "select/candidates.hpp"

#include <gtest/gtest.h>

#include <set>

#include "explain/cluster.hpp"
#include "schedule/simulator.hpp"
#include "schedule/verifier.hpp"
#include "tuning/tuner.hpp"

namespace tutti::core {
namespace {

NetworkTopology two_racks(int hosts) {
  return cli::Cluster{.hosts = hosts,
                      .racks = hosts > 1 ? 2 : 1,
                      .alternating = true,
                      .network = {30e-6, 12e6, 5e-6},
                      .rack_bandwidth = 12e6}
      .topology();
}

void for_each_candidate(const char* text, bool commutative, auto&& visit) {
  const Settings settings = Settings().with(text);
  for (const Layout& layout :
       {Layout(std::vector<Layout::Labels>{{0, 0}, {0, 1}, {0, 0}, {0, 1}, {0, 0}}), Layout::even(6, 1),
        Layout::even(8, 2), Layout(std::vector{0, 1, 0, 2, 3, 1, 0})}) {
    const Model model(layout, two_racks(layout.hosts()));
    for (std::size_t operation = 0; operation < collective_count; ++operation) {
      Problem problem{
          static_cast<Operation>(operation), Type::float32, commutative, MiB, {layout, layout.hosts() == 1}};
      problem.racks = model.topology().racks;
      const std::vector<Candidate> candidates = list_candidates(problem, settings, model, {});
      ASSERT_FALSE(candidates.empty()) << name_of(problem.operation);
      for (const Candidate& candidate : candidates) {
        const Choice& choice = candidate.choice;
        SCOPED_TRACE(settings_for(choice, problem.operation));
        const FlowSpec spec{.algorithm = choice.algorithm,
                            .parameters = choice.parameters,
                            .root = has_root(problem.operation) ? 3 : 0,
                            .in_place = operation % 2 == 0,
                            .rank_map = model.rank_map(choice.arrangement),
                            .nesting = nesting_of(problem)};
        visit(problem, candidate, verify(spec.traffic(layout), problem.operation));
      }
    }
  }
}

TEST(Candidates, AreRightInEveryArrangementAndCanBeForced) {
  std::set<Arrangement> seen;
  for_each_candidate(
      "reorder=on", true, [&](const Problem& problem, const Candidate& candidate, Findings findings) {
        seen.insert(candidate.choice.arrangement);
        EXPECT_GT(candidate.predicted, 0);
        const std::string settings = settings_for(candidate.choice, problem.operation);
        EXPECT_TRUE(same_choice(choose(problem, Settings().with(settings)), candidate.choice));
        EXPECT_TRUE(
            same_choice(choice_in({problem.operation, {}, problem.bytes, settings}), candidate.choice));
        const bool sums_on_one_host =
            reduces(problem.operation) && !is_scan(problem.operation) && problem.where.layout.hosts() == 1;
        EXPECT_TRUE(!sums_on_one_host || (findings.flat && findings.ordered));
      });
  EXPECT_EQ(seen.size(), 3U);
}

TEST(Candidates, OfASumAllAddInOneOrder) {
  std::map<std::pair<int, int>, std::optional<std::uint64_t>> orders;
  for_each_candidate("", true, [&](const Problem& problem, const Candidate& candidate, Findings findings) {
    const std::string settings = settings_for(candidate.choice, problem.operation);
    EXPECT_TRUE(same_choice(choose(problem, Settings().with(settings)), candidate.choice));
    if (!reduces(problem.operation)) return;
    if (is_scan(problem.operation)) {
      EXPECT_EQ(candidate.choice.algorithm, choose(problem, Settings()).algorithm);
      return;
    }
    const Layout& layout = problem.where.layout;
    EXPECT_TRUE(findings.order);
    EXPECT_EQ(orders.try_emplace({layout.ranks(), layout.hosts()}, findings.order).first->second,
              findings.order);
  });
}

TEST(Candidates, KeepTheRanksOrderWhereItMatters) {
  for_each_candidate("arrangement=fitted", false,
                     [](const Problem& problem, const Candidate&, Findings findings) {
                       EXPECT_TRUE(findings.ordered || !reduces(problem.operation));
                     });
  for_each_candidate(
      "deterministic=true", true, [](const Problem& problem, const Candidate& candidate, Findings findings) {
        if (!reduces(problem.operation)) return;
        EXPECT_TRUE(
            findings.ordered &&
            (is_scan(problem.operation) ? candidate.choice.algorithm->name == "linear" : findings.flat));
      });
}

TEST(Candidates, LeaveAloneWhatTheSettingsFix) {
  for_each_candidate("slice_size=12K radix=5 arrangement=given", true,
                     [](const Problem&, const Candidate& candidate, Findings) {
                       EXPECT_EQ(candidate.choice.slice_bytes, 12 * KiB);
                       EXPECT_EQ(candidate.choice.parameters.radix,
                                 candidate.choice.algorithm->is(takes_radix) ? 5 : 0);
                       EXPECT_EQ(candidate.choice.arrangement, Arrangement::given);
                     });
}

TEST(Model, KeepsASlowRootFromSendingTheDataTwice) {
  const Layout layout = Layout::even(8, 1);
  const Model model(
      layout, {.network = {30e-6, 12e6, 5e-6}, .racks = {0, 1, 0, 0, 0, 0, 0, 0}, .uplinks = {3e6, 3e6}});
  const Problem problem{.operation = Operation::broadcast, .bytes = 4 * MiB, .where = {layout, false}};
  const Choice best = list_candidates(problem, Settings(), model, {}).front().choice;
  const FlowSpec spec{.algorithm = best.algorithm,
                      .parameters = best.parameters,
                      .root = 1,
                      .rank_map = model.rank_map(best.arrangement)};
  EXPECT_LT(simulate(spec.traffic(layout), layout, model.topology(),
                     {4 * MiB, double(best.slice_bytes), best.slices_in_flight}),
            1.1 * 4 * MiB / 3e6);
}

TEST(Model, CrossesABottleneckLeastWithFewRanksOrMany) {
  for (const int hosts : {6, 48}) {
    const Layout layout = Layout::even(hosts, 1);
    const Model model(layout, two_racks(hosts));
    for (const auto& [operation, crossing] :
         {std::pair{Operation::allreduce, 2.0 * (hosts - 1) / hosts}, {Operation::broadcast, 1.0}}) {
      for (const char* settings : {"", "reorder=on"}) {
        const Problem problem{.operation = operation,
                              .bytes = 16 * MiB,
                              .where = {layout, false},
                              .racks = model.topology().racks};
        const Candidate best = list_candidates(problem, Settings().with(settings), model, {}).front();
        EXPECT_TRUE(best.choice.arrangement != Arrangement::given || best.choice.algorithm->is(nested));
        EXPECT_NEAR(best.predicted / (crossing * 16 * MiB / 12e6), 1, 0.1)
            << hosts << " " << name_of(operation) << " " << name_of(best.choice, problem);
      }
    }
  }
}

}  // namespace
}  // namespace tutti::core

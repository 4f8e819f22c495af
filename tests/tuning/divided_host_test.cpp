// Selection on wide hosts: hwloc's synthetic ones with a rank on each core, and crowded ones.
#include <gtest/gtest.h>

#include "schedule/simulator.hpp"
#include "schedule/verifier.hpp"
#include "select/candidates.hpp"
#include "select/sums.hpp"
#include "topology/domains.hpp"

namespace tutti::core {
namespace {

Problem problem_on(const char* machine, Operation operation, std::uint64_t bytes) {
  const Hardware hardware = load_hardware(machine);
  std::vector<Layout::Labels> labels;
  for (int core = 0; core < hwloc_get_nbobjs_by_type(hardware.get(), HWLOC_OBJ_PU); ++core) {
    const Domains domains = domains_of(hardware, {core});
    labels.push_back({0, domains.socket, domains.numa, domains.cache});
  }
  return {.operation = operation, .bytes = bytes, .where = {Layout(labels)}};
}

Traffic traffic_of(const Choice& choice, const Problem& problem) {
  const FlowSpec spec{
      .algorithm = choice.algorithm, .parameters = choice.parameters, .nesting = nesting_of(problem)};
  return spec.traffic(problem.where.layout);
}

std::uint64_t lines_of(const Problem& problem, Level level, const char* settings = "") {
  const double shares = has_blocks(pattern_of(problem.operation)) ? problem.where.layout.ranks() : 1;
  return lines_across(traffic_of(choose(problem, Settings().with(settings)), problem), problem.where.layout,
                      level, static_cast<double>(problem.bytes) / shares);
}

constexpr const char* two_sockets = "package:2 group:2 [numa] l3:2 core:4 pu:1";

TEST(DividedHosts, ALargeCallCrossesBetweenSocketsOnceEachWay) {
  constexpr std::uint64_t lines = MiB / cache_line;
  for (const char* machine : {two_sockets, "package:2 [numa] l3:1 core:16 pu:1"}) {
    const Problem sum = problem_on(machine, Operation::allreduce, MiB);
    EXPECT_EQ(lines_of(sum, Level::socket), 2 * lines);
    EXPECT_EQ(lines_of(sum, Level::socket, "allreduce=two_shot"), 32 * lines);
    for (const Operation operation : {Operation::broadcast, Operation::allgather, Operation::reduce_scatter})
      EXPECT_EQ(lines_of(problem_on(machine, operation, MiB), Level::socket), lines) << name_of(operation);
  }
}

TEST(DividedHosts, ASmallCallEntersAndLeavesEachDomainOnce) {
  for (const Operation operation : {Operation::allreduce, Operation::barrier}) {
    const Problem problem = problem_on(two_sockets, operation, operation == Operation::barrier ? 0 : 8);
    EXPECT_EQ(lines_of(problem, Level::socket), 2);
    EXPECT_EQ(lines_of(problem, Level::numa), 2 * 3);
    EXPECT_EQ(lines_of(problem, Level::cache), 2 * 7);
  }
}

TEST(DividedHosts, EverySumAddsInOneOrderWhateverIsTried) {
  std::optional<std::uint64_t> order;
  for (const std::uint64_t bytes : {std::uint64_t{8}, MiB}) {
    const Problem problem = problem_on("package:2 [numa] l3:2 core:3 pu:1", Operation::allreduce, bytes);
    const Settings settings = Settings().with("reorder=on");
    const std::array table{choose(problem, settings)};
    const auto candidates = list_candidates(problem, settings, Model(problem.where.layout, {}), table);
    EXPECT_GT(candidates.size(), 5);
    for (const Candidate& candidate : candidates) {
      const auto own = verify(traffic_of(candidate.choice, problem), problem.operation).order;
      EXPECT_TRUE(own && own == order.value_or(*own)) << candidate.choice.algorithm->name;
      order = own;
    }
  }
}

TEST(DividedHosts, FewRanksAndDeterministicSumsKeepTheRanksOrder) {
  const Problem few = problem_on("package:2 [numa] l3:1 core:4 pu:1", Operation::allreduce, MiB);
  EXPECT_TRUE(choose(few, Settings()).algorithm->is(flat));
  const Problem many = problem_on(two_sockets, Operation::allreduce, MiB);
  EXPECT_TRUE(choose(many, Settings().with("deterministic=true")).algorithm->is(flat));
}

TEST(CrowdedHosts, TheModelCountsTheWorkOfAllRanks) {
  const auto one_shot_over_linear = [](int ranks_per_core) {
    const Problem problem{.bytes = 8, .where = {Layout::even(96, 96), true, ranks_per_core}};
    const Model model(problem.where.layout, {});
    const auto seconds = [&](const char* settings) {
      const Choice choice = choose(problem, Settings().with(settings));
      return Model::Estimator(model, problem, choice).seconds(choice);
    };
    return seconds("allreduce=one_shot") / seconds("allreduce=linear");
  };
  EXPECT_LT(one_shot_over_linear(1), 1);
  EXPECT_GT(one_shot_over_linear(48), 3);
}

TEST(CrowdedHosts, GetMessagesThatAreWorthATurnOnACore) {
  const auto choice_for = [](Operation operation, std::uint64_t bytes, int ranks_per_core) {
    const Locality where{Layout::even(96, 96), true, ranks_per_core, 16 * KiB, MiB};
    return choose({.operation = operation, .bytes = bytes, .where = where}, Settings());
  };
  const Choice sum = choice_for(Operation::allreduce, 4 * MiB, 48);
  EXPECT_EQ(sum.algorithm->name, "multi_leader");
  EXPECT_EQ(sum.slice_bytes, 24 * (16 * KiB));
  EXPECT_EQ(choice_for(Operation::allreduce, 4 * MiB, 1).algorithm->name, "two_shot");
  EXPECT_EQ(choice_for(Operation::broadcast, 4 * MiB, 48).slice_bytes, 128 * KiB);
  EXPECT_EQ(choice_for(Operation::alltoall, 6 * MiB, 48).slice_bytes, 256 * KiB);
  EXPECT_EQ(choice_for(Operation::alltoall, 6 * MiB, 1).slice_bytes, 16 * KiB);
}

}  // namespace
}  // namespace tutti::core

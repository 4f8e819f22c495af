// The names that users bring from other libraries.
#include <gmock/gmock.h>

#include <map>
#include <set>
#include <sstream>

#include "algorithms/cases.hpp"
#include "algorithms/openmpi_ids.hpp"

namespace tutti::testing {
namespace {

using namespace core;
using ::testing::HasSubstr;

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

TEST(Names, AreLowerCaseAndFindTheirRow) {
  std::set<std::pair<Pattern, std::string>> seen;
  for (const Algorithm& algorithm : all_algorithms()) {
    EXPECT_THAT(std::string(algorithm.name), ::testing::MatchesRegex("[a-z0-9_]+"));
    EXPECT_TRUE(algorithm.summary.ends_with('.')) << title_of(algorithm);
    for (const std::string& name : words_of(fmt::format("{} {}", algorithm.name, algorithm.aliases))) {
      EXPECT_THAT(name, ::testing::MatchesRegex("[a-z0-9_-]+"));
      EXPECT_TRUE(seen.emplace(algorithm.pattern, name).second) << name;
      EXPECT_EQ(find_algorithm(algorithm.pattern, name), &algorithm) << name;
    }
  }
  for (const std::string_view name : {"", "direct", "offload", "clockwise", "nreduce fixed_order"})
    EXPECT_EQ(find_algorithm(Pattern::allreduce, name), nullptr) << name;
}

TEST(Names, CoverGclOneCclAndStarMpi) {
  using enum Pattern;
  const std::string gcl =
      "clockwise_ring anticlockwise_ring bidirectional_ring_pair meet_in_middle_ring quad_directional_ring ";
  const std::map<Pattern, std::string> expected{
      {allreduce,
       gcl + "broadcast rabenseifner nreduce ring ring_rma double_tree recursive_doubling 2d topo"},
      {allgather, gcl + "naive ring flat multi_bcast topo"},
      {reduce_scatter, gcl + "naive ring topo"},
      {alltoall,
       "naive scatter topo simple bruck ring ring_light_barrier ring_mpi_barrier ring_one_barrier pair "
       "pair_light_barrier pair_mpi_barrier pair_one_barrier"},
      {broadcast, "ring double_tree naive topo"},
      {reduce, "rabenseifner ring tree double_tree topo"},
      {barrier, "ring"}};
  for (const auto& [pattern, names] : expected) {
    for (const std::string& name : words_of(names)) EXPECT_NE(find_algorithm(pattern, name), nullptr) << name;
  }
}

TEST(Names, FixedOrderIsFlatAndSendsTheFewestBytes) {
  for (const Pattern pattern : {Pattern::allreduce, Pattern::reduce, Pattern::reduce_scatter}) {
    const Algorithm* algorithm = find_algorithm(pattern, "fixed_order");
    ASSERT_NE(algorithm, nullptr);
    EXPECT_TRUE(algorithm->is(flat));
    EXPECT_EQ(algorithm->cost(Layout::even(8, 8), {}).bytes,
              pattern == Pattern::reduce_scatter ? 0.875 : 1.75);
  }
}

TEST(Names, CoverEveryOpenMpiId) {
  const std::map<std::string_view, int> last_ids{
      {"allgather", 8}, {"allgatherv", 6}, {"allreduce", 7},      {"alltoall", 5},
      {"alltoallv", 2}, {"barrier", 6},    {"bcast", 9},          {"exscan", 2},
      {"gather", 3},    {"reduce", 8},     {"reduce_scatter", 4}, {"reduce_scatter_block", 4},
      {"scan", 2},      {"scatter", 3}};
  ASSERT_EQ(openmpi_collectives().size(), last_ids.size());
  for (const OpenMpiCollective& collective : openmpi_collectives()) {
    const int last = last_ids.at(collective.name);
    for (int id = 1; id <= last; ++id) {
      const Algorithm* algorithm = openmpi_algorithm(collective.name, id);
      ASSERT_NE(algorithm, nullptr) << collective.name << ' ' << id;
      EXPECT_THAT(operations_of(*algorithm), ::testing::Contains(collective.operation));
    }
    EXPECT_EQ(openmpi_algorithm(collective.name, 0), nullptr);
    EXPECT_EQ(openmpi_algorithm(collective.name, last + 1), nullptr);
  }
  EXPECT_EQ(openmpi_algorithm("allgather", 5)->name, "neighbor");
  EXPECT_EQ(openmpi_algorithm("gatherv", 1), nullptr);
}

TEST(Names, AnUnfitScaleOutSaysWhy) {
  const Algorithm& topo = *find_algorithm(Pattern::alltoall, "topo");
  const auto needs = [&](int ranks, std::string_view name) {
    return scale_out_needs(topo, Layout::even(ranks, 2), {.scale_out = name});
  };
  EXPECT_EQ(needs(6, ""), "");
  EXPECT_EQ(needs(8, "pair"), "");
  EXPECT_THAT(needs(6, "rnig"), HasSubstr("'rnig'"));
  EXPECT_THAT(needs(6, "topo"), HasSubstr("hierarchical"));
  EXPECT_THAT(needs(6, "pair"), HasSubstr("3 hosts"));
  EXPECT_THAT(needs(5, "bruck"), HasSubstr("equally many"));
  const FlowSpec unfit{&topo, {.scale_out = "rnig"}};
  EXPECT_THROW((void)unfit.flow(Layout::even(6, 2), 0), Error);
}

}  // namespace
}  // namespace tutti::testing

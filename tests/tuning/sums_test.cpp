// Which order a communicator's sums get, and that it stays.
#include "select/sums.hpp"

#include <gmock/gmock.h>

#include <set>

#include "replay/simulated_tuner.hpp"

namespace tutti::core {
namespace {

NetworkTopology surveyed(std::vector<int> racks, bool doubtful = false) {
  const std::size_t count = racks.empty() ? 0 : std::ranges::max(racks) + 1;
  return {.network = {30e-6, 12e6, 5e-6},
          .racks = std::move(racks),
          .uplinks = std::vector(count, 12e6),
          .doubtful = doubtful};
}

const std::vector alternating{0, 1, 0, 1, 0, 1};
const std::vector one_slow{0, 1, 0, 0, 0, 0};

/// The racks that are fixed, and after how many of the surveys.
std::pair<std::vector<int>, int> outcome_of(const std::vector<NetworkTopology>& surveys) {
  RackVote vote;
  int taken = 0;
  while (!vote.result()) vote.add(surveys.at(taken++));
  return {vote.result().value_or(NetworkTopology()).racks, taken};
}

TEST(RackVote, TakesOnlyWhatIsClear) {
  const NetworkTopology none = surveyed({});
  const NetworkTopology racks = surveyed(alternating);
  const NetworkTopology busy = surveyed(alternating, true);
  const NetworkTopology slow = surveyed(one_slow);
  using Outcome = std::pair<std::vector<int>, int>;
  EXPECT_EQ(outcome_of({none, none}), Outcome({}, 2));
  EXPECT_EQ(outcome_of({racks, racks}), Outcome(alternating, 2));
  EXPECT_EQ(outcome_of({slow, none, none}), Outcome({}, 3));
  EXPECT_EQ(outcome_of({slow, racks, racks}), Outcome(alternating, 3));
  EXPECT_EQ(outcome_of({none, racks, racks}), Outcome(alternating, 3));
  EXPECT_EQ(outcome_of({busy, busy, busy, busy}), Outcome(alternating, 4));
  EXPECT_EQ(outcome_of({busy, slow, busy, surveyed({0, 0, 1, 0, 0, 0}), busy, none,
                        surveyed({0, 0, 0, 1, 0, 0}), surveyed(one_slow, true)}),
            Outcome({}, 8));
}

TEST(SumRacks, AreFoundBeforeTheFirstLargeSumAndOutlastTheNetwork) {
  double seconds = 0.01;
  SimulatedTuner simulated(Layout::even(6, 1), "", {surveyed(alternating), 0.03, 0.0003, [&](auto&&...) {
                                                      return Sample{seconds, seconds};
                                                    }});
  EXPECT_TRUE(simulated.call(Operation::allreduce, largest_small_sum).problem.racks.empty());
  EXPECT_EQ(simulated.surveys, 0);
  const SizeClass& large = simulated.call(Operation::allreduce, largest_small_sum + 4);
  EXPECT_THAT(large.problem.racks, ::testing::ElementsAreArray(alternating));
  for (int call = 0; call < 600; ++call) {
    if (call == 300) {
      simulated.network.topology = surveyed(one_slow);
      seconds *= 3;
    }
    for (const std::uint64_t bytes : {largest_small_sum, largest_small_sum + 4})
      EXPECT_TRUE(simulated.call(Operation::allreduce, bytes).leading().algorithm->is(nested));
  }
  ASSERT_EQ(simulated.tuner.model()->topology().racks, one_slow);
  EXPECT_THAT(large.problem.racks, ::testing::ElementsAreArray(alternating));
  EXPECT_THAT(simulated.call(Operation::reduce_scatter, MiB).problem.racks,
              ::testing::ElementsAreArray(alternating));
  EXPECT_TRUE(simulated.call(Operation::allreduce, 100).problem.racks.empty());
}

TEST(SumRacks, HoldAlsoForCallsBeyondTheLastTunedSizeClass) {
  SimulatedTuner simulated(Layout::even(6, 1), "", {surveyed(alternating), 0.03, 0.0003, [](auto&&...) {
                                                      return Sample{1, 1};
                                                    }});
  const Problem problem{.bytes = 8, .where = {Layout::even(6, 1), false}};
  const Settings settings;
  for (std::uint64_t hash = 1; hash <= 1024; ++hash)
    simulated.tuner.size_class_for(problem, choose(problem, settings), settings, hash,
                                   Tuner::Sharing::shared);
  const SizeClass& size_class = simulated.call(Operation::allreduce, MiB);
  EXPECT_FALSE(size_class.shared);
  EXPECT_THAT(size_class.problem.racks, ::testing::ElementsAreArray(alternating));
}

TEST(SumFingerprint, TellsApartAllThatChangesBits) {
  const Layout layout = Layout::even(6, 1);
  const std::uint64_t usual = sum_fingerprint(layout, {}, Settings(), false);
  EXPECT_EQ(sum_fingerprint(layout, {}, Settings().with("tuner=model slice_size=4K"), false), usual);
  const std::set all{usual,
                     sum_fingerprint(layout, alternating, Settings(), false),
                     sum_fingerprint(layout, one_slow, Settings(), false),
                     sum_fingerprint(layout, {}, Settings(), true),
                     sum_fingerprint(Layout::even(6, 2), {}, Settings(), false),
                     sum_fingerprint(Layout::even(6, 6), {}, Settings(), false),
                     sum_fingerprint(Layout::even(7, 1), {}, Settings(), false),
                     sum_fingerprint(layout, {}, Settings().with("deterministic=true"), false),
                     sum_fingerprint(layout, {}, Settings().with("allreduce=ring"), false),
                     sum_fingerprint(layout, {}, Settings().with("allreduce=ring slice_size=4K"), false)};
  EXPECT_EQ(all.size(), 10U);
}

TEST(Nesting, SendsSixteenBitFloatsAsTheyAreWhereThatIsCheaper) {
  const auto kind = [](Layout layout, std::uint64_t bytes, std::span<const int> racks = {}) {
    return nesting_of({.type = Type::bfloat16, .bytes = bytes, .where = {std::move(layout)}, .racks = racks})
        .kind;
  };
  EXPECT_EQ(kind(Layout::even(6, 1), MiB, alternating), Nesting::Kind::flat);
  EXPECT_EQ(kind(Layout::even(64, 1), MiB), Nesting::Kind::flat);
  EXPECT_EQ(kind(Layout::even(64, 1), KiB), Nesting::Kind::by_place);
  EXPECT_EQ(kind(Layout::even(32, 8), MiB), Nesting::Kind::by_place);
  EXPECT_EQ(kind(Layout::even(12, 2), MiB, alternating), Nesting::Kind::by_place);
}

}  // namespace
}  // namespace tutti::core

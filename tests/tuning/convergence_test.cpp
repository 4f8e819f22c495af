// The tuners on simulated timings, which the model does not foresee.
#include <gmock/gmock.h>

#include <random>

#include "explain/cluster.hpp"
#include "replay/simulated_tuner.hpp"

namespace tutti::core {
namespace {

constexpr double unit = 0.01;

/// Each algorithm takes its listed number of units for 64 KiB, or else `others`.
struct Simulation {
  explicit Simulation(const char* settings = "", unsigned seed = 1)
      : random(seed),
        simulated(Layout::even(6, 1), settings, {{.network = {30e-6, 12e6, 5e-6}}, 0.03, 0.0003}) {
    simulated.type = Type::int32;  // Any algorithm may add these.
    simulated.network.time = [this](const Choice& choice, const Problem& problem) {
      const auto listed = units.find(algorithm_name(choice, problem));
      const double seconds =
          unit * (listed == units.end() ? others : listed->second) * double(problem.bytes) / (64 * KiB) *
          std::uniform_real_distribution(1 - noise, 1 + noise)(random) * (random() % 1000 < stalls ? 20 : 1);
      ++runs[algorithm_name(choice, problem)];
      return Sample{seconds, seconds};
    };
  }

  const SizeClass& run(int calls, std::uint64_t bytes = 64 * KiB) {
    while (--calls > 0) simulated.call(Operation::allreduce, bytes);
    return simulated.call(Operation::allreduce, bytes);
  }
  std::string_view leader_after(int calls, std::uint64_t bytes = 64 * KiB) {
    return run(calls, bytes).leading().algorithm->name;
  }

  std::map<std::string_view, double> units{{"ring", 1.3}, {"circulant", 1}};
  double others = 1.5;
  double noise = 0.03;
  unsigned stalls = 0;  ///< In a thousand calls.
  std::map<std::string_view, int> runs;
  std::mt19937 random;
  SimulatedTuner simulated;
};

TEST(Auto, FindsWhatTheModelMissesDespiteNoiseAndStalls) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    Simulation simulation("", seed);
    simulation.noise = 0.1;
    simulation.stalls = 10;
    EXPECT_EQ(simulation.leader_after(1000), "circulant") << seed;
  }
}

TEST(Auto, KeepsTheProgramsCandidateOnlyWhileItIsFastest) {
  Simulation simulation;
  simulation.simulated.candidate = "direct";
  simulation.units["direct"] = 0.7;
  EXPECT_EQ(simulation.run(50).leader_name, "direct");
  EXPECT_THAT(simulation.simulated.tuner.lessons_learnt(), ::testing::IsEmpty());
  simulation.units["direct"] = 2;
  EXPECT_EQ(simulation.run(1000).leading().algorithm, find_algorithm(Pattern::allreduce, "circulant"));
  simulation.runs.clear();
  simulation.run(2000);
  EXPECT_LT(simulation.runs["direct"], 40);
}

TEST(Auto, GivesANearTieToTheProgramsCandidate) {
  Simulation simulation;
  simulation.simulated.candidate = "direct";
  simulation.units["direct"] = 1.03;
  const SizeClass& size_class = simulation.run(1000);
  EXPECT_EQ(size_class.leader_name, "direct");
  EXPECT_NEAR(size_class.seconds_of(size_class.leader), 1.03 * unit, 0.04 * unit);
}

TEST(Auto, LosesFarLessThanStarWhileItLearns) {
  std::map<std::string, double> lost;
  for (const char* tuner : {"auto", "star", "star_pruned"}) {
    Simulation simulation(fmt::format("tuner={}", tuner).c_str());
    EXPECT_EQ(simulation.leader_after(200), "circulant") << tuner;
    lost[tuner] = simulation.simulated.seconds - 200 * unit;
  }
  EXPECT_LT(lost["auto"], lost["star_pruned"] / 2);
  EXPECT_LT(lost["star_pruned"], lost["star"]);
}

TEST(Auto, KeepsToItsBudget) {
  for (const int percent : {1, 5}) {
    Simulation simulation(fmt::format("tuner_budget={}", percent).c_str());
    const double before = (simulation.run(1000), simulation.simulated.seconds);
    simulation.run(10'000);
    EXPECT_LT(simulation.simulated.seconds - before, 10'000 * unit * (1 + 1.1 * percent / 100)) << percent;
  }
}

TEST(Auto, SpendsFewCallsOnALoser) {
  Simulation simulation;
  simulation.units = {{simulation.leader_after(5), 1}};
  simulation.others = 2.5;
  simulation.run(1000);
  EXPECT_GT(simulation.runs.size(), 2U);
  for (const Candidate& candidate : simulation.run(1).candidates) {
    if (!simulation.units.contains(candidate.choice.algorithm->name)) {
      EXPECT_LE(candidate.calls, 4U);
    }
  }
}

TEST(Auto, DoesNotFlapBetweenEquals) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    Simulation simulation("", seed);
    simulation.units.clear();
    simulation.noise = 0.15;
    simulation.stalls = 5;
    const SizeClass& size_class = simulation.run(10'000);
    std::string story;
    for (const Change& change : size_class.changes)
      story += fmt::format("\n{}: {}", change.call, change.reason);
    EXPECT_LE(size_class.change_count, 4U) << story;
  }
}

TEST(Auto, NoticesTheLeaderGettingSlower) {
  Simulation simulation;
  ASSERT_EQ(simulation.leader_after(5000), "circulant");
  simulation.units["circulant"] = 2;
  EXPECT_EQ(simulation.leader_after(200), "ring");
  EXPECT_THAT(simulation.run(1).changes, ::testing::Contains(::testing::Field(
                                             &Change::reason, ::testing::HasSubstr("calls had gone from"))));
}

TEST(Auto, NoticesALoserGettingFaster) {
  Simulation simulation;
  simulation.others = 1.2;
  ASSERT_EQ(simulation.leader_after(5000), "circulant");
  simulation.units["ring"] = 0.7;
  EXPECT_EQ(simulation.leader_after(600), "ring");
}

TEST(Auto, SitsOutAPassingDisturbance) {
  Simulation simulation;
  const std::uint64_t changes = simulation.run(2000).change_count;
  simulation.units["circulant"] = 3;
  simulation.run(10);
  simulation.units["circulant"] = 1;
  EXPECT_EQ(simulation.run(500).change_count, changes);
  EXPECT_EQ(simulation.simulated.surveys, 1);
}

TEST(Auto, FitsItselfToRacksThatComeAndGo) {
  cli::Cluster cluster{
      .hosts = 8, .alternating = true, .network = {30e-6, 12e6, 5e-6}, .rack_bandwidth = 6e6};
  SimulatedTuner simulated(cluster.layout(), "reorder=on", {cluster.topology(), 0.05, 0.0003});
  simulated.network.time = [&](const Choice& choice, const Problem& problem) {
    // The ranks sit as the tuner has found them, on the network as it is.
    const Model* found = simulated.tuner.model();
    const FlowSpec spec{.algorithm = choice.algorithm,
                        .parameters = choice.parameters,
                        .rank_map = found ? found->rank_map(choice.arrangement) : nullptr};
    const double seconds =
        simulate(spec.traffic(cluster.layout()), cluster,
                 {double(problem.bytes), double(choice.slice_bytes), choice.slices_in_flight, 1});
    return Sample{seconds, seconds};
  };
  // In vectors at the hosts' rate: twice round a ring, or once each way over half the rate.
  for (const auto& [racks, least] : {std::pair{1, 1.75}, {2, 2.0}, {1, 1.75}}) {
    cluster.racks = racks;
    cluster.rack_bandwidth = racks == 2 ? 6e6 : 12e6;
    simulated.network.topology = cluster.topology();
    for (int call = 0; call < 200; ++call) simulated.call(Operation::allreduce, MiB);
    const SizeClass& size_class = simulated.call(Operation::allreduce, MiB);
    EXPECT_LT(simulated.network.time(size_class.leading(), size_class.problem).seconds,
              1.1 * least * MiB / 12e6)
        << racks << " racks: " << size_class.leader_name;
  }
}

TEST(Auto, StartsFromWhatANearbySizeHasShown) {
  Simulation simulation;
  ASSERT_EQ(simulation.leader_after(1000), "circulant");
  EXPECT_EQ(simulation.leader_after(3, 128 * KiB), "circulant");
  EXPECT_NE(Simulation().leader_after(3, 128 * KiB), "circulant");
}

TEST(Auto, FitsALessonToWhereTodaysHostsLie) {
  Simulation simulation;
  simulation.simulated.network.topology.racks = {0, 1, 0, 1, 0, 1};
  simulation.simulated.network.topology.uplinks = {12e6, 12e6};
  simulation.simulated.tuner.set_lessons(
      {{Operation::allreduce, {}, 64 * KiB, "allreduce=ring slice_size=5000"}});
  EXPECT_EQ(simulation.run(4).leader_name, "ring, fitted, 5000 B slices");
}

TEST(Auto, RepeatsASurveyOfBusyHostsAFewTimes) {
  for (const bool stays_busy : {true, false}) {
    Simulation simulation;
    simulation.simulated.network.topology.doubtful = true;
    simulation.run(5);
    simulation.simulated.network.topology = {.network = {30e-6, 12e6, 5e-6},
                                             .racks = {0, 1, 0, 1, 0, 1},
                                             .uplinks = {12e6, 12e6},
                                             .doubtful = stays_busy};
    simulation.run(2000);
    EXPECT_EQ(simulation.simulated.tuner.model()->topology().uplinks.size(), 2U);
    EXPECT_EQ(simulation.simulated.surveys, stays_busy ? 5 : 2);
  }
}

TEST(Auto, KeepsAFewSizeClassesWhenSizesNeverRepeatAndStillLearns) {
  Simulation simulation;
  for (std::uint64_t call = 0; call < 5000; ++call) simulation.run(1, 33 * KiB + call * 7919 % (95 * KiB));
  ASSERT_EQ(simulation.simulated.tuner.size_classes().size(), 2U);
  for (const SizeClass& size_class : simulation.simulated.tuner.size_classes())
    EXPECT_EQ(size_class.leading().algorithm->name, "circulant");
}

TEST(Auto, SurveysOnlyOnceTheCallsHaveTakenAsLong) {
  Simulation simulation;
  simulation.run(50, 1 * KiB);
  EXPECT_EQ(simulation.simulated.tuning_rounds, 1);
  EXPECT_EQ(simulation.simulated.surveys, 0);
  simulation.run(1, 16 * MiB);
  EXPECT_EQ(simulation.simulated.surveys, 0);
  simulation.run(1, 16 * MiB);
  EXPECT_EQ(simulation.simulated.surveys, 1);
}

TEST(Fixed, OffNeverHoldsARoundAndModelNeverTries) {
  Simulation off("tuner=off");
  EXPECT_EQ(off.leader_after(1000), "ring");
  EXPECT_EQ(off.simulated.tuning_rounds, 0);
  Simulation model("tuner=model");
  const SizeClass& size_class = model.run(1000);
  EXPECT_EQ(size_class.leader, 0);
  EXPECT_EQ(model.runs.size(), 1U);
  EXPECT_EQ(model.simulated.surveys, 1);
}

TEST(Star, TriesEachAlgorithmInTurnThenHoldsARoundOnceAndEverMoreRarely) {
  Simulation simulation("tuner=star tuner_trials=4");
  std::set<std::string_view> algorithms;
  for (const Candidate& candidate : simulation.run(1).candidates)
    algorithms.insert(candidate.choice.algorithm->name);
  const int tuning_rounds = simulation.simulated.tuning_rounds;
  simulation.run(4 * std::ssize(algorithms) - 1);
  for (const std::string_view name : algorithms) EXPECT_EQ(simulation.runs[name], 4) << name;
  EXPECT_EQ(simulation.simulated.tuning_rounds, tuning_rounds);
  // Windows of 8, 16, 32 and 64 calls, each after two that do not count.
  EXPECT_EQ(simulation.leader_after(128), "circulant");
  EXPECT_EQ(simulation.simulated.tuning_rounds, tuning_rounds + 4);
}

TEST(Star, SwitchesOnlyIfTheEndOfAWindowIsSlowToo) {
  for (const bool lasts : {false, true}) {
    Simulation simulation("tuner=star");
    while (!simulation.run(1).settled) continue;
    simulation.units["circulant"] = 4;
    simulation.run(10);
    simulation.units["circulant"] = lasts ? 4 : 1;
    EXPECT_EQ(simulation.leader_after(12), lasts ? "ring" : "circulant");
  }
}

TEST(StarPruned, TriesOnlyThosePredictedWithinTheFactor) {
  for (const double factor : {1.0, 2.0}) {
    Simulation simulation(fmt::format("tuner=star_pruned tuner_factor={}", factor).c_str());
    const SizeClass& size_class = simulation.run(300);
    std::set<std::string_view> wanted;
    for (const Candidate& candidate : size_class.candidates) {
      if (wanted.size() < 2 || candidate.predicted <= factor * size_class.candidates[0].predicted)
        wanted.insert(candidate.choice.algorithm->name);
    }
    EXPECT_EQ(simulation.runs.size(), wanted.size());
    EXPECT_FALSE(simulation.runs.contains("one_shot"));
  }
}

}  // namespace
}  // namespace tutti::core

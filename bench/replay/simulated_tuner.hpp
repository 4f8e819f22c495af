// Runs a tuner against given timings instead of a network: for replays, and for tests of convergence.
#pragma once

#include <functional>

#include "select/table.hpp"
#include "tuning/tuner.hpp"

namespace tutti::core {

class SimulatedTuner {
 public:
  /// What stands in for the network. It may be changed between calls.
  struct Network {
    NetworkTopology topology;  ///< What a survey finds.
    double survey_seconds = 0;
    double round_seconds = 0;
    std::function<Sample(const Choice&, const Problem&)> time;
  };

  SimulatedTuner(Layout layout, std::string_view settings, Network given)
      : network(std::move(given)),
        tuner(layout, false, false),
        layout_(std::move(layout)),
        settings_(Settings().with(settings)) {}

  /// Makes one call, and returns its size class.
  const SizeClass& call(Operation operation, std::uint64_t bytes) {
    const Problem problem{.operation = operation,
                          .type = type,
                          .bytes = bytes,
                          .where = {layout_, layout_.hosts() == 1, crowded ? 2 : 1},
                          .candidate = candidate};
    const Choice first = choose(problem, settings_);
    SizeClass& size_class = tuner.size_class_for(problem, first, settings_, 0, Tuner::Sharing::shared);
    for (auto need = tuner.prepare(size_class, settings_); need != Tuner::Need::nothing;
         need = tuner.prepare(size_class, settings_)) {
      hold_round();
      if (const std::optional<NetworkTopology> voted = tuner.voted_topology();
          voted && need == Tuner::Need::cache_update)
        tuner.adopt_sum_topology(*voted);
      if (need != Tuner::Need::survey) continue;
      ++surveys;
      seconds += network.survey_seconds;
      tuner.set_topology(network.topology, network.survey_seconds);
    }
    const Tuner::Turn turn = Tuner::take_turn(size_class);
    const Sample sample = network.time(
        turn.candidate == SizeClass::untuned ? first : size_class.candidates[turn.candidate].choice, problem);
    seconds += sample.seconds;
    if (turn.timed) unrecorded_.push_back({&size_class, turn.candidate, sample, bytes});
    return size_class;
  }

  Network network;
  Tuner tuner;
  Type type = Type::float32;
  bool crowded = false;
  std::string_view candidate;  ///< The name of the program's own, if one competes.
  double seconds = 0;          ///< Of all calls, tuning rounds and surveys.
  int tuning_rounds = 0;
  int surveys = 0;

 private:
  struct Unrecorded {
    SizeClass* size_class;
    int candidate;
    Sample sample;
    std::uint64_t bytes;
  };

  void hold_round() {
    // Between hosts, three checks of the clocks come before the first.
    seconds += network.round_seconds * (tuning_rounds++ == 0 && layout_.hosts() > 1 ? 4 : 1);
    for (const auto& [size_class, candidate, sample, bytes] : std::exchange(unrecorded_, {}))
      tuner.record(*size_class, candidate, sample, bytes);
    tuner.end_round(network.round_seconds);
  }

  Layout layout_;
  Settings settings_;
  std::vector<Unrecorded> unrecorded_;
};

}  // namespace tutti::core

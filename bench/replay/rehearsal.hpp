// Runs a tuner against given timings instead of a network: for replays, and for tests of convergence.
#pragma once

#include <functional>

#include "select/table.hpp"
#include "tuning/tuner.hpp"

namespace tutti::core {

class Rehearsal {
 public:
  /// What stands in for the network. It may be changed between calls.
  struct Stage {
    Wiring wiring;  ///< What a survey finds.
    double survey_seconds = 0;
    double meeting_seconds = 0;
    std::function<Sample(const Choice&, const Problem&)> time;
  };

  Rehearsal(Layout layout, std::string_view settings, Stage given)
      : stage(std::move(given)),
        tuner(layout, false, false),
        layout_(std::move(layout)),
        settings_(Settings().with(settings)) {}

  /// Makes one call, and returns its cell.
  const Cell& call(Operation operation, std::uint64_t bytes) {
    const Problem problem{.operation = operation,
                          .type = type,
                          .bytes = bytes,
                          .where = {layout_, layout_.hosts() == 1, crowded},
                          .candidate = candidate};
    const Choice first = choose(problem, settings_);
    Cell& cell = tuner.cell_for(problem, first, settings_, 0, Tuner::Audience::all);
    for (auto need = tuner.prepare(cell, settings_); need != Tuner::Need::nothing;
         need = tuner.prepare(cell, settings_)) {
      meet();
      if (const std::optional<Wiring> voted = tuner.voted_wiring(); voted && need == Tuner::Need::news)
        tuner.adopt_sum_wiring(*voted);
      if (need != Tuner::Need::survey) continue;
      ++surveys;
      seconds += stage.survey_seconds;
      tuner.set_wiring(stage.wiring, stage.survey_seconds);
    }
    const Tuner::Turn turn = Tuner::take_turn(cell);
    const Sample sample =
        stage.time(turn.candidate == Cell::untuned ? first : cell.candidates[turn.candidate].choice, problem);
    seconds += sample.seconds;
    if (turn.timed) unheard_.push_back({&cell, turn.candidate, sample, bytes});
    return cell;
  }

  Stage stage;
  Tuner tuner;
  Type type = Type::float32;
  bool crowded = false;
  std::string_view candidate;  ///< The name of the program's own, if one competes.
  double seconds = 0;          ///< Of all calls, meetings and surveys.
  int meetings = 0;
  int surveys = 0;

 private:
  struct Unheard {
    Cell* cell;
    int candidate;
    Sample sample;
    std::uint64_t bytes;
  };

  void meet() {
    // Between hosts, three checks of the clocks come before the first.
    seconds += stage.meeting_seconds * (meetings++ == 0 && layout_.hosts() > 1 ? 4 : 1);
    for (const auto& [cell, candidate, sample, bytes] : std::exchange(unheard_, {}))
      tuner.record(*cell, candidate, sample, bytes);
    tuner.end_meeting(stage.meeting_seconds);
  }

  Layout layout_;
  Settings settings_;
  std::vector<Unheard> unheard_;
};

}  // namespace tutti::core

// A schedule as data flow: values that are written once, where each is stored, and the order between steps.
// The verifier, the simulator and the engine all work from this, so what is proved is what runs.
#pragma once

#include <span>
#include <vector>

#include "schedule/schedule.hpp"

namespace tutti::core {

struct Flow {
  /// With `in_place`, no output is written while the input beneath it is still needed.
  Flow(const Schedule& schedule, bool in_place);

  enum class Storage : std::uint8_t {
    input,
    output,
    scratch,
    message,  ///< Wherever it arrived.
  };

  /// Stretches are cut wherever any step of this rank cuts them, so values never overlap in part.
  struct Value {
    int share;  ///< For its length, and for its place in the input or output.
    Tick begin;
    Tick end;
    int producer;  ///< A step; negative for an input.
    Storage storage;
  };

  enum class Action : std::uint8_t { send, receive, reduce, copy, fence };

  struct Step {
    Action action;
    bool repeats = false;  ///< A send of what the step before it sends.
    /// A send that may stay open until the peer has used its bytes: nothing that the peer needs waits for it.
    bool lendable = true;
    Rank peer = -1;
    int ordinal = 0;  ///< Among the messages between the two ranks, in that direction.
    int first_operand = 0;
    int operand_count = 0;
    int result = -1;  ///< Of a reduction or a copy.
  };

  struct Edge {
    int before;
    int after;
  };

  /// The values that a step reads; for a receive, those that it makes.
  [[nodiscard]] std::span<const int> operands_of(const Step& step) const {
    return std::span(operands).subspan(static_cast<std::size_t>(step.first_operand),
                                       static_cast<std::size_t>(step.operand_count));
  }

  /// Of a message, in shares.
  [[nodiscard]] double length_of(const Step& step) const {
    double ticks = 0;
    for (const int value : operands_of(step)) ticks += values[value].end - values[value].begin;
    return ticks / ticks_per_share;
  }

  Role role;
  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<int> operands;
  /// Each dependency once, sorted by `before`.
  std::vector<Edge> edges;
};

/// A flow's edges, arranged for running it.
class Successors {
 public:
  explicit Successors(const Flow& flow);

  [[nodiscard]] std::span<const int> of(int step) const {
    return {successors_.data() + first_[step], successors_.data() + first_[step + 1]};
  }
  /// For each step, how many things it waits for. A receive's message is one of them.
  [[nodiscard]] const std::vector<int>& waits() const { return waits_; }

 private:
  std::vector<int> first_;
  std::vector<int> successors_;
  std::vector<int> waits_;
};

}  // namespace tutti::core

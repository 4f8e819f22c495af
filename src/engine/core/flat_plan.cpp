#include "engine/core/flat_plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace tutti::core {
namespace {

class Flattener {
 public:
  Flattener(const Flow& flow, const Successors& successors)
      : flow_(flow),
        successors_(successors),
        owner_(flow.steps.size()),
        operations_(flow.steps.size()),
        waits_(flow.steps.size()),
        scratch_part_(flow.values.size()) {}

  std::optional<FlatPlan> flatten() {
    for (int step = 0; step < steps(); ++step) owner_[step] = step;
    for (int step = 0; step < steps(); ++step) {
      if (!translate(step)) return std::nullopt;
    }
    if (!put_in_order()) return std::nullopt;
    plan_.moves_whole_shares =
        std::ranges::all_of(plan_.operations, [](const FlatPlan::Operation& operation) {
          return is_one_of(operation.action, Action::send, Action::copy) &&
                 operation.place.storage <= Storage::output &&
                 operation.place.end - operation.place.begin == ticks_per_share;
        });
    return std::move(plan_);
  }

 private:
  using Action = Flow::Action;
  using Storage = Flow::Storage;

  [[nodiscard]] int steps() const { return static_cast<int>(flow_.steps.size()); }

  [[nodiscard]] FlatPlan::Place place_of(int value) const {
    const Flow::Value& own = flow_.values[value];
    return {own.storage, own.storage == Storage::scratch ? scratch_part_[value] : own.share, own.begin,
            own.end};
  }

  bool translate(int index) {
    const Flow::Step& step = flow_.steps[index];
    const auto operands = flow_.operands_of(step);
    FlatPlan::Operation& operation = operations_[index] = {.action = step.action, .step = index};
    if (is_one_of(step.action, Action::send, Action::receive)) {
      if (operands.size() > 1) return false;
      if (!operands.empty()) operation.place = place_of(operands.front());
      return step.action == Action::send ? translate_send(step, operation)
                                         : translate_receive(index, operation);
    }
    if (step.action == Action::fence) return true;
    if (flow_.values[step.result].storage == Storage::scratch)
      scratch_part_[step.result] = plan_.scratch_parts++;
    operation.place = place_of(step.result);
    plan_.most_inputs = std::max(plan_.most_inputs, operands.size());
    return std::ranges::all_of(operands, [&](int value) { return add_input(index, value); });
  }

  bool translate_send(const Flow::Step& step, FlatPlan::Operation& send) {
    send.peer = step.peer;
    send.ordinal = static_cast<std::uint32_t>(step.ordinal);
    ++sends_left_;
    return step.operand_count == 0 || send.place.storage != Storage::message;
  }

  bool translate_receive(int index, FlatPlan::Operation& operation) {
    const Flow::Step& step = flow_.steps[index];
    const FlatPlan::Place& place = operation.place;
    operation.receives = {
        {step.peer, static_cast<std::uint32_t>(step.ordinal), place.begin, place.end, index}};
    operation.action = place.storage == Storage::output ? Action::copy : Action::fence;
    operation.inputs = {{}};
    operation.step = -1;
    plan_.most_inputs = std::max<std::size_t>(plan_.most_inputs, 1);
    return true;
  }

  /// A step takes over the receives whose messages it reads.
  bool add_input(int index, int value) {
    FlatPlan::Operation& operation = operations_[index];
    FlatPlan::Place& input = operation.inputs.emplace_back(place_of(value));
    if (input.storage != Storage::message) return true;
    const int receive = flow_.values[value].producer;
    input.index = static_cast<int>(operation.receives.size());
    operation.receives.push_back(operations_[receive].receives.front());
    // A link shows one frame at a time.
    return std::exchange(owner_[receive], index) == receive &&
           std::ranges::count(operation.receives, flow_.steps[receive].peer, &FlatPlan::Receive::peer) == 1;
  }

  void for_each_successor(int index, auto&& visit) const {
    const auto visit_those_of = [&](int step) {
      for (const int successor : successors_.of(step)) {
        if (owner_[successor] != index) visit(owner_[successor]);
      }
    };
    if (operations_[index].step >= 0) visit_those_of(index);
    for (const FlatPlan::Receive& receive : operations_[index].receives) visit_those_of(receive.step);
  }

  [[nodiscard]] int sends_after(int index) const {
    std::vector<bool> is_seen(steps());
    int sends = 0;
    for (std::vector open{index}; !open.empty();) {
      const int next = open.back();
      open.pop_back();
      sends += operations_[next].action == Action::send ? 1 : 0;
      for_each_successor(next, [&](int successor) {
        if (!is_seen[successor]) open.push_back(successor);
        is_seen[successor] = true;
      });
    }
    return sends;
  }

  /// Of those that are ready: sends first, then what needs no message, and last what waits for one.
  bool put_in_order() {
    std::set<std::pair<int, int>> ready;
    const auto add_if_ready = [&](int index) {
      const FlatPlan::Operation& operation = operations_[index];
      if (waits_[index] == 0)
        ready.emplace(operation.action == Action::send ? 0 : operation.receives.empty() ? 1 : 2, index);
    };
    std::vector<int> owners;
    for (int index = 0; index < steps(); ++index) {
      if (owner_[index] == index) owners.push_back(index);
    }
    for (const int index : owners) for_each_successor(index, [&](int successor) { ++waits_[successor]; });
    for (const int index : owners) add_if_ready(index);
    while (!ready.empty()) {
      const int index = ready.extract(ready.begin()).value().second;
      const FlatPlan::Operation& operation = plan_.operations.emplace_back(operations_[index]);
      if (plan_.first_destination < 0 && operation.action == Action::send)
        plan_.first_destination = operation.peer;
      if (plan_.first_source < 0 && !operation.receives.empty())
        plan_.first_source = operation.receives.front().peer;
      if (operation.action == Action::send && --sends_left_ == 0) plan_.sends_end = plan_.operations.size();
      if (!operation.receives.empty() && sends_left_ > 0 && sends_after(index) < sends_left_) return false;
      for_each_successor(index, [&](int successor) {
        --waits_[successor];
        add_if_ready(successor);
      });
    }
    return plan_.operations.size() == owners.size();
  }

  const Flow& flow_;
  const Successors& successors_;
  FlatPlan plan_;
  // By step.
  std::vector<int> owner_;  ///< The step whose operation it is a part of.
  std::vector<FlatPlan::Operation> operations_;
  std::vector<int> waits_;

  std::vector<int> scratch_part_;  ///< By value.
  int sends_left_ = 0;
};

}  // namespace

std::optional<FlatPlan> FlatPlan::from(const Flow& flow, const Successors& successors) {
  return Flattener(flow, successors).flatten();
}

}  // namespace tutti::core

#include "schedule/flow.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/error.hpp"

namespace tutti::core {
namespace {

using Action = Flow::Action;
using Home = Flow::Home;
using Verb = Schedule::Verb;

/// The part of a variable between two neighbouring cuts.
struct Atom {
  int space;
  int share;
  int cut;

  [[nodiscard]] std::uint64_t key() const {
    return std::uint64_t(space) << 42 | std::uint64_t(share) << 24 | std::uint64_t(cut);
  }
};

class Builder {
 public:
  Builder(Flow& flow, const Schedule& schedule) : flow_(flow), role_(schedule.role()) {
    for (const Schedule::Step& step : schedule.steps()) {
      add_cuts(step.block);
      for (const Block& input : step.inputs) add_cuts(input);
    }
    std::ranges::sort(cuts_);
    cuts_.erase(std::unique(cuts_.begin(), cuts_.end()), cuts_.end());
    variables_.reserve(schedule.steps().size());
    for (const Schedule::Step& step : schedule.steps()) {
      first_steps_.push_back(next_step());
      translate(step);
    }
  }

  /// Gives each result its home in the output: directly where that is safe, else through a copy.
  void place_results(bool in_place) {
    std::vector<std::vector<int>> readers(in_place ? flow_.values.size() : 0);
    for (int step = 0; in_place && step < next_step(); ++step) {
      if (flow_.steps[step].action == Action::receive) continue;
      for (const int value : flow_.operands_of(flow_.steps[step])) {
        if (flow_.values[value].producer < 0) readers[value].push_back(step);
      }
    }
    for (int share = 0; share < role_.shares(); ++share) {
      if (!role_.has_output(share)) continue;
      for (const Atom atom : atoms_of(Block({0, share}))) {
        const int result = read(atom);
        const auto beneath = inputs_.find(Atom{0, role_.overwritten_by(share), atom.cut}.key());
        const bool overwrites = in_place && beneath != inputs_.end() && beneath->second != result &&
                                beneath->second < static_cast<int>(readers.size());
        place(result, atom, overwrites ? readers[beneath->second] : std::span<const int>());
      }
    }
  }

 private:
  [[nodiscard]] int next_step() const { return static_cast<int>(flow_.steps.size()); }

  void add_cuts(const Block& block) {
    for (const Stretch& stretch : block.stretches()) {
      if (stretch.share < 0 || stretch.share >= role_.shares())
        refuse("names a share that the call does not have");
      if (stretch.begin != 0) cuts_.push_back(stretch.begin);
      if (stretch.end != ticks_per_share) cuts_.push_back(stretch.end);
    }
  }

  [[nodiscard]] std::vector<Atom> atoms_of(const Block& block) const {
    std::vector<Atom> atoms;
    for (const Stretch& stretch : block.stretches()) {
      for (auto cut = std::ranges::lower_bound(cuts_, stretch.begin); *cut < stretch.end; ++cut) {
        atoms.push_back({stretch.space, stretch.share, static_cast<int>(cut - cuts_.begin())});
      }
    }
    return atoms;
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(Status::internal, "the schedule of rank {} {}", role_.rank, what);
  }

  int new_value(Atom atom, int producer, Home home) {
    flow_.values.push_back({atom.share, cuts_[atom.cut], cuts_[atom.cut + 1], producer, home});
    return static_cast<int>(flow_.values.size()) - 1;
  }

  int write(Atom atom, Home home) { return variables_[atom.key()] = new_value(atom, next_step(), home); }

  int read(Atom atom) {
    if (const auto found = variables_.find(atom.key()); found != variables_.end()) return found->second;
    if (atom.space != 0 || !role_.has_input(atom.share)) refuse("needs a block that holds nothing");
    return inputs_[atom.key()] = variables_[atom.key()] = new_value(atom, -1, Home::input);
  }

  int add_step(Flow::Step step, std::span<const int> operands) {
    step.first_operand = static_cast<int>(flow_.operands.size());
    step.operand_count = static_cast<int>(operands.size());
    for (const int value : operands) {
      flow_.operands.push_back(value);
      order(flow_.values[value].producer, next_step());
    }
    flow_.steps.push_back(step);
    return next_step() - 1;
  }

  void order(int before, int after) {
    if (before >= 0 && before != after) flow_.edges.push_back({before, after});
  }

  /// A send that others wait for must not wait for its reader in turn.
  void order_transfer(int before, int after) {
    if (before >= 0) flow_.steps[before].lendable = false;
    order(before, after);
  }

  void translate(const Schedule::Step& step) {
    if (step.verb == Verb::fence) {
      const int fence = add_step({Action::fence}, {});
      for (int earlier = std::max(fence_, 0); earlier < fence; ++earlier) {
        if (flow_.steps[earlier].action != Action::reduce) order_transfer(earlier, fence);
      }
      fence_ = fence;
    } else if (step.verb == Verb::send || step.verb == Verb::receive) {
      transfer(step);
    } else {
      combine(step);
    }
  }

  void transfer(const Schedule::Step& step) {
    const bool sends = step.verb == Verb::send;
    std::vector<int> values;
    for (const Atom atom : atoms_of(step.block))
      values.push_back(sends ? read(atom) : write(atom, Home::message));
    const int ordinal = step.ordinal >= 0 ? step.ordinal : (sends ? sent_ : received_)[step.peer]++;
    const int added =
        add_step({sends ? Action::send : Action::receive, step.repeats, true, step.peer, ordinal}, values);
    if (!sends || step.relays) return;
    order(fence_, added);
    if (step.after.index >= 0) order_transfer(first_steps_.at(step.after.index), added);
  }

  void combine(const Schedule::Step& step) {
    const std::vector<Atom> targets = atoms_of(step.block);
    // All are read before any is written, so that a block can be permuted onto itself.
    std::vector<int> sources(targets.size() * step.inputs.size());
    for (std::size_t input = 0; input < step.inputs.size(); ++input) {
      const std::vector<Atom> atoms = atoms_of(step.inputs[input]);
      if (!std::ranges::equal(atoms, targets, {}, &Atom::cut, &Atom::cut))
        refuse("combines blocks of different shapes");
      for (std::size_t i = 0; i < atoms.size(); ++i) sources[i * step.inputs.size() + input] = read(atoms[i]);
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (step.verb == Verb::copy) {
        variables_[targets[i].key()] = sources[i];
      } else {
        add_step({.action = Action::reduce, .result = write(targets[i], Home::scratch)},
                 std::span(sources).subspan(i * step.inputs.size(), step.inputs.size()));
      }
    }
  }

  /// `readers` are the steps that need the input beneath this atom of the output.
  void place(int result, Atom atom, std::span<const int> readers) {
    Flow::Value& value = flow_.values[result];
    int writer = value.producer;
    if (value.home >= Home::scratch && (readers.empty() || readers.back() <= writer)) {
      value.home = Home::output;
      value.share = atom.share;
    } else {
      writer = add_step({.action = Action::copy, .result = new_value(atom, next_step(), Home::output)},
                        {&result, 1});
    }
    // A finished reduction that comes back proves that the one send of its input has been used.
    const bool comes_back =
        flow_.steps[writer].action == Action::receive && readers.size() == 1 &&
        is_one_of(role_.pattern, Pattern::allreduce, Pattern::reduce, Pattern::reduce_scatter);
    for (const int reader : readers) comes_back ? order(reader, writer) : order_transfer(reader, writer);
  }

  Flow& flow_;
  Role role_;
  std::vector<Tick> cuts_{0, ticks_per_share};
  std::unordered_map<std::uint64_t, int> variables_;
  std::unordered_map<std::uint64_t, int> inputs_;
  std::unordered_map<Rank, int> sent_;
  std::unordered_map<Rank, int> received_;
  std::vector<int> first_steps_;  ///< For each step of the schedule.
  int fence_ = -1;
};

}  // namespace

Flow::Flow(const Schedule& schedule, bool in_place) : role(schedule.role()) {
  Builder(*this, schedule).place_results(in_place);
  const auto as_pair = [](Edge edge) { return std::pair(edge.before, edge.after); };
  std::ranges::sort(edges, {}, as_pair);
  edges.erase(std::ranges::unique(edges, {}, as_pair).begin(), edges.end());
}

Successors::Successors(const Flow& flow) : first_(flow.steps.size() + 1) {
  for (const Flow::Step& step : flow.steps) waits_.push_back(step.action == Action::receive ? 1 : 0);
  for (const auto [before, after] : flow.edges) {
    ++first_[before + 1];
    ++waits_[after];
    successors_.push_back(after);
  }
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
}

}  // namespace tutti::core

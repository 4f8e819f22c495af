#include "schedule/flow.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace tutti::core {
namespace {

using Action = Flow::Action;
using Storage = Flow::Storage;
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

/// Numbers by key, without std::unordered_map's allocation for each.
class NumberTable {
 public:
  explicit NumberTable(std::size_t expected = 0) : slots_(std::bit_ceil(2 * expected + 8)) {}

  /// -1 at first. The reference lasts until the next use of the table.
  int& operator[](std::uint64_t key) {
    if (2 * used_ >= slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
        if (slot.used) find(slot.key) = slot;
      }
    }
    Slot& slot = find(key);
    if (!slot.used) {
      slot = {key, -1, true};
      ++used_;
    }
    return slot.number;
  }

 private:
  struct Slot {
    std::uint64_t key;
    int number;
    bool used;
  };

  Slot& find(std::uint64_t key) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t index = key * 0x9e3779b97f4a7c15 >> std::countl_zero(std::uint64_t{mask});
    while (slots_[index].used && slots_[index].key != key) index = (index + 1) & mask;
    return slots_[index];
  }

  std::vector<Slot> slots_;
  std::size_t used_ = 0;
};

class Builder {
 public:
  Builder(Flow& flow, const Schedule& schedule)
      : flow_(flow), role_(schedule.role()), variables_(schedule.steps().size()) {
    for (const Schedule::Step& step : schedule.steps()) {
      add_cuts(step.block);
      for (const Block& input : step.inputs) add_cuts(input);
    }
    std::ranges::sort(cuts_);
    for (std::size_t cut = 0; cut < cuts_.size(); ++cut) cut_at_[cuts_[cut]] = static_cast<int>(cut);
    flow_.steps.reserve(schedule.steps().size());
    for (const Schedule::Step& step : schedule.steps()) {
      first_steps_.push_back(next_step());
      translate(step);
    }
  }

  /// Gives each result its place in the output: directly where that is safe, else through a copy.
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
        const int beneath = in_place ? inputs_[Atom{0, role_.overwritten_by(share), atom.cut}.key()] : -1;
        const bool overwrites = beneath >= 0 && beneath != result && beneath < std::ssize(readers);
        place(result, atom, overwrites ? readers[beneath] : std::span<const int>());
      }
    }
  }

 private:
  [[nodiscard]] int next_step() const { return static_cast<int>(flow_.steps.size()); }

  void add_cuts(const Block& block) {
    for (const Stretch& stretch : block.stretches()) {
      if (stretch.share < 0 || stretch.share >= role_.shares())
        refuse("names a share that the call does not have");
      for (const Tick tick : {stretch.begin, stretch.end}) {
        if (tick % ticks_per_share != 0 && std::exchange(cut_at_[tick], 0) < 0) cuts_.push_back(tick);
      }
    }
  }

  /// Lasts until the next call.
  const std::vector<Atom>& atoms_of(const Block& block) {
    atoms_.clear();
    for (const Stretch& stretch : block.stretches()) {
      for (int cut = cut_at_[stretch.begin]; cuts_[cut] < stretch.end; ++cut)
        atoms_.push_back({stretch.space, stretch.share, cut});
    }
    return atoms_;
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(Status::internal, "the schedule of rank {} {}", role_.rank, what);
  }

  int new_value(Atom atom, int producer, Storage storage) {
    flow_.values.push_back({atom.share, cuts_[atom.cut], cuts_[atom.cut + 1], producer, storage});
    return static_cast<int>(flow_.values.size()) - 1;
  }

  int write(Atom atom, Storage storage) {
    return variables_[atom.key()] = new_value(atom, next_step(), storage);
  }

  int read(Atom atom) {
    if (const int value = variables_[atom.key()]; value >= 0) return value;
    if (atom.space != 0 || !role_.has_input(atom.share)) refuse("needs a block that holds nothing");
    return inputs_[atom.key()] = variables_[atom.key()] = new_value(atom, -1, Storage::input);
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
    std::vector<Flow::Edge>& edges = flow_.edges;
    const bool repeated = !edges.empty() && edges.back().before == before && edges.back().after == after;
    if (before >= 0 && before != after && !repeated) edges.push_back({before, after});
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
    values_.clear();
    for (const Atom atom : atoms_of(step.block))
      values_.push_back(sends ? read(atom) : write(atom, Storage::message));
    const int ordinal = step.ordinal >= 0 ? step.ordinal : ++(sends ? sent_ : received_)[step.peer];
    const int added =
        add_step({sends ? Action::send : Action::receive, step.repeats, true, step.peer, ordinal}, values_);
    if (!sends) return;
    if (!step.relays) order(fence_, added);
    if (step.after.index >= 0) order_transfer(first_steps_.at(step.after.index), added);
  }

  void combine(const Schedule::Step& step) {
    targets_ = atoms_of(step.block);
    // All are read before any is written, so that a block can be permuted onto itself.
    values_.resize(targets_.size() * step.inputs.size());
    for (std::size_t input = 0; input < step.inputs.size(); ++input) {
      const std::vector<Atom>& atoms = atoms_of(step.inputs[input]);
      if (!std::ranges::equal(atoms, targets_, {}, &Atom::cut, &Atom::cut))
        refuse("combines blocks of different shapes");
      for (std::size_t i = 0; i < atoms.size(); ++i) values_[i * step.inputs.size() + input] = read(atoms[i]);
    }
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (step.verb == Verb::copy) {
        variables_[targets_[i].key()] = values_[i];
      } else {
        add_step({.action = Action::reduce, .result = write(targets_[i], Storage::scratch)},
                 std::span(values_).subspan(i * step.inputs.size(), step.inputs.size()));
      }
    }
  }

  /// `readers` are the steps that need the input beneath this atom of the output.
  void place(int result, Atom atom, std::span<const int> readers) {
    Flow::Value& value = flow_.values[result];
    int writer = value.producer;
    if (value.storage >= Storage::scratch && (readers.empty() || readers.back() <= writer)) {
      value.storage = Storage::output;
      value.share = atom.share;
    } else {
      writer = add_step({.action = Action::copy, .result = new_value(atom, next_step(), Storage::output)},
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
  NumberTable cut_at_;
  NumberTable variables_;
  NumberTable inputs_;
  NumberTable sent_;  ///< The last ordinal, by peer.
  NumberTable received_;
  // Kept between steps only to save allocations.
  std::vector<Atom> atoms_;
  std::vector<Atom> targets_;
  std::vector<int> values_;
  std::vector<int> first_steps_;  ///< For each step of the schedule.
  int fence_ = -1;
};

}  // namespace

Flow::Flow(const Schedule& schedule, bool in_place) : role(schedule.role()) {
  Builder(*this, schedule).place_results(in_place);
  const auto key = [](Edge edge) { return std::uint64_t(edge.before) << 32 | std::uint64_t(edge.after); };
  std::ranges::sort(edges, {}, key);
  edges.erase(std::ranges::unique(edges, {}, key).begin(), edges.end());
  // A traffic holds every rank's flow at once.
  values.shrink_to_fit();
  steps.shrink_to_fit();
  operands.shrink_to_fit();
  edges.shrink_to_fit();
}

Successors::Successors(const Flow& flow) : first_(flow.steps.size() + 1) {
  waits_.reserve(flow.steps.size());
  successors_.reserve(flow.edges.size());
  for (const Flow::Step& step : flow.steps) waits_.push_back(step.action == Action::receive ? 1 : 0);
  for (const auto [before, after] : flow.edges) {
    ++first_[before + 1];
    ++waits_[after];
    successors_.push_back(after);
  }
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
}

}  // namespace tutti::core

#include "schedule/verifier.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/record.hpp"

namespace tutti::core {
namespace {

using Action = Flow::Action;

/// What a stretch of a value holds. Sets and trees are kept as 64-bit hashes.
struct Symbol {
  Tick end;     ///< It starts where the one before it ends.
  int share;    ///< Of the inputs that it stems from.
  Rank lowest;  ///< With `inputs` and `ordered`: exactly which ranks, in order.
  int inputs;
  std::uint64_t set;   ///< The sum of the inputs' hashes.
  std::uint64_t tree;  ///< Also depends on how they were combined.
  int depth;
  bool ordered;
};

/// A value that another rank has cut finer holds several symbols.
using Symbols = std::vector<Symbol>;

std::uint64_t hash_of(Rank rank) { return hash_number(hash_number(std::uint64_t(rank), 1), 2); }

class Verifier {
 public:
  Verifier(const Traffic& traffic, Operation operation, Grouping grouping)
      : traffic_(traffic), operation_(operation), grouping_(grouping) {
    for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
      const Flow& flow = traffic.flow(rank);
      sets_up_to_.push_back(hash_of(rank) + (flow.role.rank == 0 ? 0 : sets_up_to_[rank - grouping.stride]));
      auto& symbols = symbols_.emplace_back(flow.values.size());
      for (std::size_t i = 0; i < flow.values.size(); ++i) {
        const Flow::Value& value = flow.values[i];
        if (value.producer < 0)
          symbols[i] = {{value.end, value.share, flow.role.rank, 1, hash_of(rank), hash_of(rank), 0, true}};
      }
    }
  }

  Findings run() {
    for (const auto [rank, index] : traffic_.in_order()) {
      const Flow::Step& step = traffic_.flow(rank).steps[index];
      if (step.action == Action::receive) receive(rank, step, traffic_.partner(rank, index));
      if (step.action == Action::reduce || step.action == Action::copy) combine(rank, step);
    }
    if (operation_ == Operation::barrier) check_barrier();
    for (Rank rank = 0; rank < traffic_.ranks(); ++rank) {
      const Flow& flow = traffic_.flow(rank);
      for (std::size_t i = 0; i < flow.values.size(); ++i) {
        if (flow.values[i].storage == Flow::Storage::output)
          check_result(rank, flow.values[i], symbols_[rank][i]);
      }
    }
    return findings_;
  }

 private:
  /// Shares are sure to be equally long only if this is equal. Negative: the rank does not know the length.
  [[nodiscard]] std::int64_t length_class(const Role& role, int share) const {
    if (!has_counts(operation_) && operation_ != Operation::reduce_scatter_padded) return 0;
    if (operation_ == Operation::alltoallv) {
      return share < role.ranks ? role.rank * max_ranks + share
                                : (share - role.ranks) * max_ranks + role.rank;
    }
    return !has_private_counts(operation_) || role.rank == role.root || role.rank == share ? share : -1;
  }

  void receive(Rank rank, const Flow::Step& step, int send) {
    const Flow& to = traffic_.flow(rank);
    const Flow& from = traffic_.flow(step.peer);
    const auto refuse = [&](std::string_view what) {
      fail(Status::internal, "message {} from rank {} to rank {} {}", step.ordinal, step.peer, rank, what);
    };
    const auto sources = from.operands_of(from.steps[send]);
    if (has_private_counts(operation_) && (sources.size() != 1 || traffic_.length(step.peer, send) != 1)) {
      refuse("is not one whole share, which private counts demand");
    }
    auto source = sources.begin();
    Tick position = sources.empty() ? 0 : from.values[*source].begin;
    for (const int target : to.operands_of(step)) {
      const Flow::Value& value = to.values[target];
      for (Tick filled = value.begin; filled < value.end;) {
        if (source == sources.end() || position != filled) refuse("has different shapes at its two ends");
        const Flow::Value& sent = from.values[*source];
        const std::int64_t length = length_class(to.role, value.share);
        if (length < 0 || length != length_class(from.role, sent.share))
          refuse("may have two different lengths");
        Symbol symbol = at(symbols_[step.peer][*source], position);
        position = filled = symbol.end = std::min(symbol.end, value.end);
        symbols_[rank][target].push_back(symbol);
        if (position == sent.end && ++source != sources.end()) position = from.values[*source].begin;
      }
    }
    if (source != sources.end()) refuse("has different shapes at its two ends");
  }

  static const Symbol& at(const Symbols& symbols, Tick position) {
    return *std::ranges::upper_bound(symbols, position, {}, &Symbol::end);
  }

  void combine(Rank rank, const Flow::Step& step) {
    const Flow& flow = traffic_.flow(rank);
    const auto operands = flow.operands_of(step);
    const Flow::Value& value = flow.values[step.result];
    for (Tick position = value.begin; position < value.end;) {
      Symbol result = at(symbols_[rank][operands.front()], position);
      for (const int operand : operands.subspan(1)) {
        const Symbol& next = at(symbols_[rank][operand], position);
        if (next.share != result.share) fail(Status::internal, "rank {} reduces two different shares", rank);
        result = {std::min(result.end, next.end),
                  result.share,
                  result.lowest,
                  result.inputs + next.inputs,
                  result.set + next.set,
                  hash_number(next.tree, hash_number(result.tree, 3)),
                  std::max(result.depth, next.depth),
                  result.ordered && next.ordered && result.lowest + result.inputs == next.lowest};
      }
      // 16-bit floats are rounded here, so (a + b) + c in two steps differs from a + b + c in one.
      if (step.action == Action::reduce)
        result.tree = hash_number(std::uint64_t(++result.depth), result.tree);
      symbols_[rank][step.result].push_back(result);
      position = result.end;
    }
  }

  struct Due {
    int share;
    Rank first;
    int inputs;
  };

  static Due due(const Role& role, int share) {
    switch (role.pattern) {
      case Pattern::broadcast:
      case Pattern::scatter:
        return {share, role.root, 1};
      case Pattern::allgather:
      case Pattern::gather:
        return {share, share, 1};
      case Pattern::alltoall:
        return {role.rank, share - role.ranks, 1};
      case Pattern::scan:
        return {share, 0, role.rank + 1};
      case Pattern::exscan:
        return {share, 0, role.rank};
      default:
        return {share, 0, role.ranks};
    }
  }

  void check_result(Rank rank, const Flow::Value& value, const Symbols& symbols) {
    const Role& role = traffic_.flow(rank).role;
    const auto [share, first, inputs] = due(role, value.share);
    const Rank lowest = grouping_.member(rank, first);
    const std::uint64_t set =
        sets_up_to_[grouping_.member(rank, first + inputs - 1)] - sets_up_to_[lowest] + hash_of(lowest);
    for (const Symbol& symbol : symbols) {
      if (symbol.share != share || symbol.inputs != inputs || symbol.set != set) {
        fail(Status::internal,
             "rank {} ends with the wrong inputs in share {}: {} of share {}, where {} of share {} are due",
             rank, value.share, symbol.inputs, symbol.share, inputs, share);
      }
      findings_.ordered &= symbol.ordered;
      findings_.flat &= symbol.ordered && symbol.depth <= 1;
      if (!std::exchange(has_result_, true)) findings_.order = symbol.tree;
      if (findings_.order != symbol.tree) findings_.order.reset();
    }
    if (role.pattern != Pattern::allreduce) return;
    Symbols& first_result = first_results_[grouping_.member(rank, 0)];
    if (role.rank == 0) {
      for (const Symbol& symbol : symbols) {
        first_result.insert(std::ranges::upper_bound(first_result, symbol.end, {}, &Symbol::end), symbol);
      }
      return;
    }
    for (Tick position = value.begin; position < value.end;) {
      const Symbol& own = at(symbols, position);
      const Symbol& first_ranks = at(first_result, position);
      if (own.tree != first_ranks.tree)
        fail(Status::internal, "ranks {} and {} reduce in different orders", grouping_.member(rank, 0), rank);
      position = std::min(own.end, first_ranks.end);
    }
  }

  /// No rank may finish before it has heard, through some chain of messages, from every other.
  void check_barrier() const {
    const int ranks = traffic_.ranks();
    const std::vector<Traffic::Place> order = traffic_.in_order();
    // 64 ranks at a time, a bit each.
    for (Rank base = 0; base < ranks; base += 64) {
      const int count = std::min(64, ranks - base);
      std::vector<std::vector<std::uint64_t>> known;
      std::vector<std::uint64_t> heard;
      for (Rank rank = 0; rank < ranks; ++rank) {
        heard.push_back(rank >= base && rank < base + count ? std::uint64_t{1} << (rank - base) : 0);
        known.emplace_back(traffic_.flow(rank).steps.size(), heard.back());
      }
      for (const auto [rank, index] : order) {
        const Flow::Step& step = traffic_.flow(rank).steps[index];
        if (step.action == Action::receive)
          known[rank][index] |= known[step.peer][traffic_.partner(rank, index)];
        for (const int successor : traffic_.successors(rank).of(index))
          known[rank][successor] |= known[rank][index];
        heard[rank] |= known[rank][index];
      }
      for (Rank rank = 0; rank < ranks; ++rank) {
        for (const Rank other : grouping_.members(rank)) {
          if (other >= base && other < base + count && (heard[rank] >> (other - base) & 1) == 0) {
            fail(Status::internal, "rank {} may leave the barrier before rank {} enters it", rank, other);
          }
        }
      }
    }
  }

  const Traffic& traffic_;
  Operation operation_;
  Grouping grouping_;
  std::vector<std::vector<Symbols>> symbols_;  ///< By rank and value.
  std::vector<std::uint64_t> sets_up_to_;      ///< Within each rank's group.
  std::map<Rank, Symbols> first_results_;      ///< Of each group's first rank.
  Findings findings_;
  bool has_result_ = false;
};

}  // namespace

Findings verify(const Traffic& traffic, Operation operation, Grouping grouping) {
  return Verifier(traffic, operation, grouping).run();
}

Findings verify(const Traffic& traffic, Operation operation) {
  return verify(traffic, operation, {traffic.ranks(), 1});
}

}  // namespace tutti::core

// In each round, ranks whose indices differ in one digit form a team and exchange data directly.
//
// That takes a power of the radix. Other counts are folded first: each of that many runs of neighbours hands
// its data to a leader, and gets its results back at the end. Costs are given for a power of the radix.
#include <bit>

#include "algorithms/algorithms.hpp"

namespace tutti::core {
namespace {

class Fold {
 public:
  /// `root`, if given, leads its run.
  Fold(const Group& g, int radix, Rank root = -1) : g_(g), run_(g), leaders_(g) {
    while (runs_ * radix <= g.size()) runs_ *= radix;
    std::vector<Rank> leaders(runs_);
    const int root_index = g.index_of(root);
    for (int run = 0; run < runs_; ++run) {
      const auto holds = [&](int index) { return index >= first(run) && index < first(run + 1); };
      leaders[run] = holds(root_index) ? root : g.at(first(run));
      if (holds(g.index())) own_ = run;
    }
    run_ = g.range(first(own_), first(own_ + 1) - first(own_));
    leaders_ = Group(std::move(leaders), g.self());
  }

  [[nodiscard]] const Group& run() const { return run_; }
  [[nodiscard]] const Group& leaders() const { return leaders_; }
  [[nodiscard]] Rank leader() const { return leaders_.at(own_); }
  [[nodiscard]] bool leads() const { return leaders_.has_self(); }

  /// For each leader, its run's blocks.
  [[nodiscard]] Blocks of_runs(const Blocks& data) const {
    return Blocks([this, data](Rank leader) {
      const int run = leaders_.index_of(leader);
      Block blocks;
      for (int index = first(run); index < first(run + 1); ++index) blocks += data.of(g_.at(index));
      return blocks;
    });
  }

 private:
  [[nodiscard]] int first(int run) const {
    return run * (g_.size() / runs_) + std::min(run, g_.size() % runs_);
  }

  Group g_;
  int runs_ = 1;
  int own_ = 0;
  Group run_;
  Group leaders_;
};

/// The ranks whose indices differ from this one's only in the digit of that weight.
Group team(const Group& g, int weight, int radix) {
  return g.range(g.index() - g.index() / weight % radix * weight, radix, weight);
}

/// For each rank, the blocks of the `count` aligned neighbours that it is among.
Blocks neighbours_blocks(const Group& g, const Blocks& data, int count) {
  return Blocks([=](Rank rank) { return data.of(g.range(g.index_of(rank) / count * count, count)); });
}

void exchange_vectors(Schedule& s, const Group& g, const Block& data, int radix) {
  const Fold fold(g, radix);
  linear_reduce(s, fold.run(), data, fold.leader());
  for (int weight = 1; fold.leads() && weight < fold.leaders().size(); weight *= radix)
    one_shot_allreduce(s, team(fold.leaders(), weight, radix), data);
  linear_broadcast(s, fold.run(), data, fold.leader());
}

void exchange_blocks(Schedule& s, const Group& g, const Blocks& data, int radix) {
  for (int weight = 1; weight < g.size(); weight *= radix)
    direct_allgather(s, team(g, weight, radix), neighbours_blocks(g, data, weight));
}

/// Each team divides `data`, leaves the parts to the later rounds, and then calls `collect` to join them.
void divide_and_collect(Schedule& s, const Group& g, const Block& data, int weight, int radix, auto collect) {
  if (weight == g.size()) return;
  const Group mates = team(g, weight, radix);
  const Blocks parts = cut(data, mates);
  direct_reduce_scatter(s, mates, parts);
  divide_and_collect(s, g, parts.of(g.self()), weight * radix, radix, collect);
  collect(mates, parts, weight);
}

void folded_reduce_scatter(Schedule& s, const Group& ranks, const Blocks& data, int radix, auto rounds) {
  const Fold fold(ranks, radix);
  linear_reduce(s, fold.run(), data.of(ranks), fold.leader());
  if (fold.leads()) rounds(fold.leaders(), fold.of_runs(data));
  linear_scatter(s, fold.run(), data, fold.leader());
}

}  // namespace

/// Partners swap whole vectors and both sum them, the lower rank's first. lg steps of n bytes.
void recursive_doubling_allreduce(Schedule& s, const Group& g, const Block& data) {
  exchange_vectors(s, g, data, 2);
}

/// The same in teams of k. log_k p rounds of k-1 messages of n bytes.
void recursive_exchange_allreduce(Schedule& s, const Group& g, const Block& data) {
  exchange_vectors(s, g, data, radix_for(g.size(), s.parameters()));
}

/// The vector halves as the distance doubles; then the rounds are undone (Rabenseifner). 2 lg steps,
/// 2n(p-1)/p bytes.
void rabenseifner_allreduce(Schedule& s, const Group& g, const Block& data) {
  const int radix = radix_for(g.size(), s.parameters(), 2);
  const Fold fold(g, radix);
  linear_reduce(s, fold.run(), data, fold.leader());
  const auto share = [&](const Group& mates, const Blocks& parts, int) { direct_allgather(s, mates, parts); };
  if (fold.leads()) divide_and_collect(s, fold.leaders(), data, 1, radix, share);
  linear_broadcast(s, fold.run(), data, fold.leader());
}

/// The same, but the parts travel only towards the root. 2 lg steps, 2n(p-1)/p bytes.
void rabenseifner_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  const Fold fold(g, 2, root);
  linear_reduce(s, fold.run(), data, fold.leader());
  const int target = fold.leaders().index_of(root);
  const auto gather = [&](const Group& mates, const Blocks& parts, int bit) {
    if ((fold.leaders().index() ^ target) < 2 * bit) linear_gather(s, mates, parts, mates.at(target / bit));
  };
  if (fold.leads()) divide_and_collect(s, fold.leaders(), data, 1, 2, gather);
}

/// Partners swap all that they hold. lg steps, n(p-1)/p bytes. So that `scatter_allgather` serves any p, it
/// is Bruck's algorithm, at the same cost, where p is no power of two.
void recursive_doubling_allgather(Schedule& s, const Group& g, const Blocks& data) {
  if (!std::has_single_bit(unsigned(g.size()))) return bruck_rounds(s, g, data, 2);
  exchange_blocks(s, g, data, 2);
}

/// The same in teams of k, and folded. log_k p rounds of k-1 messages, n(p-1)/p bytes.
void recursive_exchange_allgather(Schedule& s, const Group& g, const Blocks& data) {
  const int radix = radix_for(g.size(), s.parameters());
  const Fold fold(g, radix);
  direct_allgather(s, fold.run(), data);
  if (fold.leads()) exchange_blocks(s, fold.leaders(), fold.of_runs(data), radix);
  const Group rest = g.range(g.index_of(fold.run().at(-1)) + 1, g.size() - fold.run().size());
  linear_broadcast(s, fold.run(), data.of(rest), fold.leader());
}

/// The farthest partner comes first, and gets the blocks of its half (Thakur, Rabenseifner and Gropp).
/// lg steps, n(p-1)/p bytes.
void recursive_halving_reduce_scatter(Schedule& s, const Group& ranks, const Blocks& blocks) {
  folded_reduce_scatter(s, ranks, blocks, 2, [&](const Group& g, const Blocks& data) {
    for (int bit = g.size() / 2; bit > 0; bit /= 2)
      direct_reduce_scatter(s, team(g, bit, 2), neighbours_blocks(g, data, bit));
  });
}

/// The nearest partner comes first, which keeps the ranks' order, and gets all blocks but those of the
/// sender's side (Thakur, Rabenseifner and Gropp). lg steps, n(lg - (p-1)/p) bytes.
void recursive_doubling_reduce_scatter(Schedule& s, const Group& ranks, const Blocks& blocks) {
  folded_reduce_scatter(s, ranks, blocks, 2, [&](const Group& g, const Blocks& data) {
    for (int bit = 1; bit < g.size(); bit *= 2) {
      const Block beyond = data.of(g.range((g.index() | (2 * bit - 1)) + 1, g.size() - 2 * bit));
      const Blocks side = neighbours_blocks(g, data, bit);
      direct_reduce_scatter(s, team(g, bit, 2), Blocks([&](Rank rank) { return side.of(rank) + beyond; }));
    }
  });
}

/// The nearest team comes first, and each member keeps the blocks whose indices end in the same digits as its
/// own: in order, and with no byte to spare (Traeff). (k-1) log_k p steps, n(p-1)/p bytes.
void butterfly_reduce_scatter(Schedule& s, const Group& ranks, const Blocks& blocks) {
  const int radix = radix_for(ranks.size(), s.parameters(), 2);
  folded_reduce_scatter(s, ranks, blocks, radix, [&](const Group& g, const Blocks& data) {
    for (int weight = 1; weight < g.size(); weight *= radix) {
      const int apart = weight * radix;
      const Blocks kept(
          [&](Rank rank) { return data.of(g.range(g.index_of(rank) % apart, g.size() / apart, apart)); });
      direct_reduce_scatter(s, team(g, weight, radix), kept);
    }
  });
}

/// Partners swap signals. lg steps.
void recursive_doubling_barrier(Schedule& s, const Group& g) {
  const Fold fold(g, 2);
  if (!fold.leads()) {
    s.signal(fold.leader());
    s.await(fold.leader());
    return;
  }
  for (const Rank follower : fold.run().others()) s.await(follower);
  for (int bit = 1; bit < fold.leaders().size(); bit *= 2) {
    s.fence();
    dissemination_barrier(s, team(fold.leaders(), bit, 2));
  }
  s.fence();
  for (const Rank follower : fold.run().others()) s.signal(follower);
}

}  // namespace tutti::core

// The costs of the phases that algorithms are made of. A row of the catalogue adds them up with `cost`.
#pragma once

#include <bit>

#include "algorithms/algorithms.hpp"
#include "algorithms/lanes.hpp"
#include "algorithms/registry.hpp"

namespace tutti::core::costs {

inline double floor_lg(int number) { return static_cast<int>(std::bit_width(unsigned(number))) - 1; }

struct Terms {
  Terms(const Layout& ranks, const Parameters& chosen)
      : layout(ranks), parameters(chosen), p(ranks.ranks()), f((p - 1.0) / p), lg(floor_lg(p - 1) + 1) {}

  const Layout& layout;
  const Parameters& parameters;
  int p;
  double f;   ///< (p-1)/p
  double lg;  ///< ceil(log2 p)
};

/// One after the other.
inline Cost operator+(const Cost& a, const Cost& b) {
  return {a.steps + b.steps, a.bytes + b.bytes, std::max(a.links, b.links), a.exact && b.exact};
}

template <auto... phases>
Cost cost(const Layout& layout, const Parameters& parameters) {
  const Terms terms(layout, parameters);
  return (phases(terms) + ...);
}

/// The same messages, with no data.
template <auto phase>
Cost signals(const Terms& t) {
  Cost cost = phase(t);
  cost.bytes = 0;
  return cost;
}

inline Cost bound(double steps, double bytes) { return {steps, bytes, 1, false}; }

/// How many numbers below p have exactly one non-zero digit.
inline double single_digits(int p, int radix) {
  int count = 0;
  for (int weight = 1; weight < p; weight *= radix) count += std::min(radix - 1, (p - 1) / weight);
  return count;
}

/// How the butterflies fold p ranks onto a power of the radix.
struct Folding {
  Folding(int p, int radix) {
    for (; leaders * radix <= p; leaders *= radix) steps += radix - 1;
    const int most_followers = (p - 1) / leaders;
    followers = most_followers;
    f = (leaders - 1.0) / leaders;
    skew = (followers + 1) * leaders / p;
  }

  /// Leaders of shorter runs start early, and up to `early` bytes of theirs get ahead at busy receivers.
  [[nodiscard]] Cost cost(double all_steps, double bytes, double early = 0) const {
    return followers == 0 ? Cost{all_steps, bytes} : bound(all_steps, bytes + early);
  }

  int leaders = 1;
  double steps = 0;  ///< Of one pass through the rounds.
  double followers;  ///< In the longest run.
  double f;          ///< (leaders-1)/leaders
  double skew;       ///< The longest run over the mean.
};

inline Cost exchange_with(int p, int radix) {
  const Folding fold(p, radix);
  return fold.cost(fold.steps + 2 * fold.followers, fold.steps + 2 * fold.followers);
}

inline Cost halving_with(int p, int radix) {
  const Folding fold(p, radix);
  return fold.cost(fold.steps + 2 * fold.followers, fold.f * fold.skew + fold.followers * (1 + 1.0 / p),
                   fold.f / 2);
}

/// The most lanes that a rank of `domain` carries.
inline int most_carried(const Lanes& lanes, const Group& domain) {
  return (lanes.count() + domain.size() - 1) / domain.size();
}

/// `cost` on `part` of the vector, for as many lanes as one rank may carry.
inline Cost on_lanes(const Lanes& lanes, const Cost& cost, double part) {
  const int carried = most_carried(lanes, *std::ranges::min_element(lanes.domains(), {}, &Group::size));
  return {cost.steps * cost.links * carried, cost.bytes * cost.links * carried * part, 1,
          cost.exact && cost.links == 1 && lanes.even()};
}

/// Unequal domains fall out of step, and messages of different phases meet at receivers. The factor is not
/// derived: it covers the worst that was counted up to 64 ranks, 1.47.
inline Cost with_queueing(const Lanes& lanes, const Cost& cost) {
  return lanes.even() ? cost : bound(1.5 * cost.steps, 1.5 * cost.bytes);
}

/// The slowest of the domains.
Cost slowest(const Lanes& lanes, auto cost_in) {
  Cost most{.exact = lanes.even()};
  for (const Group& domain : lanes.domains()) {
    const Cost cost = cost_in(domain);
    most = {std::max(most.steps, cost.steps), std::max(most.bytes, cost.bytes), 1, most.exact && cost.exact};
  }
  return most;
}

/// A reduce-scatter or an allgather within a host, where no rank has more than `block` of the vector.
inline Cost local_phase(const Layout& layout, const Group& g, double block) {
  const Lanes lanes = Lanes::within_host(g, layout);
  if (!lanes.divides()) return {g.size() - 1.0, (g.size() - 1) * block};
  const auto others = static_cast<double>(lanes.domains().size() - 1);
  const Cost inner = slowest(lanes, [&](const Group& domain) {
    return local_phase(layout, domain, block * most_carried(lanes, domain) * (others + 1));
  });
  return with_queueing(lanes, inner + on_lanes(lanes, {others, others}, block));
}

/// The tree within a host, on whole vectors.
inline Cost local_walk(const Layout& layout, const Group& g) {
  const Lanes lanes = Lanes::within_host(g, layout);
  if (!lanes.divides()) return {g.size() - 1.0, g.size() - 1.0};
  const auto others = static_cast<double>(lanes.domains().size() - 1);
  return bound(others, others) +
         slowest(lanes, [&](const Group& domain) { return local_walk(layout, domain); });
}

/// A ring or a direct phase within each host, if each lane has `part` of the vector.
inline Cost flat_phase(const Lanes& lanes, double part) {
  return slowest(lanes, [&](const Group& host) {
    return Cost{host.size() - 1.0, (host.size() - 1) * (most_carried(lanes, host) * part)};
  });
}

using OrderNode = SumOrder::Node;

/// Messages of whole vectors, on the way up a tree.
inline double steps_up(const OrderNode& node, int depth) {
  if (node.children.empty()) return 0;
  const std::vector<const OrderNode*> parts = node.parts(depth);
  double deepest = 0;
  for (const OrderNode* part : parts) deepest = std::max(deepest, steps_up(*part, depth));
  return deepest + static_cast<double>(parts.size() - 1);
}

inline int hosts_beneath(const OrderNode& node) {
  int hosts = node.crosses_hosts() ? 0 : 1;
  for (const OrderNode& child : node.children) hosts += node.crosses_hosts() ? hosts_beneath(child) : 0;
  return hosts;
}

/// A host of a small part serves several of a large one.
inline double steps_doubling(const OrderNode& node, int depth) {
  if (!node.crosses_hosts()) return 2 * steps_up(node, depth);
  const std::vector<const OrderNode*> parts = node.parts(depth);
  std::vector<int> hosts(parts.size());
  std::ranges::transform(parts, hosts.begin(), [](const OrderNode* part) { return hosts_beneath(*part); });
  const int fewest = std::ranges::min(hosts);
  int readers = -1;
  for (const int count : hosts) readers += (count + fewest - 1) / fewest;
  double deepest = 0;
  for (const OrderNode* part : parts) deepest = std::max(deepest, steps_doubling(*part, depth));
  return deepest + readers;
}

/// A reduce-scatter beneath `node`, where no rank has more than `block` of the vector.
inline Cost scattering(const OrderNode& node, int depth, double block) {
  if (node.children.empty()) return {};
  const std::vector<const OrderNode*> parts = node.parts(depth);
  const int lanes = std::ranges::max(parts, {}, &OrderNode::size)->size;
  const auto others = static_cast<double>(parts.size() - 1);
  Cost most;
  for (const OrderNode* part : parts) {
    const int carried = (lanes + part->size - 1) / part->size;
    // Each rank's block travels on one lane only.
    const double served = std::min(carried * (others + 1), 1.0 * node.size) * block;
    const Cost own = scattering(*part, depth, std::min(served, 1.0)) +
                     Cost{carried * others, carried * others * block, 1, part->size == lanes};
    most = {std::max(most.steps, own.steps), std::max(most.bytes, own.bytes), 1, most.exact && own.exact};
  }
  return most;
}

/// Rounds overlap, so even equal parts give only a bound. Unequal ones queue, as in `with_queueing`, and
/// wait for the ranks that carry several lanes.
inline Cost scattering_all(const Terms& t, int depth) {
  const Cost cost = scattering(SumOrder(t.layout).root(), depth, 1.0 / t.p);
  const double queueing = cost.exact ? 1 : 2.5;
  return bound(queueing * cost.steps, queueing * cost.bytes);
}

/// p-1 messages of one block.
inline Cost each_block(const Terms& t) { return {t.p - 1.0, t.f}; }
/// p-1 messages of the whole vector.
inline Cost each_vector(const Terms& t) { return {t.p - 1.0, t.p - 1.0}; }
/// lg messages that hold p-1 blocks together.
inline Cost lg_blocks(const Terms& t) { return {t.lg, t.f}; }
/// lg messages of the whole vector.
inline Cost lg_vectors(const Terms& t) { return {t.lg, t.lg}; }

inline Cost ring_pair(const Terms& t) { return {t.p - 1.0, t.f / 2, 2}; }
inline Cost quad_ring(const Terms& t) { return {t.p - 1.0, t.f / 4, 4}; }

inline Cost meet_in_middle(const Terms& t) {
  const int hops = t.p / 2;
  return {1.0 * hops, 1.0 * hops / t.p, 2};
}

inline Cost neighbor(const Terms& t) { return {t.p / 2.0, t.f}; }
inline Cost token_ring(const Terms& t) { return {t.p > 1 ? 1.0 * t.p : 0, 0}; }

inline Cost doubling(const Terms& t) { return exchange_with(t.p, 2); }
inline Cost exchange(const Terms& t) { return exchange_with(t.p, radix_for(t.p, t.parameters)); }

inline Cost exchange_allgather(const Terms& t) { return halving_with(t.p, radix_for(t.p, t.parameters)); }

inline Cost rabenseifner(const Terms& t) {
  const Folding fold(t.p, radix_for(t.p, t.parameters, 2));
  return fold.cost(2 * (fold.steps + fold.followers), 2 * (fold.f + fold.followers), fold.f);
}

inline Cost rabenseifner_to_root(const Terms& t) {
  const Folding fold(t.p, 2);
  return fold.cost(2 * fold.steps + fold.followers, 2 * fold.f + fold.followers, fold.f / 2);
}

inline Cost halving(const Terms& t) { return halving_with(t.p, 2); }
inline Cost butterfly(const Terms& t) { return halving_with(t.p, radix_for(t.p, t.parameters, 2)); }

inline Cost doubling_reduce_scatter(const Terms& t) {
  const Folding fold(t.p, 2);
  const double rounds = fold.steps - (fold.leaders - 1.0) / t.p;
  return fold.cost(fold.steps + 2 * fold.followers, rounds + fold.followers * (1 + 1.0 / t.p), rounds);
}

inline Cost bruck(const Terms& t) { return {single_digits(t.p, radix_for(t.p, t.parameters, 2)), t.f}; }

inline Cost bruck_forwarding(const Terms& t) {
  const int radix = radix_for(t.p, t.parameters, 2);
  int hops = 0;
  for (int distance = 1; distance < t.p; ++distance) {
    for (int digits = distance; digits > 0; digits /= radix) hops += digits % radix != 0 ? 1 : 0;
  }
  return {single_digits(t.p, radix), 1.0 * hops / t.p};
}

/// Between all ranks and each leader. A rank may meet busy receivers at all other leaders first.
inline Cost each_leader(const Terms& t) {
  const int leaders = leaders_among(t.p);
  const int steps = t.p - 1 + leaders - 1;
  return bound(steps, 1.0 * steps / leaders);
}

inline Cost chains(const Terms& t) {
  const int count = chains_for(t.p, t.parameters);
  const int steps = (t.p - 1) / count + count - 1;
  return {1.0 * steps, 1.0 * steps};
}

inline Cost binary(const Terms& t) { return bound(2 * floor_lg(t.p), 2 * floor_lg(t.p)); }
inline Cost in_order(const Terms& t) { return bound(2 * t.lg, 2 * t.lg); }
inline Cost split_binary(const Terms& t) { return bound(2 * floor_lg(t.p) + 1, floor_lg(t.p) + 0.5); }

inline Cost knomial(const Terms& t) {
  const double steps = single_digits(t.p, radix_for(t.p, t.parameters));
  return {steps, steps};
}

inline Cost double_tree(const Terms& t) { return bound(2 * t.lg + 1, t.lg + 0.5); }

inline Cost multi_broadcast(const Terms& t) {
  return std::has_single_bit(unsigned(t.p)) ? each_block(t) : bound(t.p - 1 + 2 * t.lg, t.f + 2 * t.lg / t.p);
}

inline Cost scatter_allgather(const Terms& t) {
  // In a lopsided tree, the allgather's messages get ahead of the scatter's.
  return std::has_single_bit(unsigned(t.p)) ? Cost{2 * t.lg, 2 * t.f} : bound(3 * t.lg, 3.5 * t.f);
}

inline Cost called_in_turn(const Terms& t) { return {t.p > 1 ? 2.0 * t.p - 1 : 0, t.f}; }

inline Cost light_barriers(const Terms& t) { return {std::max(t.p - 2.0, 0.0), 0}; }
inline Cost full_barriers(const Terms& t) { return {std::max(t.p - 2, 0) * t.lg, 0}; }

inline Cost nested_tree(const Terms& t) {
  const double steps = steps_up(SumOrder(t.layout).root(), depth_for(t.parameters));
  return bound(steps, steps);
}

inline Cost nested_doubling(const Terms& t) {
  const bool in_step = t.layout.hosts() == t.p && std::has_single_bit(unsigned(t.p));
  const double steps =
      steps_doubling(SumOrder(t.layout).root(), depth_for(t.parameters)) * (in_step ? 1 : 1.5);
  return bound(steps, steps);
}

inline Cost nested_halving(const Terms& t) { return scattering_all(t, depth_for(t.parameters)); }
inline Cost nested_levels(const Terms& t) { return scattering_all(t, max_ranks); }

/// A reduce-scatter among only some of the ranks, and then their parts' way to the root.
template <auto reduce_scatter>
Cost to_root(const Terms& t) {
  const Cost among_all = reduce_scatter(t);
  const Lanes hosts(Group::all(t.p, 0), t.layout, Level::host);
  int owners = t.p;
  for (const Group& host : hosts.domains())
    owners = std::min(owners, t.layout.hosts() > 2 ? t.p - host.size() : host.size());
  return bound(among_all.steps + t.p - 1, among_all.bytes * t.p / owners + 1);
}

inline Cost two_d(const Terms& t) {
  const Lanes lanes(Group::all(t.p, 0), t.layout, Level::host);
  const double part = 1.0 / lanes.count();
  const Cost ring = flat_phase(lanes, part);
  const Cost between = cost<each_block, each_block>(Layout::even(t.layout.hosts(), 1), {});
  return with_queueing(lanes, ring + on_lanes(lanes, between, part) + ring);
}

inline Cost topo_of(Pattern pattern, const Terms& t) {
  const Lanes lanes(Group::all(t.p, 0), t.layout, Level::host);
  const int hosts = t.layout.hosts();
  const double part = has_blocks(pattern) ? 1.0 * hosts / t.p : 1.0 / lanes.count();
  const Cost between =
      hosts == 1 ? Cost{} : scale_out_of(pattern, t.parameters)->cost(Layout::even(hosts, 1), t.parameters);
  const Cost local = slowest(lanes, [&](const Group& host) {
    return local_phase(t.layout, host, most_carried(lanes, host) * part);
  });
  const Cost direct = flat_phase(lanes, part);
  const Cost walk = slowest(lanes, [&](const Group& host) { return local_walk(t.layout, host); });
  Cost all;
  switch (pattern) {
    case Pattern::allreduce:
      all = local + on_lanes(lanes, between, part) + local;
      break;
    case Pattern::reduce:
      all = local + on_lanes(lanes, between, part) + direct;
      break;
    case Pattern::broadcast:
      all = hosts == 1 ? walk : walk + on_lanes(lanes, between, part) + local;
      break;
    case Pattern::alltoall:
      all = direct + on_lanes(lanes, between, part * lanes.count());
      break;
    case Pattern::barrier:
      all = {2 * walk.steps + between.steps, 0, 1, false};
      break;
    default:
      all = local + on_lanes(lanes, between, part);
  }
  // A step starts as soon as its own data is ready, so phases overlap.
  all.exact = all.exact && (lanes.count() == 1 ||
                            (hosts == 1 && !Lanes::within_host(lanes.own_domain(), t.layout).divides()));
  return with_queueing(lanes, all);
}

template <Pattern pattern>
Cost topo(const Terms& t) {
  return topo_of(pattern, t);
}

}  // namespace tutti::core::costs

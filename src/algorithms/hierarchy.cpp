// A phase within each host, around a scale-out algorithm on each lane between hosts (oneCCL's `topo`).
//
// With q ranks on each of h hosts, a phase within a host takes q-1 steps, and each lane runs the scale-out
// algorithm among h ranks on n/q bytes.
#include "algorithms/algorithms.hpp"
#include "algorithms/lanes.hpp"
#include "algorithms/node.hpp"
#include "algorithms/registry.hpp"

namespace tutti::core {
namespace {

template <class... Arguments>
void scale_out(Schedule& s, const Group& lane, Arguments... arguments) {
  using Function = void (*)(Schedule&, const Group&,
                            std::conditional_t<std::is_scalar_v<Arguments>, Arguments, const Arguments&>...);
  // One host has nothing to scale out, and the named algorithm need not serve a lone rank.
  const Parameters parameters = lane.size() > 1 ? s.parameters() : Parameters();
  std::get<Function>(scale_out_of(s.role().pattern, parameters)->body)(s, lane, arguments...);
}

/// Direct within each innermost domain, then along the lanes between domains, from the inside out.
void local_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  const Lanes lanes = Lanes::within_host(g, s.layout());
  if (!lanes.divides()) return direct_reduce_scatter(s, g, data);
  local_reduce_scatter(s, lanes.own_domain(), lanes.served(data));
  for (const int lane : lanes.carried_by(g.self()))
    direct_reduce_scatter(s, lanes.lane(lane), lanes.on(lane, data));
}

void local_allgather(Schedule& s, const Group& g, const Blocks& data) {
  const Lanes lanes = Lanes::within_host(g, s.layout());
  if (!lanes.divides()) return direct_allgather(s, g, data);
  for (const int lane : lanes.carried_by(g.self()))
    direct_allgather(s, lanes.lane(lane), lanes.on(lane, data));
  local_allgather(s, lanes.own_domain(), lanes.served(data));
}

/// A tree that enters each domain of a host once.
Node local_tree(const Schedule& s, const Group& g, Rank root) {
  const Lanes lanes = Lanes::within_host(g, s.layout());
  if (!lanes.divides()) return chain_tree(g, root, std::max(1, g.size() - 1));
  const Group& roots_domain = lanes.domain_of(root);
  Node node = local_tree(s, lanes.own_domain(), roots_domain.has_self() ? root : lanes.own_domain().at(0));
  if (node.parent < 0 && g.self() != root) node.parent = root;
  for (const Group& domain : lanes.domains()) {
    if (g.self() == root && !domain.has_self()) node.children.insert(node.children.begin(), domain.at(0));
  }
  return node;
}

}  // namespace

/// Rings within each host, around a direct reduce-scatter and allgather on each lane (oneCCL).
void two_d_allreduce(Schedule& s, const Group& g, const Block& data) {
  const Lanes lanes(g, s.layout(), Level::host);
  ring_reduce_scatter(s, lanes.own_domain(), lanes.parts(data));
  for (const int lane : lanes.carried_by(g.self()))
    allreduce_of<direct_reduce_scatter, direct_allgather>(s, lanes.lane(lane),
                                                          data.part(lane, lanes.count()));
  ring_allgather(s, lanes.own_domain(), lanes.parts(data));
}

/// Reduce-scatter in each host, allreduce on each lane, allgather in each host.
void topo_allreduce(Schedule& s, const Group& g, const Block& data) {
  const Lanes lanes(g, s.layout(), Level::host);
  local_reduce_scatter(s, lanes.own_domain(), lanes.parts(data));
  for (const int lane : lanes.carried_by(g.self()))
    scale_out(s, lanes.lane(lane), data.part(lane, lanes.count()));
  local_allgather(s, lanes.own_domain(), lanes.parts(data));
}

/// Reduce-scatter in each host, reduce on each lane, gather in the root's host.
void topo_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  const Lanes lanes(g, s.layout(), Level::host);
  const Group& roots_host = lanes.domain_of(root);
  local_reduce_scatter(s, lanes.own_domain(), lanes.parts(data));
  for (const int lane : lanes.carried_by(g.self()))
    scale_out(s, lanes.lane(lane), data.part(lane, lanes.count()), lanes.carrier(roots_host, lane));
  if (roots_host.has_self()) linear_gather(s, roots_host, lanes.parts(data), root);
}

/// Broadcast in the root's host, broadcast of one part on each lane, allgather in the other hosts.
void topo_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  const Lanes lanes(g, s.layout(), Level::host);
  const Group& roots_host = lanes.domain_of(root);
  if (roots_host.has_self()) broadcast_down(s, roots_host, data, local_tree(s, roots_host, root));
  if (roots_host.size() == g.size()) return;
  for (const int lane : lanes.carried_by(g.self()))
    scale_out(s, lanes.lane(lane), data.part(lane, lanes.count()), lanes.carrier(roots_host, lane));
  if (!roots_host.has_self()) local_allgather(s, lanes.own_domain(), lanes.parts(data));
}

/// Allgather on each lane, then in each host: a block enters a host once.
void topo_allgather(Schedule& s, const Group& g, const Blocks& data) {
  const Lanes lanes(g, s.layout(), Level::host);
  for (const int lane : lanes.carried_by(g.self())) scale_out(s, lanes.lane(lane), lanes.on(lane, data));
  local_allgather(s, lanes.own_domain(), lanes.served(data));
}

/// Reduce-scatter in each host, then on each lane: a block leaves a host once.
void topo_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  const Lanes lanes(g, s.layout(), Level::host);
  local_reduce_scatter(s, lanes.own_domain(), lanes.served(data));
  for (const int lane : lanes.carried_by(g.self())) scale_out(s, lanes.lane(lane), lanes.on(lane, data));
}

/// Each block goes to the carrier of its receiver's lane, which sends all its host's blocks for that receiver
/// in one message: q times fewer between hosts. Each lane moves n(h-1)/h bytes a rank. The exchange within a
/// host ignores the inner levels, since no block is shared and a detour would only copy it again.
void topo_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  const Lanes lanes(g, s.layout(), Level::host);
  const Group& host = lanes.own_domain();
  const Group served = lanes.served_by(g.self());
  std::vector<Block> by_sender(host.size());
  std::vector<Block> by_receiver(served.size());
  for (Block& from_sender : by_sender) {
    for (int i = 0; i < served.size(); ++i) {
      const Block held = s.temporary(out.of(served.at(i)));
      from_sender += held;
      by_receiver[i] += held;
    }
  }
  linear_alltoall(s, host, lanes.served(out),
                  Blocks([&](Rank rank) { return by_sender[host.index_of(rank)]; }));
  const Blocks leaving([&](Rank rank) { return by_receiver[served.index_of(rank)]; });
  for (const int lane : lanes.carried_by(g.self())) {
    const Blocks arriving(
        [&](Rank rank) { return lane == lanes.lane_of(g.self()) ? in.of(lanes.domain_of(rank)) : Block(); });
    scale_out(s, lanes.lane(lane), lanes.on(lane, leaving), arriving);
  }
}

/// Ranks report to the first of their host; those hold a barrier, and release them. With no data to divide,
/// one lane is enough.
void topo_barrier(Schedule& s, const Group& g) {
  const Lanes lanes(g, s.layout(), Level::host);
  const Node node = local_tree(s, lanes.own_domain(), lanes.own_domain().at(0));
  signal_up(s, node);
  if (node.parent < 0) scale_out(s, lanes.lane(0));
  signal_down(s, node);
}

}  // namespace tutti::core

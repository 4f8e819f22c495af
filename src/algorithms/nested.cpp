// Reductions that all add in the schedule's SumOrder, so a tuner can change between them and keep the bits.
// They differ in how much of that tree one round covers, and in which rank adds what.
//
// h is the number of hosts. Costs are given for one rank on each, and for a power of two.
#include <bit>

#include "algorithms/algorithms.hpp"
#include "algorithms/lanes.hpp"

namespace tutti::core {
namespace {

using Subtree = SumOrder::Node;
using Subtrees = std::vector<const Subtree*>;

enum class Sending : std::uint8_t { at_once, in_turn };

Group ranks_of(const Schedule& s, const Subtree& node) {
  const auto first = s.sum_order().ranks().begin() + node.first;
  return {{first, first + node.size}, s.role().rank};
}

/// One round: the subtrees that it joins into a node, and their ranks.
struct Round {
  Round(const Schedule& s, const Subtree& joined, int depth) : parts(joined.parts(depth)) {
    for (const Subtree* part : parts) {
      if (ranks.emplace_back(ranks_of(s, *part)).has_self()) own = ranks.size() - 1;
    }
  }

  Subtrees parts;
  std::vector<Group> ranks;  ///< By part.
  std::size_t own = 0;
};

/// The sum of `node`. `sums` are those of `parts`, which lie in the order of their ranks.
Block add_up(Schedule& s, const Subtree& node, const Subtrees& parts, std::span<const Block> sums) {
  const auto part = std::ranges::lower_bound(parts, node.first, {}, &Subtree::first);
  if (*part == &node) return sums[part - parts.begin()];
  std::vector<Block> inputs;
  inputs.reserve(node.children.size());
  for (const Subtree& child : node.children) inputs.push_back(add_up(s, child, parts, sums));
  Block sum = s.temporary(inputs.front());
  s.reduce(sum, std::move(inputs));
  return sum;
}

/// Each of `holders` has the sum of one part.
void sum_from(Schedule& s, const Subtree& node, const Subtrees& parts, const Group& holders,
              const Block& block) {
  std::vector<Block> sums;
  for (const Rank rank : holders) sums.push_back(rank == holders.self() ? block : s.receive_new(rank, block));
  s.copy(block, add_up(s, node, parts, sums));
}

/// One holder of each part's sum, and the block that each of them is to sum over all parts.
struct Exchange {
  Group holders;
  Blocks data;
};

/// The exchanges run side by side, so that a rank which has several holds up none of them.
void swap_and_sum(Schedule& s, const Subtree& node, const Subtrees& parts,
                  std::span<const Exchange> exchanges, Sending sending) {
  const int count = static_cast<int>(parts.size());
  std::vector<std::vector<Block>> sums;
  for (const auto& [holders, data] : exchanges) sums.emplace_back(count, data.of(holders.self()));
  for (int step = 1; step < count; ++step) {
    if (sending == Sending::in_turn && step > 1) s.fence();
    for (std::size_t i = 0; i < exchanges.size(); ++i) {
      const auto& [holders, data] = exchanges[i];
      if (const Block theirs = data.of(holders.peer(step)); !theirs.empty())
        s.send(holders.peer(step), theirs);
      Block& sum = sums[i][(holders.index() + count - step) % count];
      if (!sum.empty()) sum = s.receive_new(holders.peer(-step), sum);
    }
  }
  for (std::size_t i = 0; i < exchanges.size(); ++i) {
    const Block& own = sums[i][exchanges[i].holders.index()];
    if (!own.empty()) s.copy(own, add_up(s, node, parts, sums[i]));
  }
}

/// Leaves each rank beneath `node` with their sum of its block. Each round runs on lanes across its parts, so
/// a block crosses the edge of a host or a rack once.
void scatter_sums(Schedule& s, const Subtree& node, const Blocks& data, int depth, Sending sending) {
  if (node.children.empty()) return;
  const Round round(s, node, depth);
  const Lanes lanes(round.ranks, s.role().ranks);
  scatter_sums(s, *round.parts[round.own], lanes.served(data), depth, sending);
  std::vector<Exchange> exchanges;
  for (const int lane : lanes.carried_by(s.role().rank))
    exchanges.push_back({lanes.lane(lane), lanes.on(lane, data)});
  swap_and_sum(s, node, round.parts, exchanges, node.crosses_hosts() ? sending : Sending::at_once);
}

/// The same rounds backwards, with `between_hosts` on the lanes that cross the network.
void gather_sums(Schedule& s, const Subtree& node, const Blocks& data, int depth, auto between_hosts) {
  if (node.children.empty()) return;
  const Round round(s, node, depth);
  const Lanes lanes(round.ranks, s.role().ranks);
  for (const int lane : lanes.carried_by(s.role().rank))
    (node.crosses_hosts() ? between_hosts : direct_allgather)(s, lanes.lane(lane), lanes.on(lane, data));
  gather_sums(s, *round.parts[round.own], lanes.served(data), depth, between_hosts);
}

Group leaders_of(const Round& round, Rank root) {
  std::vector<Rank> leaders;
  leaders.reserve(round.ranks.size());
  for (const Group& part : round.ranks) leaders.push_back(part.index_of(root) >= 0 ? root : part.at(0));
  return {std::move(leaders), round.ranks.front().self()};
}

/// A subtree's sum goes to `root` if that is in it, and else to its first rank.
void sum_up(Schedule& s, const Subtree& node, const Block& data, Rank root, int depth) {
  if (node.children.empty()) return;
  const Round round(s, node, depth);
  sum_up(s, *round.parts[round.own], data, root, depth);
  const Group leaders = leaders_of(round, root);
  const Rank top = leaders.index_of(root) >= 0 ? root : leaders.at(0);
  if (leaders.self() == top) {
    sum_from(s, node, round.parts, leaders, data);
  } else if (leaders.has_self()) {
    s.send(top, data);
  }
}

void hand_down(Schedule& s, const Subtree& node, const Block& data, int depth) {
  if (node.children.empty()) return;
  const Round round(s, node, depth);
  const Group leaders = leaders_of(round, -1);
  // The sum cannot come down before this rank's part has gone up. A plan that knows so can run in order.
  if (leaders.index() > 0 && !round.parts[round.own]->children.empty()) s.fence();
  if (leaders.has_self()) linear_broadcast(s, leaders, data, leaders.at(0));
  hand_down(s, *round.parts[round.own], data, depth);
}

/// The first rank of each host beneath `node`.
void add_hosts(const Schedule& s, const Subtree& node, std::vector<Rank>& firsts) {
  if (!node.crosses_hosts()) return firsts.push_back(s.sum_order().ranks()[node.first]);
  for (const Subtree& child : node.children) add_hosts(s, child, firsts);
}

/// Leaves the sum of `node` with the first rank of each of its hosts. Returns this rank's host.
const Subtree& double_up(Schedule& s, const Subtree& node, const Block& data, int depth) {
  if (!node.crosses_hosts()) {
    sum_up(s, node, data, -1, depth);
    return node;
  }
  const Round round(s, node, depth);
  const Subtree& host = double_up(s, *round.parts[round.own], data, depth);
  const Rank self = s.role().rank;
  std::vector<std::vector<Rank>> hosts(round.parts.size());
  for (std::size_t part = 0; part < hosts.size(); ++part) add_hosts(s, *round.parts[part], hosts[part]);
  const std::vector<Rank>& own = hosts[round.own];
  const auto index = static_cast<std::size_t>(std::ranges::find(own, self) - own.begin());
  if (index == own.size()) return host;
  // Parts may differ in size, so each host asks the one with its own index, wrapped round.
  std::vector<Rank> readers;
  for (std::size_t step = 1; step < hosts.size(); ++step) {
    const std::vector<Rank>& others = hosts[(round.own + step) % hosts.size()];
    for (std::size_t i = index; i < others.size(); i += own.size()) readers.push_back(others[i]);
  }
  s.share({std::move(readers), self}, data);
  std::vector<Rank> holders;
  holders.reserve(hosts.size());
  for (const std::vector<Rank>& part : hosts) holders.push_back(part[index % part.size()]);
  sum_from(s, node, round.parts, {std::move(holders), self}, data);
  return host;
}

/// Where all ranks add, they are far from the root's link, which then carries the vector only once each way.
Blocks cut_for_root(const Schedule& s, const Group& g, const Block& data, Rank root) {
  const Layout& layout = s.layout();
  std::vector<Rank> owners(g.begin(), g.end());
  std::erase_if(owners, [&](Rank rank) {
    return (layout.host_of(rank) == layout.host_of(root)) == (layout.hosts() > 2);
  });
  return Blocks([data, among = Group(std::move(owners), g.self())](Rank rank) {
    return among.index_of(rank) < 0 ? Block() : data.part(among.index_of(rank), among.size());
  });
}

void reduce_in_parts(Schedule& s, const Group& g, const Block& data, Rank root, int depth, Sending sending) {
  const Blocks parts = cut_for_root(s, g, data, root);
  scatter_sums(s, s.sum_order().root(), parts, depth, sending);
  for (const Rank owner : g) {
    const Block part = parts.of(owner);
    if (owner == root || part.empty()) continue;
    if (g.self() == owner) s.send(root, part);
    if (g.self() == root) s.receive(owner, part);
  }
}

}  // namespace

int depth_for(const Parameters& parameters) {
  return static_cast<int>(std::bit_width(unsigned(std::max(parameters.radix, 2) - 1)));
}

/// Every rank gets every vector and sums them itself. One wait, n(p-1) bytes.
void nested_one_shot_allreduce(Schedule& s, const Group& g, const Block& data) {
  const Subtree& all = s.sum_order().root();
  s.share(g.others(), data);
  sum_from(s, all, all.leaves(), ranks_of(s, all), data);
}

/// The root sums every rank's vector. p-1 messages, n(p-1) bytes.
void nested_linear_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  const Subtree& all = s.sum_order().root();
  if (g.self() == root) {
    sum_from(s, all, all.leaves(), ranks_of(s, all), data);
  } else {
    s.send(root, data);
  }
}

/// Sums go up the order's own tree. lg steps of n bytes.
void nested_tree_reduce(Schedule& s, const Group& /*g*/, const Block& data, Rank root) {
  sum_up(s, s.sum_order().root(), data, root, depth_for(s.parameters()));
}

void nested_tree_allreduce(Schedule& s, const Group& g, const Block& data) {
  nested_tree_reduce(s, g, data, -1);
  hand_down(s, s.sum_order().root(), data, depth_for(s.parameters()));
}

/// The two sides of each node swap their sums, host by host. lg steps of n bytes, for any h.
void nested_doubling_allreduce(Schedule& s, const Group& /*g*/, const Block& data) {
  const int depth = depth_for(s.parameters());
  hand_down(s, double_up(s, s.sum_order().root(), data, depth), data, depth);
}

/// Each block goes straight to its owner. p-1 messages, n(p-1)/p bytes.
void nested_direct_reduce_scatter(Schedule& s, const Group& /*g*/, const Blocks& data) {
  const Subtree& all = s.sum_order().root();
  swap_and_sum(s, all, all.leaves(), std::array{Exchange{ranks_of(s, all), data}}, Sending::at_once);
}

/// The two sides of each node divide what they hold. lg steps, n(p-1)/p bytes.
void nested_halving_reduce_scatter(Schedule& s, const Group& /*g*/, const Blocks& data) {
  scatter_sums(s, s.sum_order().root(), data, depth_for(s.parameters()), Sending::at_once);
}

/// Then the rounds are undone. 2 lg steps, 2n(p-1)/p bytes.
void nested_halving_allreduce(Schedule& s, const Group& g, const Block& data) {
  nested_halving_reduce_scatter(s, g, cut(data, g));
  gather_sums(s, s.sum_order().root(), cut(data, g), depth_for(s.parameters()), direct_allgather);
}

void nested_halving_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_in_parts(s, g, data, root, depth_for(s.parameters()), Sending::at_once);
}

/// Direct within each host, then within each rack, then between racks, with one message on a link at a time.
/// p-1 steps, n(p-1)/p bytes.
void nested_topo_reduce_scatter(Schedule& s, const Group& /*g*/, const Blocks& data) {
  scatter_sums(s, s.sum_order().root(), data, max_ranks, Sending::in_turn);
}

/// Then rings undo the same levels. 2(p-1) steps, 2n(p-1)/p bytes.
void nested_topo_allreduce(Schedule& s, const Group& g, const Block& data) {
  nested_topo_reduce_scatter(s, g, cut(data, g));
  gather_sums(s, s.sum_order().root(), cut(data, g), max_ranks, ring_allgather);
}

void nested_topo_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_in_parts(s, g, data, root, max_ranks, Sending::in_turn);
}

}  // namespace tutti::core

// Data flows down from a root, or up to it. A reduce costs what the broadcast on the same tree does.
// Deep trees pay only in a pipeline, which the engine makes of any schedule by running it slice by slice.
#include "algorithms/algorithms.hpp"
#include "algorithms/node.hpp"

namespace tutti::core {
namespace {

/// The ranks beneath `top` in the binomial tree, and itself.
Group binomial_subtree(const Group& g, Rank root, Rank top) {
  const int place = (g.index_of(top) - g.index_of(root) + g.size()) % g.size();
  return g.range(g.index_of(top), std::min(place & -place, g.size() - place));
}

void scatter_then(auto allgather, Schedule& s, const Group& ranks, const Block& data, Rank root) {
  const Group g = ranks.starting_at(root);
  // The root works on a copy, so that the parts that come back to it never overwrite the caller's data.
  const Block work = g.self() == root ? s.temporary(data) : data;
  if (g.self() == root) s.copy(work, data);
  binomial_scatter(s, g, cut(work, g), root);
  allgather(s, g, cut(work, g));
}

}  // namespace

/// The root feeds k chains (Open MPI). floor((p-1)/k) + k - 1 steps of n bytes.
void chain_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  broadcast_down(s, g, data, chain_tree(g, root, chains_for(g.size(), s.parameters())));
}

void chain_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, chain_tree(g, root, chains_for(g.size(), s.parameters())));
}

/// One chain (Open MPI). p-1 steps of n bytes.
void pipeline_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  broadcast_down(s, g, data, chain_tree(g, root, 1));
}

void pipeline_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, chain_tree(g, root, 1));
}

/// No rank has more than two children. At most 2 floor(log2 p) steps of n bytes.
void binary_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  broadcast_down(s, g, data, binary_tree(g, root));
}

void binary_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, binary_tree(g, root));
}

/// Each sum is left subtree, own data, right subtree, which keeps the ranks' order for any root (Open MPI).
/// At most 2 lg steps of n bytes.
void in_order_binary_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, in_order_tree(g, root));
}

/// Each of the root's two subtrees gets half the vector, and then swaps with the other (Open MPI). The root
/// serves a rank that has no counterpart. At most 2 floor(log2 p) + 1 steps of n/2 bytes.
void split_binary_broadcast(Schedule& s, const Group& ranks, const Block& data, Rank root) {
  const Group g = ranks.starting_at(root);
  if (g.index() == 0) {
    for (int side = 0; side < std::min(2, g.size() - 1); ++side) s.send(g.at(1 + side), data.part(side, 2));
    if (g.size() % 2 == 0) s.send(g.at(-1), data.part(1, 2));
    return;
  }
  const int side = (g.index() - 1) % 2;
  const Group subtree = g.range(1 + side, (g.size() - side) / 2, 2);
  if (subtree.index() == 0) s.receive(root, data.part(side, 2));
  binary_broadcast(s, subtree, data.part(side, 2), subtree.at(0));
  const Rank counterpart = g.peer(side == 0 ? +1 : -1);
  if (counterpart != root) s.send(counterpart, data.part(side, 2));
  s.receive(counterpart, data.part(1 - side, 2));
}

/// The ranks that have the data double in each step. lg steps of n bytes.
void binomial_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  broadcast_down(s, g, data, knomial_tree(g, root, 2));
}

void binomial_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, knomial_tree(g, root, 2));
}

/// They grow k-fold in each round. At most (k-1) ceil(log_k p) steps of n bytes.
void knomial_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  broadcast_down(s, g, data, knomial_tree(g, root, radix_for(g.size(), s.parameters())));
}

void knomial_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_up(s, g, data, knomial_tree(g, root, radix_for(g.size(), s.parameters())));
}

/// Half the vector goes down each of two complementary trees, so no rank sends more than n bytes (Sanders,
/// Speck and Traeff). About 2 lg steps of n/2 bytes.
void double_tree_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  for (const int which : {0, 1})
    broadcast_down(s, g, data.part(which, 2), complementary_tree(g, root, which));
}

void double_tree_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  for (const int which : {0, 1}) reduce_up(s, g, data.part(which, 2), complementary_tree(g, root, which));
}

/// Each rank passes up the blocks of its whole subtree. lg steps, n(p-1)/p bytes.
void binomial_gather(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  const Node node = knomial_tree(g, root, 2);
  for (const Rank child : node.children) s.receive(child, data.of(binomial_subtree(g, root, child)));
  if (node.parent >= 0) s.send(node.parent, data.of(binomial_subtree(g, root, g.self())));
}

void binomial_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  const Node node = knomial_tree(g, root, 2);
  if (node.parent >= 0) s.receive(node.parent, data.of(binomial_subtree(g, root, g.self())));
  for (const Rank child : node.children) s.send(child, data.of(binomial_subtree(g, root, child)));
}

/// Each rank gets one part, and then all the others (van de Geijn). 2 lg steps, 2n(p-1)/p bytes.
void scatter_allgather_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  scatter_then(recursive_doubling_allgather, s, g, data, root);
}

/// The same with a ring. lg + p - 1 steps, 2n(p-1)/p bytes.
void scatter_ring_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  scatter_then(ring_allgather, s, g, data, root);
}

/// Gather, then broadcast (Open MPI). p - 1 + lg steps, n((p-1)/p + lg) bytes.
void linear_allgather(Schedule& s, const Group& g, const Blocks& data) {
  linear_gather(s, g, data, g.at(0));
  binomial_broadcast(s, g, data.of(g), g.at(0));
}

/// A binomial broadcast from each rank, all at once (oneCCL). Each rank sends p-1 messages of n/p bytes.
void multi_broadcast_allgather(Schedule& s, const Group& g, const Blocks& data) {
  for (const Rank root : g) binomial_broadcast(s, g, data.of(root), root);
}

}  // namespace tutti::core

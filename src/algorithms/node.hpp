// Trees: their shapes, and the walks that serve any shape.
#pragma once

#include <vector>

#include "schedule/schedule.hpp"

namespace tutti::core {

/// One rank's place in a tree.
struct Node {
  Rank parent = -1;            ///< Negative at the root.
  std::vector<Rank> children;  ///< In the order in which to send to them.
};

/// `chains` lines of consecutive ranks hang from the root, the longer ones first.
Node chain_tree(const Group& g, Rank root, int chains);
/// Counted from the root, rank i has the children 2i+1 and 2i+2.
Node binary_tree(const Group& g, Rank root);
/// Counted from the root, a rank's parent is its number with the lowest non-zero digit cleared.
Node knomial_tree(const Group& g, Rank root, int radix);
/// A balanced binary tree in which each rank lies between its two subtrees.
Node in_order_tree(const Group& g, Rank root);
/// Tree 0 or 1 of two binary trees. But for the root, a rank with children in one is a leaf of the other.
Node complementary_tree(const Group& g, Rank root, int which);

void broadcast_down(Schedule& s, const Group& g, const Block& data, const Node& node);
/// A rank sums its own and its children's data at once, in the group's order.
void reduce_up(Schedule& s, const Group& g, const Block& data, const Node& node);
/// The root learns that all have come.
void signal_up(Schedule& s, const Node& node);
/// All learn what the root has learnt.
void signal_down(Schedule& s, const Node& node);

}  // namespace tutti::core

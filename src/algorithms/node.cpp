#include "algorithms/node.hpp"

#include <algorithm>
#include <bit>

namespace tutti::core {
namespace {

/// Builds a node from places that are counted from the root.
class Places {
 public:
  Places(const Group& g, Rank root) : g_(g), origin_(g.index_of(root)) {}

  [[nodiscard]] int own() const { return (g_.index() - origin_ + g_.size()) % g_.size(); }
  void parent(int place) { node.parent = g_.at(origin_ + place); }
  void child(int place) {
    if (place < g_.size()) node.children.push_back(g_.at(origin_ + place));
  }

  Node node;

 private:
  const Group& g_;
  int origin_;
};

/// A binary search tree. `left_of` says how many of a subtree's ranks lie to the left of its top.
Node search_tree(const Group& g, int top, int (*left_of)(int ranks)) {
  Node node;
  int begin = 0;
  int end = g.size();
  for (; top != g.index(); top = begin + left_of(end - begin)) {
    node.parent = g.at(top);
    if (g.index() < top) {
      end = top;
    } else {
      begin = top + 1;
    }
  }
  if (begin < top) node.children.push_back(g.at(begin + left_of(top - begin)));
  if (top + 1 < end) node.children.push_back(g.at(top + 1 + left_of(end - top - 1)));
  return node;
}

}  // namespace

Node chain_tree(const Group& g, Rank root, int chains) {
  Places places(g, root);
  const int own = places.own();
  const int others = g.size() - 1;
  const auto head = [&](int chain) {
    return 1 + chain * (others / chains) + std::min(chain, others % chains);
  };
  for (int chain = 0; chain < chains; ++chain) {
    if (own == 0) places.child(head(chain));
    if (own < head(chain) || own >= head(chain + 1)) continue;
    places.parent(own == head(chain) ? 0 : own - 1);
    if (own + 1 < head(chain + 1)) places.child(own + 1);
  }
  return places.node;
}

Node binary_tree(const Group& g, Rank root) {
  Places places(g, root);
  if (places.own() > 0) places.parent((places.own() - 1) / 2);
  places.child(2 * places.own() + 1);
  places.child(2 * places.own() + 2);
  return places.node;
}

Node knomial_tree(const Group& g, Rank root, int radix) {
  Places places(g, root);
  const int own = places.own();
  int weight = 1;
  while (weight < g.size() && own / weight % radix == 0) weight *= radix;
  if (own > 0) places.parent(own - own / weight % radix * weight);
  for (weight /= radix; weight > 0; weight /= radix) {
    for (int digit = 1; digit < radix; ++digit) places.child(own + digit * weight);
  }
  return places.node;
}

Node in_order_tree(const Group& g, Rank root) {
  return search_tree(g, g.index_of(root), [](int ranks) { return ranks / 2; });
}

Node complementary_tree(const Group& g, Rank root, int which) {
  // Full left subtrees put the leaves at the odd places, and the second tree moves every rank on by one
  // place.
  const Group others = g.range(g.index_of(root) + 1, g.size() - 1);
  std::vector<Rank> order{root};
  for (int i = 0; i < others.size(); ++i) order.push_back(others.at(i - which));
  return search_tree({std::move(order), g.self()}, 0,
                     [](int ranks) { return static_cast<int>(std::bit_floor(unsigned(ranks))) - 1; });
}

void broadcast_down(Schedule& s, const Group& g, const Block& data, const Node& node) {
  if (node.parent >= 0) s.receive(node.parent, data);
  if (!node.children.empty()) s.share({node.children, g.self()}, data);
}

void reduce_up(Schedule& s, const Group& g, const Block& data, const Node& node) {
  std::vector<Rank> family = node.children;
  family.push_back(g.self());
  std::ranges::sort(family, {}, [&](Rank rank) { return g.index_of(rank); });
  std::vector<Block> inputs;
  inputs.reserve(family.size());
  for (const Rank rank : family) inputs.push_back(rank == g.self() ? data : s.receive_new(rank, data));
  s.reduce(data, std::move(inputs));
  if (node.parent >= 0) s.send(node.parent, data);
}

void signal_up(Schedule& s, const Node& node) {
  for (const Rank child : node.children) s.await(child);
  if (!node.children.empty()) s.fence();
  if (node.parent >= 0) s.signal(node.parent);
}

void signal_down(Schedule& s, const Node& node) {
  if (node.parent >= 0) s.await(node.parent);
  if (!node.children.empty()) s.fence();
  for (const Rank child : node.children) s.signal(child);
}

}  // namespace tutti::core

#include "topology/sum_order.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/record.hpp"

namespace tutti::core {
namespace {

using Node = SumOrder::Node;
using Tier = SumOrder::Tier;
/// By tier.
using Place = std::array<int, index_of(Tier::none)>;

Node joined(std::vector<Node> children, Tier tier) {
  if (children.size() == 1) return std::move(children.front());
  const int first = children.front().first;
  const int size = children.back().first + children.back().size - first;
  return {first, size, tier, std::move(children)};
}

/// A balanced binary tree, whose left side is the larger.
Node paired(std::span<Node> nodes, Tier tier) {
  if (nodes.size() == 1) return std::move(nodes.front());
  std::vector<Node> sides;
  sides.push_back(paired(nodes.first((nodes.size() + 1) / 2), tier));
  sides.push_back(paired(nodes.last(nodes.size() / 2), tier));
  return joined(std::move(sides), tier);
}

/// Of the leaves from `first` to `end`, which differ in no earlier tier.
Node subtree(std::span<const Place> places, int first, int end, Tier tier) {
  if (end - first == 1) return {first, 1};
  const std::size_t column = index_of(tier);
  std::vector<Node> children;
  for (int begin = first, next = first + 1; begin < end; ++next) {
    if (next < end && places[next].at(column) == places[begin].at(column)) continue;
    children.push_back(subtree(places, std::exchange(begin, next), next, static_cast<Tier>(column + 1)));
  }
  return tier <= Tier::hosts ? paired(children, tier) : joined(std::move(children), tier);
}

void add_parts(const Node& node, int depth, auto&& opens, std::vector<const Node*>& parts) {
  if (depth == 0 || node.children.empty() || !opens(node)) return parts.push_back(&node);
  for (const Node& child : node.children) add_parts(child, depth - 1, opens, parts);
}

std::uint64_t hash_of_subtree(const Node& node, std::span<const Rank> ranks) {
  std::uint64_t hash = hash_number(node.children.empty() ? ranks[node.first] : -1, 1);
  for (const Node& child : node.children) hash = hash_number(hash_of_subtree(child, ranks), hash);
  return hash;
}

}  // namespace

std::vector<const Node*> Node::parts(int depth) const {
  std::vector<const Node*> found;
  const auto is_of_this_tier = [&](const Node& node) { return node.tier == tier; };
  add_parts(*this, depth, is_of_this_tier, found);
  return found;
}

std::vector<const Node*> Node::leaves() const {
  std::vector<const Node*> found;
  const auto always = [](const Node&) { return true; };
  add_parts(*this, max_ranks, always, found);
  return found;
}

SumOrder::SumOrder(const Layout& layout, const Nesting& nesting) : ranks_(layout.ranks()) {
  std::iota(ranks_.begin(), ranks_.end(), 0);
  if (nesting.kind == Nesting::Kind::flat) {
    std::vector<Node> leaves;
    leaves.reserve(ranks_.size());
    for (const Rank rank : ranks_) leaves.push_back({rank, 1});
    root_ = joined(std::move(leaves), layout.hosts() > 1 ? Tier::hosts : Tier::ranks);
    return;
  }
  const auto place_of = [&](Rank rank) {
    const int host = layout.host_of(rank);
    return Place{nesting.racks.empty() ? 0 : nesting.racks[host],
                 host,
                 layout.domain_of(rank, Level::socket),
                 layout.domain_of(rank, Level::numa),
                 layout.domain_of(rank, Level::cache),
                 rank};
  };
  if (nesting.kind == Nesting::Kind::by_place) std::ranges::sort(ranks_, {}, place_of);
  std::vector<Place> places(ranks_.size());
  std::ranges::transform(ranks_, places.begin(), place_of);
  root_ = subtree(places, 0, layout.ranks(), Tier::racks);
}

std::uint64_t fingerprint_of(const SumOrder& order) { return hash_of_subtree(order.root(), order.ranks()); }

}  // namespace tutti::core

// The order in which the inputs of a sum are added, as a tree over the ranks. It is the same for every
// element, so neither slices nor the root can change a bit.
#pragma once

#include <vector>

#include "topology/layout.hpp"

namespace tutti::core {

/// What an order depends on, besides the layout.
struct Nesting {
  enum class Kind : std::uint8_t {
    by_place,  ///< Ranks that are near each other are added first.
    by_rank,   ///< The same, but only neighbours in rank, so the operator need not commute.
    flat,      ///< All ranks in one reduction, so no partial sum travels.
  };

  Kind kind = Kind::by_place;
  std::vector<int> racks;  ///< By host. Empty: none.

  bool operator==(const Nesting&) const = default;
};

/// Racks are added pairwise, and so are the hosts of a rack. Within a host, each level (sockets, NUMA nodes,
/// caches, ranks) is one reduction from the left. Changing this changes users' results: see `fingerprint_of`.
class SumOrder {
 public:
  /// What a node's children are made of.
  enum class Tier : std::uint8_t { racks, hosts, sockets, numa_nodes, caches, ranks, none };

  struct Node {
    int first;  ///< Its ranks are a run of `ranks()`.
    int size;
    Tier tier = Tier::none;
    std::vector<Node> children;  ///< Added from the left. None, or at least two.

    [[nodiscard]] bool crosses_hosts() const { return tier <= Tier::hosts; }
    /// The subtrees that one round joins into this node: those `depth` levels down, but within its tier.
    [[nodiscard]] std::vector<const Node*> parts(int depth = max_ranks) const;
    [[nodiscard]] std::vector<const Node*> leaves() const;
  };

  explicit SumOrder(const Layout& layout, const Nesting& nesting = {});

  [[nodiscard]] const Node& root() const { return root_; }
  /// As the leaves lie, from the left.
  [[nodiscard]] const std::vector<Rank>& ranks() const { return ranks_; }

 private:
  std::vector<Rank> ranks_;
  Node root_;
};

/// Equal where the orders are.
std::uint64_t fingerprint_of(const SumOrder& order);

}  // namespace tutti::core

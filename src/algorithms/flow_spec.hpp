// All that decides the flows of a call's ranks.
#pragma once

#include "algorithms/registry.hpp"
#include "schedule/grouping.hpp"
#include "schedule/traffic.hpp"
#include "topology/network_topology.hpp"

namespace tutti::core {

struct FlowSpec {
  const Algorithm* algorithm = nullptr;
  Parameters parameters;
  Grouping grouping{0, 1};  ///< A size of zero: all ranks.
  Rank root = 0;            ///< Within each group.
  int reach = 0;            ///< For store-and-forward; zero for none.
  bool in_place = false;
  std::shared_ptr<const RankMap> rank_map;  ///< Null: as the ranks are numbered. Not with groups.
  Nesting nesting;                          ///< For a nested algorithm. Groups have no racks.

  [[nodiscard]] Grouping grouping_of(const Layout& layout) const {
    return grouping.size == 0 ? Grouping{layout.ranks(), 1} : grouping;
  }

  /// `layout` is the communicator's, and so are the ranks that the steps name.
  [[nodiscard]] Flow flow(const Layout& layout, Rank rank) const;
  [[nodiscard]] Traffic traffic(const Layout& layout) const;

  bool operator==(const FlowSpec&) const = default;
};

}  // namespace tutti::core

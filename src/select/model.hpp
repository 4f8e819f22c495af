// The cost model: how long a choice takes on a communicator's topology.
#pragma once

#include <memory>

#include "algorithms/flow_spec.hpp"
#include "select/host_load.hpp"
#include "select/select.hpp"

namespace tutti::core {

class Model {
 public:
  Model(Layout layout, NetworkTopology topology);

  [[nodiscard]] const NetworkTopology& topology() const { return topology_; }
  /// Null where it would be the same as the given one.
  [[nodiscard]] const std::shared_ptr<const RankMap>& rank_map(Arrangement arrangement) const {
    return rank_maps_.at(index_of(arrangement));
  }
  /// The layout that a hierarchy sees.
  [[nodiscard]] const Layout& layout(Arrangement arrangement) const {
    return rank_map(arrangement) ? rank_map(arrangement)->layout : layout_;
  }

  /// Times one algorithm, with its parameters and arrangement, for any slices.
  class Estimator {
   public:
    Estimator(const Model& model, const Problem& problem, const Choice& choice);

    [[nodiscard]] double seconds(const Choice& sliced) const { return on(model_.topology_, sliced); }
    [[nodiscard]] double on(const NetworkTopology& topology, const Choice& choice) const;
    /// It is known only for shared memory.
    [[nodiscard]] double setup_seconds() const { return host_load_ ? host_load_->setup_seconds() : 0; }

   private:
    /// In shares: the most that a rank moves, and what an ordinary one moves off its host and its rack.
    struct LinkLoad {
      double busiest = 0;
      double off_host = 0;
      double off_rack = 0;
    };

    void count_link_load(const FlowSpec& spec);
    [[nodiscard]] double from_link_load(const NetworkTopology& topology, const Choice& sliced) const;

    const Model& model_;
    double shares_;
    double share_bytes_;
    /// For a few roots, with their weights. Only of a small job, since each grows with the square of the
    /// ranks.
    std::vector<std::pair<Traffic, double>> traffics_;
    Cost declared_;
    LinkLoad link_load_;
    std::optional<HostLoad> host_load_;  ///< Only in shared memory.
    double streams_ = 1;
  };

 private:
  Layout layout_;
  NetworkTopology topology_;
  std::array<std::shared_ptr<const RankMap>, arrangement_names.size()> rank_maps_;
};

/// Between sites: for how many round trips the slices in flight must last.
int round_trips_to_cover(const Choice& choice, const NetworkTopology& topology);

}  // namespace tutti::core

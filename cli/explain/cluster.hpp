// A network as a user describes it, for predictions.
#pragma once

#include "schedule/simulator.hpp"

namespace tutti::cli {

struct Cluster {
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  bool alternating = false;  ///< Hosts are dealt to the racks in turn. Otherwise they fill one after another.
  core::LinkCost network = core::usual_network;
  core::LinkCost within_host = core::usual_shared_memory;
  double rack_bandwidth = network.bandwidth;

  [[nodiscard]] int ranks() const { return hosts * ranks_per_host; }
  [[nodiscard]] core::Layout layout() const { return core::Layout::even(ranks(), ranks_per_host); }

  [[nodiscard]] core::NetworkTopology topology() const {
    core::NetworkTopology topology{network, within_host};
    if (racks == 1) return topology;
    for (int host = 0; host < hosts; ++host)
      topology.racks.push_back(alternating ? host % racks : host * racks / hosts);
    topology.uplinks.assign(racks, rack_bandwidth);
    return topology;
  }
};

inline double simulate(const core::Traffic& traffic, const Cluster& cluster, const core::Load& load) {
  return core::simulate(traffic, cluster.layout(), cluster.topology(), load);
}

}  // namespace tutti::cli

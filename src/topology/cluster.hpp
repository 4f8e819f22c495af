// A network as a user describes it, for predictions.
#pragma once

#include "topology/network_topology.hpp"

namespace tutti::core {

struct Cluster {
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  bool alternating = false;  ///< Hosts are dealt to the racks in turn. Otherwise they fill one after another.
  LinkCost network = usual_network;
  LinkCost within_host = usual_shared_memory;
  double rack_bandwidth = network.bandwidth;

  [[nodiscard]] int ranks() const { return hosts * ranks_per_host; }
  [[nodiscard]] Layout layout() const { return Layout::even(ranks(), ranks_per_host); }

  [[nodiscard]] NetworkTopology topology() const {
    NetworkTopology topology{network, within_host};
    if (racks == 1) return topology;
    for (int host = 0; host < hosts; ++host)
      topology.racks.push_back(alternating ? host % racks : host * racks / hosts);
    topology.uplinks.assign(racks, rack_bandwidth);
    return topology;
  }
};

}  // namespace tutti::core

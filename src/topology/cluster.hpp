// A network as a user describes it, for predictions.
#pragma once

#include "topology/wiring.hpp"

namespace tutti::core {

struct Cluster {
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  bool alternating = false;  ///< Hosts are dealt to the racks in turn. Otherwise they fill one after another.
  Medium network = usual_network;
  Medium within_host = usual_shared_memory;
  double rack_bandwidth = network.bandwidth;

  [[nodiscard]] int ranks() const { return hosts * ranks_per_host; }
  [[nodiscard]] Layout layout() const { return Layout::even(ranks(), ranks_per_host); }

  [[nodiscard]] Wiring wiring() const {
    Wiring wiring{network, within_host};
    if (racks == 1) return wiring;
    for (int host = 0; host < hosts; ++host)
      wiring.racks.push_back(alternating ? host % racks : host * racks / hosts);
    wiring.uplinks.assign(racks, rack_bandwidth);
    return wiring;
  }
};

}  // namespace tutti::core

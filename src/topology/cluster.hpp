// A network as a user describes it, for predictions.
#pragma once

#include "topology/layout.hpp"

namespace tutti::core {

/// What it takes to send a message one way, in seconds and bytes.
struct Medium {
  double latency;
  double bandwidth;
  double overhead;  ///< How long each message keeps its sender busy, and its receiver.
};

/// Each host has one full-duplex link, which its ranks share. So has each rack, to the other racks.
/// The defaults are round figures for 100 Gbit/s Ethernet under TCP, and for shared memory.
struct Cluster {
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  bool alternating = false;  ///< Hosts are dealt to the racks in turn. Otherwise they fill one after another.
  Medium network{10e-6, 12.5e9, 1e-6};
  Medium within_host{0.3e-6, 10e9, 0.1e-6};  ///< Its bandwidth is each rank's own.
  double rack_bandwidth = network.bandwidth;

  [[nodiscard]] int ranks() const { return hosts * ranks_per_host; }
  [[nodiscard]] int host_of(Rank rank) const { return rank / ranks_per_host; }
  [[nodiscard]] int rack_of(int host) const { return alternating ? host % racks : host * racks / hosts; }
  [[nodiscard]] Layout layout() const { return Layout::even(ranks(), ranks_per_host); }
};

}  // namespace tutti::core

// What joins a communicator's hosts, as measured or as described.
#pragma once

#include <algorithm>
#include <vector>

#include "topology/layout.hpp"

namespace tutti::core {

/// What it takes to send a message one way, in seconds and bytes.
struct LinkCost {
  double latency;
  double bandwidth;
  double overhead;  ///< How long each message keeps its sender busy, and its receiver.
};

/// Round figures for 100 Gbit/s Ethernet under TCP, and for shared memory.
inline constexpr LinkCost usual_network{10e-6, 12.5e9, 1e-6};
inline constexpr LinkCost usual_shared_memory{0.3e-6, 10e9, 0.1e-6};

/// Each host has one full-duplex link, which its ranks share. A rack is any set of hosts that share one more
/// link to all others, so a host with a slow link is a rack of one.
struct NetworkTopology {
  LinkCost network = usual_network;
  LinkCost within_host = usual_shared_memory;  ///< Its bandwidth is each rank's own.
  std::vector<int> racks;                      ///< By host. Empty: no hosts share a bottleneck.
  std::vector<double> uplinks;                 ///< By rack: the bandwidth of that link.
  /// What each message of a call adds to its time, where ranks take turns on cores.
  double crowding = 0;
  double burst = 0;       ///< The bytes that a shaped link passes at once after a rest.
  bool doubtful = false;  ///< The hosts were too busy for a clear measurement.
  /// If the racks are sites: the longest latency between two of them. Otherwise zero.
  double site_latency = 0;

  [[nodiscard]] int rack_of(int host) const { return racks.empty() ? 0 : racks[host]; }
  [[nodiscard]] double latency_between_racks() const { return std::max(network.latency, site_latency); }
  /// What a host's link carries in the longest round trip.
  [[nodiscard]] std::uint64_t bandwidth_delay() const {
    return static_cast<std::uint64_t>(2 * latency_between_racks() * network.bandwidth);
  }
  [[nodiscard]] NetworkTopology without_racks() const {
    return {network, within_host, {}, {}, crowding, burst, doubtful};
  }
  /// The topology of some of the hosts, in that order.
  [[nodiscard]] NetworkTopology of(std::span<const int> hosts) const;
};

/// How an algorithm sees the ranks. Results are in rank order whatever it is.
struct RankMap {
  /// Ranks of one host sit together, and hosts of one rack. With `by_racks` a hierarchy treats each rack as
  /// it would a host.
  RankMap(const Layout& actual, const NetworkTopology& topology, bool by_racks);

  std::vector<Rank> order;
  Layout layout;
};

}  // namespace tutti::core

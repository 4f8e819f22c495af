// How long a traffic takes: in the textbook's model, and on a described network. Reductions are free in both.
#pragma once

#include "schedule/traffic.hpp"
#include "topology/cluster.hpp"

namespace tutti::core {

struct Counted {
  double steps;   ///< The finishing time if each message takes 1.
  double shares;  ///< The finishing time if each takes its length.
};

/// Each rank sends one and receives one message at a time on each of its `links`. Sends that are ready go in
/// the order written, and a message waits at a busy receiver without holding its sender back.
Counted count(const Traffic& traffic, int links);

/// The size of a call, and how the engine divides it.
struct Load {
  double share_bytes = 0;
  double slice_bytes = 0;  ///< Of each share. Zero: all in one slice.
  int slices_in_flight = 1;
  int most_slices = 64;  ///< To run.
};

/// Seconds until the last rank is done. Of many slices it runs the first and extrapolates.
double simulate(const Traffic& traffic, const Layout& layout, const NetworkTopology& topology,
                const Load& load);
inline double simulate(const Traffic& traffic, const Cluster& cluster, const Load& load) {
  return simulate(traffic, cluster.layout(), cluster.topology(), load);
}

}  // namespace tutti::core

// How long a traffic takes on a described network. Reductions are free.
#pragma once

#include "schedule/traffic.hpp"
#include "topology/network_topology.hpp"

namespace tutti::core {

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

/// What a rank sends to other domains of a level, in shares.
double length_across(const Flow& flow, Rank rank, const Layout& layout, Level level);
/// The cache lines that all ranks together send to other domains of a level. A message takes one at least.
std::uint64_t lines_across(const Traffic& traffic, const Layout& layout, Level level, double share_bytes);

}  // namespace tutti::core

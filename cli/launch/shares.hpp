// Dividing a host's cores among ranks.
#pragma once

#include <vector>

#include "topology/cores.hpp"

namespace tutti::cli {

/// The hardware threads of one core.
using Core = core::Cpus;
/// The cores that are nearest to the same memory, with neighbours in the caches next to each other.
using NumaNode = std::vector<Core>;

/// The `allowed` part of this host, or of the one that an hwloc synthetic description gives.
std::vector<NumaNode> numa_nodes(const core::Cpus& allowed, const char* synthetic = nullptr);

struct Share {
  core::Cpus cpus;
  int cores = 0;

  bool operator==(const Share&) const = default;
};

/// A share for each rank: part of one node, or whole nodes. Ranks get whole cores while there are enough,
/// then hardware threads. Empty if they outnumber those too.
std::vector<Share> divide(const std::vector<NumaNode>& nodes, int ranks);

}  // namespace tutti::cli

// The inside of this host, as hwloc sees it.
#pragma once

#include <hwloc.h>

#include <memory>

#include "topology/cores.hpp"

namespace tutti::core {

using Hardware = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// This host's, or for tests the one that `synthetic` describes in hwloc's words. Null if hwloc fails.
Hardware load_hardware(const char* synthetic = nullptr);

/// The socket, the NUMA node and the last-level cache that hold all of a rank's processors; -1 where they
/// span several.
struct Domains {
  int socket = -1;
  int numa = -1;
  int cache = -1;
};

Domains domains_of(const Hardware& hardware, const Cpus& cpus);

}  // namespace tutti::core

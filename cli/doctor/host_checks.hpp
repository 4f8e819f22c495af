// What one process can find out about its surroundings.
#pragma once

#include "doctor/findings.hpp"
#include "settings/settings.hpp"

namespace tutti::cli {

/// The interfaces, their speeds, the host's name and the ports.
Findings check_network(const core::Settings& settings);

/// Shared memory and single copy, which it tries. The caller must have one thread.
Findings check_memory(const core::Settings& settings);

/// The affinity and the CPU quota.
Findings check_cores();

/// Whether the limit on descriptors would do for a job of this shape.
Finding check_descriptors(int ranks, int ranks_on_host);

}  // namespace tutti::cli

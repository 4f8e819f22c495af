// The cores that this process may use. Every rank asks, so none of this loads hwloc, which takes 5 ms.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti::core {

/// Logical processors by the kernel's numbers, ascending.
using Cpus = std::vector<int>;

/// The calling thread's affinity.
Cpus allowed_cpus();

/// Whether buffers of this size would not fit into a core's last-level cache. Until then ordinary stores are
/// quicker than streaming ones: by up to a third, at three quarters of the cache of an EPYC.
bool overflows_cache(std::uint64_t buffers);

/// This host's kind of processor, as tuning files name it.
std::string hardware_name();

/// The tightest CPU quota of this process's control group (v1 or v2) and its ancestors, in processors.
/// Tests put a `root` before every path.
std::optional<double> cpu_quota(const std::string& root = {});

}  // namespace tutti::core

// The cores that this process may use.
#pragma once

#include <optional>
#include <vector>

namespace tutti::core {

/// Logical processors by the kernel's numbers, ascending.
using Cpus = std::vector<int>;

/// The calling thread's affinity.
Cpus allowed_cpus();

/// The tightest CPU quota of this process's control group (v1 or v2) and its ancestors, in processors.
std::optional<double> cpu_quota();

}  // namespace tutti::core

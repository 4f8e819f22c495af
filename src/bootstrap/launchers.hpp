// Other launchers' variables for a process's rank and the job's size.
#pragma once

#include <array>

namespace tutti::core {

struct LauncherVariables {
  const char* rank;
  const char* size;
};

/// The innermost launcher comes first: torchrun is often started by one of the others.
inline constexpr auto launcher_variables = std::to_array<LauncherVariables>({
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
});

}  // namespace tutti::core

// The numbers by which Open MPI's `tuned` component names algorithms.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "algorithms/registry.hpp"

namespace tutti::core {

struct OpenMpiCollective {
  std::string_view name;  ///< As in coll_tuned_<name>_algorithm.
  Operation operation;
  /// Open MPI's names for ids 1, 2, ..., each a name or an alias in the registry. Id 0 forces nothing.
  std::vector<std::string_view> algorithms;
};

std::span<const OpenMpiCollective> openmpi_collectives();

/// Null if there is no such collective or id.
const Algorithm* openmpi_algorithm(std::string_view collective, int id);

}  // namespace tutti::core

// Makes calls of each kind until the tuner has settled on them.
#pragma once

#include <tutti/tutti.hpp>

#include <vector>

#include "base/types.hpp"

namespace tutti::cli {

struct Exploration {
  std::vector<core::Operation> operations;
  std::vector<std::uint64_t> sizes;
  core::Type type = core::Type::float32;
  core::Duration limit;  ///< For each operation and size.
};

/// Rank 0 prints a line for each. Returns how many had a choice to make and were measured.
int explore(Communicator& world, const Exploration& exploration);

}  // namespace tutti::cli

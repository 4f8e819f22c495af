// Timing a workload. Every rank makes the same calls here, and gets the same measurements.
#pragma once

#include <tutti/tutti.hpp>

#include <optional>

#include "bench/measurement.hpp"
#include "bench/workload.hpp"

namespace tutti::cli {

struct Effort {
  /// For one size, with rewriting and checking, and without the warm-up.
  core::Duration time = std::chrono::milliseconds(100);
  /// Overrides `time`.
  std::optional<int> calls;
};

/// The size that runs when `bytes` is asked for.
std::uint64_t fitted_bytes(const Workload& workload, std::uint64_t bytes, int ranks);

/// Rewrites the inputs before each call and checks each result, both outside the timing. A wrong result
/// aborts the communicator and throws.
Measurement measure(Communicator& world, const Workload& workload, std::uint64_t bytes, const Effort& effort);

}  // namespace tutti::cli

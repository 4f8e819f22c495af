// What one rank brings to a collective and takes from it, share by share.
#pragma once

#include "base/types.hpp"

namespace tutti::core {

/// Operations that differ only in their counts have one pattern, and so the same algorithms.
enum class Pattern : std::uint8_t {
  allreduce,
  reduce,
  broadcast,
  allgather,
  reduce_scatter,
  alltoall,
  gather,
  scatter,
  scan,
  exscan,
  barrier
};

constexpr Pattern pattern_of(Operation operation) {
  using enum Pattern;
  constexpr std::array<Pattern, collective_count> patterns{
      allreduce,      reduce,         broadcast, allgather, allgather, reduce_scatter,
      reduce_scatter, reduce_scatter, alltoall,  alltoall,  gather,    gather,
      scatter,        scatter,        scan,      exscan,    barrier};
  return patterns[index_of(operation)];
}

/// The operation with even counts.
constexpr Operation plain_operation(Pattern pattern) {
  std::size_t operation = 0;
  while (pattern_of(static_cast<Operation>(operation)) != pattern) ++operation;
  return static_cast<Operation>(operation);
}

/// Whether there is a share for each rank.
constexpr bool has_blocks(Pattern pattern) {
  return pattern >= Pattern::allgather && pattern <= Pattern::scatter;
}

/// Data moves on and does not come back, so a rank is done with a slice long before the last rank is.
constexpr bool flows_one_way(Pattern pattern) {
  using enum Pattern;
  return is_one_of(pattern, reduce, broadcast, gather, scatter, scan, exscan);
}

/// The largest of the MPIs' usual limits for sending a message without waiting for its receiver.
inline constexpr std::uint64_t eager_limit = 64 * KiB;

struct Role {
  Pattern pattern = Pattern::barrier;
  int ranks = 1;
  Rank rank = 0;
  Rank root = 0;

  /// An alltoall's first `ranks` shares go out, and the rest come in.
  [[nodiscard]] constexpr int shares() const {
    if (pattern == Pattern::alltoall) return 2 * ranks;
    return has_blocks(pattern) ? ranks : pattern == Pattern::barrier ? 0 : 1;
  }

  [[nodiscard]] constexpr bool has_input(int share) const {
    using enum Pattern;
    if (is_one_of(pattern, broadcast, scatter)) return rank == root;
    if (is_one_of(pattern, allgather, gather)) return share == rank;
    return share < ranks;
  }

  [[nodiscard]] constexpr bool has_output(int share) const {
    using enum Pattern;
    if (is_one_of(pattern, reduce, gather)) return rank == root;
    if (is_one_of(pattern, reduce_scatter, scatter)) return share == rank;
    if (pattern == alltoall) return share >= ranks;
    return pattern != exscan || rank != 0;
  }

  /// The share whose input an in-place call overwrites with this share's output.
  [[nodiscard]] constexpr int overwritten_by(int share) const {
    return pattern == Pattern::alltoall ? share - ranks : share;
  }
};

}  // namespace tutti::core

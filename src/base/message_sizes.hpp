// The sizes at which the engine carries messages in another way. Selection plans its slices by them.
#pragma once

#include <algorithm>

#include "base/types.hpp"

namespace tutti::core {

/// Up to here a message is copied, whole and at once: lending or pipelining would cost more.
inline constexpr std::size_t short_limit = 32 * KiB;
/// The longest message that a rank can write once for several ranks of its host.
inline constexpr std::size_t posting_limit = 128 * KiB;

inline constexpr int most_slices_in_flight = 64;
/// A slice may need several round trips, one after another. This many are covered unless fewer are known to
/// do.
inline constexpr int most_round_trips = 8;

/// How many slices of that size must be in flight, where a link carries `bandwidth_delay` in one round trip.
constexpr int slices_to_cover(int round_trips, std::uint64_t bandwidth_delay, std::uint64_t slice_bytes,
                              int usual) {
  // The usual number covers any less.
  constexpr std::uint64_t least_bandwidth_delay = 512 * KiB;
  if (bandwidth_delay < least_bandwidth_delay || slice_bytes == 0) return usual;
  return static_cast<int>(
      std::clamp<std::uint64_t>(round_trips * bandwidth_delay / slice_bytes, usual, most_slices_in_flight));
}

}  // namespace tutti::core

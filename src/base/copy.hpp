// Copies on the paths where a call to memcpy would be a large share of the work.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/types.hpp"

namespace tutti::core {

/// memcpy, also for null pointers with no bytes.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  // Two moves that overlap in the middle cover any length from one width to two.
  const auto ends = [&](auto width) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes > 16) {
    std::memcpy(to, from, bytes);
  } else if (bytes >= 8) {
    ends(std::integral_constant<std::size_t, 8>());
  } else if (bytes >= 4) {
    ends(std::integral_constant<std::size_t, 4>());
  } else if (bytes > 0) {
    to[0] = from[0];
    to[bytes / 2] = from[bytes / 2];
    to[bytes - 1] = from[bytes - 1];
  }
}

inline void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  // The built-in asks only for reading, unless the whole build targets newer processors.
  __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// The first `bytes` of `pieces`.
inline void gather_bytes(std::byte* to, std::span<const Bytes> pieces, std::size_t bytes) {
  for (const Bytes piece : pieces) {
    const std::size_t length = std::min(piece.size(), bytes);
    copy_bytes(to, piece.data(), length);
    to += length;
    bytes -= length;
  }
}

}  // namespace tutti::core

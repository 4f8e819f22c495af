// Copies on the paths where memcpy would be a large share of the work.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/types.hpp"

namespace tutti::core {

/// memcpy without `rep movsb`.
void copy_in_vectors(std::byte* to, const std::byte* from, std::size_t bytes);

/// From about 2 KiB glibc copies with `rep movsb`, which on Zen 3 runs at 1.5 GB/s, a twentieth of its speed,
/// if the target lies 1 to 31 bytes further into its page than the source. Every large block from malloc
/// starts 16 bytes into a page, and tutti's buffers at the start of one.
inline bool slows_memcpy(const std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::uintptr_t distance =
      reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  return bytes > 2 * KiB && (distance - 1) % (4 * KiB) < 31;
}

/// memcpy, also for null pointers with no bytes.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  // Two moves that overlap in the middle cover any length from one width to two.
  const auto ends = [&](auto width) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes > 16) {
    if (slows_memcpy(to, from, bytes)) return copy_in_vectors(to, from, bytes);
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

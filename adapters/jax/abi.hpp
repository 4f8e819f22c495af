// The values that tutti gives to the constants of MPItrampoline's binary interface. The library chooses them.
#pragma once

#include <tutti/tutti.h>

#include <cstdint>

namespace tutti::jax {

using Handle = std::uintptr_t;

constexpr int success = 0;
constexpr int failure = 1;
constexpr Handle world_handle = 1;
/// A datatype is a tutti_type, and a complex one has this bit too. An operator is a tutti_operator.
constexpr Handle complex_bit = 0x100;
constexpr int most_error_bytes = 1024;

constexpr std::size_t bytes_of(Handle type) {
  const Handle real = type & ~complex_bit;
  // The integers come in pairs of one width.
  const std::size_t bytes = real <= TUTTI_UINT64    ? 1U << real / 2
                            : real == TUTTI_FLOAT32 ? 4
                            : real == TUTTI_FLOAT64 ? 8
                                                    : 0;
  return real == type ? bytes : 2 * bytes;
}

}  // namespace tutti::jax

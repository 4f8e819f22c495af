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

}  // namespace tutti::jax

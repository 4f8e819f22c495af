// Writing the small, non-negative numbers that benchmarks use as elements of any type.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/types.hpp"

namespace tutti::cli {

static_assert(std::endian::native == std::endian::little, "an element is the first bytes of a 64-bit word");

struct FloatFormat {
  int fraction_bits;
  int bias;
};

constexpr FloatFormat format_of(core::Type type) {
  using enum core::Type;
  if (type == float16) return {10, 15};
  if (type == bfloat16) return {7, 127};
  return type == float32 ? FloatFormat{23, 127} : FloatFormat{52, 1023};
}

/// Floats are cut towards zero; integers wrap.
inline void store(core::Type type, double value, std::byte* element) {
  auto bits = static_cast<std::uint64_t>(type == core::Type::boolean ? value != 0 : value);
  if (core::is_float(type) && value != 0) {
    const auto [fraction_bits, bias] = format_of(type);
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    // A normal number's leading bit carries into the exponent field.
    bits = (static_cast<std::uint64_t>(exponent + bias - 1) << fraction_bits) +
           static_cast<std::uint64_t>(std::ldexp(value, fraction_bits - exponent));
  }
  std::memcpy(element, &bits, core::size_of(type));
}

inline std::uint64_t bits_of(core::Type type, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, core::size_of(type));
  return bits;
}

}  // namespace tutti::cli

// Floats of 16 bits. They only hold the bits, and do no arithmetic.
#pragma once

#include <cstdint>

// Programs that include only this file count on these.
#include <cstring>
#include <sstream>
#include <string>

#include "oneapi/ccl/config.h"

namespace ccl {
namespace detail {

/// `Float` keeps the two formats from being compared with each other.
template <class Float>
class float_bits {
 public:
  constexpr float_bits(std::uint16_t bits = 0) : bits_(bits) {}
  constexpr std::uint16_t get_data() const { return bits_; }
  friend bool operator==(float_bits left, float_bits right) { return left.bits_ == right.bits_; }
  friend bool operator!=(float_bits left, float_bits right) { return left.bits_ != right.bits_; }

 private:
  std::uint16_t bits_;
};

}  // namespace detail

struct float16 : detail::float_bits<float16> {
  using float_bits::float_bits;
};
struct bfloat16 : detail::float_bits<bfloat16> {
  using float_bits::float_bits;
};

}  // namespace ccl

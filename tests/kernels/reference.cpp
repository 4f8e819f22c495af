#include "kernels/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace tutti::testing {

using core::Operator;
using core::Type;

namespace {

int width_of(Type type) { return static_cast<int>(8 * size_of(type)); }
std::uint64_t ones(int bits) { return bits == 64 ? ~0ULL : (1ULL << bits) - 1; }

struct Layout {
  explicit Layout(Type type)
      : fraction(type == Type::float16    ? 10
                 : type == Type::bfloat16 ? 7
                 : type == Type::float32  ? 23
                                          : 52),
        exponent(width_of(type) - 1 - fraction),
        least(2 - (1 << (exponent - 1)) - fraction),
        infinity(ones(exponent) << fraction),
        sign(1ULL << (width_of(type) - 1)) {}

  int fraction, exponent;  ///< Widths in bits.
  int least;               ///< The least subnormal is 2 to this power.
  std::uint64_t infinity, sign;
};

double extreme(Operator op, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  const bool a_is_lower = a == b ? std::signbit(a) : a < b;
  return a_is_lower == (op == Operator::min) ? a : b;
}

template <class Wide>
std::uint64_t reduce_floats(Type type, Operator op, const Elements& inputs, double scale) {
  // Not the kernels' scale: the result must not depend on it.
  const double headroom = op == Operator::mean && is_float16(type) ? core::max_ranks : 1;
  Wide result = 0;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    auto x = static_cast<Wide>(decode(type, inputs[k]) / headroom);
    if (op == Operator::scaled_sum) x *= static_cast<Wide>(scale);
    if (op == Operator::square_add) x *= x;
    // Keeps the compiler from fusing the multiplication with the addition.
    const volatile Wide term = x;
    if (k == 0)
      result = term;
    else if (op == Operator::product)
      result *= term;
    else if (op == Operator::min || op == Operator::max)
      result = static_cast<Wide>(extreme(op, result, term));
    else
      result += term;
  }
  return encode(type, op == Operator::mean ? result * headroom / static_cast<double>(inputs.size()) : result);
}

std::uint64_t reduce_integers(Type type, Operator op, const Elements& inputs) {
  using enum Operator;
  const bool is_signed = is_one_of(type, Type::int8, Type::int16, Type::int32, Type::int64);
  const std::uint64_t sign = is_signed ? 1ULL << (width_of(type) - 1) : 0;
  const std::uint64_t mask = ones(width_of(type));
  std::uint64_t result = 0;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    std::uint64_t x = inputs[k];
    if (is_logical(op) || type == Type::boolean) x = x != 0 ? 1 : 0;
    if (op == square_add) x *= x;
    if (k == 0)
      result = x;
    else if (op == product)
      result *= x;
    else if (op == min)
      result = std::min(result ^ sign, x ^ sign) ^ sign;
    else if (op == max)
      result = std::max(result ^ sign, x ^ sign) ^ sign;
    else if (op == logical_and || op == bitwise_and)
      result &= x;
    else if (op == logical_or || op == bitwise_or)
      result |= x;
    else if (op == logical_xor || op == bitwise_xor)
      result ^= x;
    else
      result += x;
  }
  if (type == Type::boolean) return result != 0 ? 1 : 0;
  if (op != mean) return result & mask;
  return (result & sign) != 0 ? -((-result & mask) / inputs.size()) & mask : (result & mask) / inputs.size();
}

}  // namespace

double decode(Type type, std::uint64_t bits) {
  const Layout layout(type);
  const std::uint64_t magnitude = bits & (layout.sign - 1);
  if (magnitude > layout.infinity) return std::numeric_limits<double>::quiet_NaN();
  const int shift = std::max(static_cast<int>(magnitude >> layout.fraction) - 1, 0);
  const auto units = static_cast<double>(magnitude - (static_cast<std::uint64_t>(shift) << layout.fraction));
  const double value = magnitude == layout.infinity ? HUGE_VAL : std::ldexp(units, layout.least + shift);
  return (bits & layout.sign) != 0 ? -value : value;
}

std::uint64_t encode(Type type, double value) {
  const Layout layout(type);
  if (std::isnan(value)) return layout.infinity | 1ULL << (layout.fraction - 1);
  const std::uint64_t sign = std::signbit(value) ? layout.sign : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) return sign | layout.infinity;
  const int shift = std::max(std::ilogb(value) - layout.fraction - layout.least, 0);
  const auto units =
      static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::abs(value), -layout.least - shift)));
  return sign | std::min(units + (static_cast<std::uint64_t>(shift) << layout.fraction), layout.infinity);
}

std::uint64_t reduce(Type type, Operator op, const Elements& inputs, double scale) {
  if (type == Type::float64) return reduce_floats<double>(type, op, inputs, scale);
  return is_float(type) ? reduce_floats<float>(type, op, inputs, scale) : reduce_integers(type, op, inputs);
}

Elements random_elements(Type type, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::uint64_t mask = ones(width_of(type));
  const std::uint64_t top = mask / 2 + 1;
  Elements corners{0, 0, 1, top, top - 1, mask};
  if (is_float(type)) {
    const std::uint64_t infinity = Layout(type).infinity;
    corners.insert(corners.end(), {infinity, infinity | top, infinity - 1, infinity + 1});
  }
  Elements elements(count);
  for (auto& element : elements) {
    const auto kind = random() % 8;
    if (kind < (is_float(type) ? 1U : 3U))
      element = corners[random() % corners.size()];
    else if (kind == 1 || !is_float(type))
      element = random() & mask;
    else
      element = encode(type, std::uniform_real_distribution(-3.0, 3.0)(random));
  }
  return elements;
}

}  // namespace tutti::testing

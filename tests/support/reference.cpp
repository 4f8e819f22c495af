#include "support/reference.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tutti::testing {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of its Bits");

/// A 16-bit float: a sign, then an exponent, then `fraction` bits.
struct Format {
  int fraction;
  int bias;

  [[nodiscard]] Bits infinity() const { return Bits{0x7fff} >> fraction << fraction; }
};

Format format_of(tutti_type type) { return type == TUTTI_FLOAT16 ? Format{10, 15} : Format{7, 127}; }

Bits encode16(Format format, double value) {
  if (std::isnan(value)) return format.infinity() | Bits{1} << (format.fraction - 1);
  const Bits sign = std::signbit(value) ? 0x8000 : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) return sign | format.infinity();
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto steps =
      static_cast<Bits>(std::nearbyint(std::ldexp(std::abs(value), format.fraction - exponent)));
  // The leading bit of `steps` carries into the exponent, which also handles rounding up to the next one.
  const Bits magnitude = (static_cast<Bits>(exponent + format.bias - 1) << format.fraction) + steps;
  return sign | std::min(magnitude, format.infinity());
}

double decode16(Format format, Bits bits) {
  const Bits magnitude = bits & 0x7fff;
  if (magnitude > format.infinity()) return std::numeric_limits<double>::quiet_NaN();
  const double sign = bits == magnitude ? 1 : -1;
  if (magnitude == format.infinity()) return sign * std::numeric_limits<double>::infinity();
  const int exponent = std::max(static_cast<int>(magnitude >> format.fraction), 1);
  const Bits steps = magnitude - (static_cast<Bits>(exponent - 1) << format.fraction);
  return sign * std::ldexp(static_cast<double>(steps), exponent - format.bias - format.fraction);
}

int spare_bits(tutti_type type) { return 64 - 8 * static_cast<int>(element_size(type)); }
Bits wrap(tutti_type type, Bits bits) { return bits << spare_bits(type) >> spare_bits(type); }
bool is_signed(tutti_type type) { return type <= TUTTI_UINT64 && type % 2 == 0; }
std::int64_t as_signed(tutti_type type, Bits bits) {
  return static_cast<std::int64_t>(bits << spare_bits(type)) >> spare_bits(type);
}
bool is_logical(tutti_operator op) { return op >= TUTTI_LOGICAL_AND && op <= TUTTI_LOGICAL_XOR; }

/// A byte is the map x -> high * x + low, modulo 16. Composing maps is associative, but not commutative.
std::uint8_t combine_bytes(bool commutative, unsigned left, unsigned right) {
  if (commutative) return static_cast<std::uint8_t>(left + right);
  const unsigned factor = (left >> 4) * (right >> 4);
  const unsigned term = left * (right >> 4) + right;
  return static_cast<std::uint8_t>(factor << 4 | (term & 15));
}

Bits combine_integers(tutti_type type, tutti_operator op, Bits a, Bits b) {
  const bool less = is_signed(type) ? as_signed(type, a) < as_signed(type, b) : a < b;
  switch (op) {
    case TUTTI_PRODUCT:
      return a * b;
    case TUTTI_MIN:
      return less ? a : b;
    case TUTTI_MAX:
      return less ? b : a;
    case TUTTI_LOGICAL_AND:
    case TUTTI_BITWISE_AND:
      return a & b;
    case TUTTI_LOGICAL_OR:
    case TUTTI_BITWISE_OR:
      return a | b;
    case TUTTI_LOGICAL_XOR:
    case TUTTI_BITWISE_XOR:
      return a ^ b;
    default:
      return type == TUTTI_BOOL ? a | b : a + b;
  }
}

Bits reduce_integers(tutti_type type, tutti_operator op, std::span<const Bits> inputs) {
  Bits result = 0;
  for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
    Bits value = inputs[rank];
    if (op == TUTTI_SQUARE_ADD) value *= value;
    if (is_logical(op)) value = value != 0 ? 1 : 0;
    result = wrap(type, rank == 0 ? value : combine_integers(type, op, result, value));
  }
  if (op != TUTTI_MEAN) return result;
  if (!is_signed(type)) return result / inputs.size();
  return wrap(type, static_cast<Bits>(as_signed(type, result) / std::ssize(inputs)));
}

template <class Wide>
Wide combine_floats(tutti_operator op, Wide a, Wide b) {
  if (op == TUTTI_PRODUCT) return a * b;
  if (op == TUTTI_MIN) return std::min(a, b);
  if (op == TUTTI_MAX) return std::max(a, b);
  return a + b;
}

template <class Wide>
Bits reduce_floats(tutti_type type, tutti_operator op, std::span<const Bits> inputs) {
  Wide result = 0;
  for (int rank = 0; rank < std::ssize(inputs); ++rank) {
    auto value = static_cast<Wide>(decode(type, inputs[rank]));
    if (op == TUTTI_SQUARE_ADD) value *= value;
    if (op == TUTTI_SCALED_SUM) value *= static_cast<Wide>(scale_of(rank));
    result = rank == 0 ? value : combine_floats(op, result, value);
  }
  return encode(type, op == TUTTI_MEAN ? result / static_cast<Wide>(inputs.size()) : result);
}

/// Small enough that any partial result of nine ranks fits the eight bits of a bfloat16.
double exact_float(tutti_operator op, std::uint64_t random) {
  constexpr std::array factors{1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
  if (op == TUTTI_PRODUCT) return factors.at(random % factors.size());
  const int limit = op == TUTTI_SQUARE_ADD || op == TUTTI_SCALED_SUM ? 4 : 14;
  return static_cast<int>(random % (2 * limit + 1)) - limit;
}

double rounding_float(std::uint64_t random) {
  const double unit = std::ldexp(static_cast<double>(static_cast<std::int64_t>(random)), -63);
  return std::ldexp(unit, static_cast<int>(mix(random) % 8));
}

}  // namespace

std::size_t element_size(tutti_type type) {
  constexpr std::array<std::size_t, 14> sizes{1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1, opaque_size};
  return sizes.at(type);
}

bool is_floating(tutti_type type) { return type >= TUTTI_FLOAT16 && type <= TUTTI_FLOAT64; }

bool operator_fits(tutti_operator op, tutti_type type) {
  if (op == TUTTI_USER || type == TUTTI_OPAQUE) return op == TUTTI_USER;
  if (op == TUTTI_SCALED_SUM) return is_floating(type);
  if (op == TUTTI_MEAN || op == TUTTI_SQUARE_ADD) return type != TUTTI_BOOL;
  return op < TUTTI_LOGICAL_AND || !is_floating(type);
}

std::vector<tutti_type> all_types() {
  std::vector<tutti_type> types;
  for (int type = 0; type <= TUTTI_OPAQUE; ++type) types.push_back(static_cast<tutti_type>(type));
  return types;
}

std::vector<tutti_operator> all_operators() {
  std::vector<tutti_operator> operators;
  for (int op = 0; op <= TUTTI_USER; ++op) operators.push_back(static_cast<tutti_operator>(op));
  return operators;
}

Bits encode(tutti_type type, double value) {
  if (type == TUTTI_FLOAT64) return std::bit_cast<Bits>(value);
  if (type == TUTTI_FLOAT32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return encode16(format_of(type), value);
}

double decode(tutti_type type, Bits bits) {
  if (type == TUTTI_FLOAT64) return std::bit_cast<double>(bits);
  if (type == TUTTI_FLOAT32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return decode16(format_of(type), bits);
}

std::uint64_t mix(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  std::uint64_t state = 1;
  for (const std::uint64_t word : {a, b, c, a}) {
    state = (state + word + 1) * 0x9e3779b97f4a7c15;
    state ^= state >> 31;
  }
  return state;
}

double scale_of(int rank) {
  constexpr std::array scales{2.0, 0.5, 1.0, 1.5};
  return scales.at(rank % scales.size());
}

void user_function(const void* left, void* right, std::uint64_t count, void* context) {
  const auto& arithmetic = *static_cast<const Arithmetic*>(context);
  const auto* lower = static_cast<const std::uint8_t*>(left);
  auto* higher = static_cast<std::uint8_t*>(right);
  const std::uint64_t bytes = count * element_size(arithmetic.type);
  for (std::uint64_t i = 0; i < bytes; ++i)
    higher[i] = combine_bytes(arithmetic.commutative, lower[i], higher[i]);
}

Bits make_input(const Arithmetic& arithmetic, bool rounding, std::uint64_t seed, int rank,
                std::uint64_t index) {
  const auto [type, op, commutative] = arithmetic;
  const std::uint64_t random = mix(seed, rank, index);
  // Odd factors lose nothing, so every rank's input shows in the result.
  if (op == TUTTI_USER) return wrap(type, random | 0x1010101010101010);
  if (is_floating(type)) return encode(type, rounding ? rounding_float(random) : exact_float(op, random));

  // With even odds, `and` of many ranks would always be false and `or` always true.
  const Bits rare = random & mix(random, 1) & mix(random, 2);
  const Bits skewed = index % 2 == 0 ? rare : ~rare;
  if (type == TUTTI_BOOL) return skewed & 1;
  if (is_logical(op))
    return (skewed & 1) != 0 ? wrap(type, Bits{1} << (random >> 8) % (64 - spare_bits(type))) : 0;
  if (op == TUTTI_BITWISE_AND || op == TUTTI_BITWISE_OR) return wrap(type, skewed);
  return wrap(type, op == TUTTI_PRODUCT ? random | 1 : random);
}

Bits reduce_in_order(const Arithmetic& arithmetic, std::span<const Bits> inputs) {
  const auto [type, op, commutative] = arithmetic;
  if (op == TUTTI_USER) {
    Arithmetic context = arithmetic;
    Bits result = inputs.front();
    for (Bits next : inputs.subspan(1)) {
      user_function(&result, &next, 1, &context);
      result = next;
    }
    return result;
  }
  if (type == TUTTI_FLOAT64) return reduce_floats<double>(type, op, inputs);
  return is_floating(type) ? reduce_floats<float>(type, op, inputs) : reduce_integers(type, op, inputs);
}

}  // namespace tutti::testing

// Scalar arithmetic that shares no code with the library. An element is its bits, in the low bytes.
#pragma once

#include <tutti/tutti.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti::testing {

using Bits = std::uint64_t;

/// Not a power of two, so that slices of bytes do not fall on elements' edges.
inline constexpr std::size_t opaque_size = 7;

std::size_t element_size(tutti_type type);
bool is_floating(tutti_type type);
bool operator_fits(tutti_operator op, tutti_type type);

std::vector<tutti_type> all_types();
std::vector<tutti_operator> all_operators();

/// Floats only. `encode` rounds to nearest even.
Bits encode(tutti_type type, double value);
double decode(tutti_type type, Bits bits);

/// A well-mixed hash: the tests' only source of random numbers.
std::uint64_t mix(std::uint64_t a, std::uint64_t b = 0, std::uint64_t c = 0);

/// A rank's scale in a scaled sum.
double scale_of(int rank);

struct Arithmetic {
  tutti_type type;
  tutti_operator op;
  bool commutative;  ///< Which user function.
};

/// The function of TUTTI_USER. Its context is an Arithmetic.
void user_function(const void* left, void* right, std::uint64_t count, void* context);

/// An input element. Unless `rounding` is set, floats reduce exactly in any order and at any precision.
Bits make_input(const Arithmetic& arithmetic, bool rounding, std::uint64_t seed, int rank,
                std::uint64_t index);

/// ((inputs[0] op inputs[1]) op inputs[2]) ..., where inputs[r] is rank r's.
Bits reduce_in_order(const Arithmetic& arithmetic, std::span<const Bits> inputs);

}  // namespace tutti::testing

// What the kernels must compute, one element at a time and by other means. Elements are bit patterns.
#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace tutti::testing {

using Elements = std::vector<std::uint64_t>;

double decode(core::Type type, std::uint64_t bits);

/// Rounds to nearest even. Any NaN gives the positive quiet one.
std::uint64_t encode(core::Type type, double value);

/// One element of the result, from one element of each input.
std::uint64_t reduce(core::Type type, core::Operator op, const Elements& inputs, double scale = 1);

/// Mostly values that make sums round, among zeros, extremes and NaNs. A seed always gives the same ones.
Elements random_elements(core::Type type, std::size_t count, std::uint64_t seed);

}  // namespace tutti::testing

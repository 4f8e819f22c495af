// fp32 numbers as blocks of 8-bit integers with a scale. A block with an infinity or a NaN stays as it is.
//
// The scale is the block's largest magnitude over 127, rounded to 9 significant bits. That is near enough for
// the largest to become 127 steps, so numbers that have been rounded once pass again unchanged.
// python/tutti/torch/hooks.py rounds in the same way.
#pragma once

#include "codec/cursor.hpp"

namespace tutti::core {

inline constexpr std::size_t int8_block = 32;

// `phase` is the index of the first number within its block.
void write_int8(Bytes floats, std::size_t phase, Writer& out);
void read_int8(Reader& in, std::size_t phase, std::span<std::byte> floats);
/// To what writing and reading them gives.
void round_to_int8(std::span<std::byte> floats, std::size_t phase);

}  // namespace tutti::core

// Elements as planes of bytes. Only the exponents of real floats can be coded shorter, so the sign is moved
// out of the top byte. And neighbours have like magnitudes, so that byte is taken relative to its block's
// mean.
#pragma once

#include "codec/cursor.hpp"

namespace tutti::core {

/// What both need as scratch, for elements of so many bytes in all.
constexpr std::size_t planes_scratch_for(std::size_t bytes) { return bytes + bytes / 128 + 1; }

void write_planes(Bytes elements, int element_size, std::uint8_t* scratch, Writer& out);
void read_planes(Reader& in, int element_size, std::uint8_t* scratch, std::span<std::byte> elements);

}  // namespace tutti::core

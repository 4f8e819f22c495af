// Elements without their zeros. A gap is a byte: how many zeros come before the next element, or 255 for that
// many zeros and no element.
#pragma once

#include "codec/huffman_code.hpp"

namespace tutti::core {

/// Judged by a sample.
bool has_many_zeros(Bytes elements, int element_size);

struct Sparse {
  Plane gaps;
  Bytes values;
};

/// Each room has a byte for each byte of the elements.
Sparse drop_zeros(Bytes elements, int element_size, std::uint8_t* gaps, std::byte* values);
/// False if the gaps do not fit the values, or lead past the end.
bool restore_zeros(const Sparse& sparse, int element_size, std::span<std::byte> elements);

}  // namespace tutti::core

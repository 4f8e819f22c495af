// Copies of many equal runs. Short runs move in registers of a fixed width, since a call to memcpy would take
// longer than the run.
#include <bit>
#include <cstring>

#include "kernels/kernels.hpp"

#include "base/copy.hpp"

namespace tutti::core {
namespace {

/// For runs of one to two widths. Two moves that overlap in the middle cover any of those.
template <std::size_t width>
void copy_in_widths(StridedCopy copy) {
  const std::size_t tail = copy.length - width;
  if (tail == 0) {
#pragma GCC unroll 4
    for (; copy.count > 0; --copy.count, copy.to += copy.to_stride, copy.from += copy.from_stride)
      std::memcpy(copy.to, copy.from, width);
  }
  for (; copy.count > 0; --copy.count, copy.to += copy.to_stride, copy.from += copy.from_stride) {
    std::memcpy(copy.to, copy.from, width);
    std::memcpy(copy.to + tail, copy.from + tail, width);
  }
}

}  // namespace

void copy_strided(const StridedCopy& copy) {
  switch (std::bit_floor(copy.length)) {
    case 1:
      return copy_in_widths<1>(copy);
    case 2:
      return copy_in_widths<2>(copy);
    case 4:
      return copy_in_widths<4>(copy);
    case 8:
      return copy_in_widths<8>(copy);
    case 16:
      return copy_in_widths<16>(copy);
    case 32:
      return copy_in_widths<32>(copy);
    case 64:
      return copy_in_widths<64>(copy);
    default:
      for (std::ptrdiff_t i = 0; i < static_cast<std::ptrdiff_t>(copy.count); ++i)
        copy_bytes(copy.to + i * copy.to_stride, copy.from + i * copy.from_stride, copy.length);
  }
}

}  // namespace tutti::core

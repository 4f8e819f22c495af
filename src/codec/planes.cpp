// The compiler vectorises these loops for each instruction set.
#include "kernels/targets.hpp"

#include <algorithm>
#include <utility>

#include "codec/huffman.hpp"
#include "codec/planes.hpp"

// No compiler can prove that of planes in one array.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define TUTTI_INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety)")
#else
#define TUTTI_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/planes.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

using Byte = std::uint8_t;

constexpr std::size_t exponents_in_block = 128;
/// Added to each difference, so that those near zero are neighbours in the table of a code.
constexpr Byte difference_bias = 128;

constexpr std::size_t blocks_for(std::size_t count) {
  return (count + exponents_in_block - 1) / exponents_in_block;
}

/// Plane `i` starts at `planes + i * count`.
template <std::size_t size>
void split(const std::byte* HWY_RESTRICT elements, std::size_t count, Byte* HWY_RESTRICT planes) {
  const auto* bytes = reinterpret_cast<const Byte*>(elements);
  TUTTI_INDEPENDENT_ITERATIONS
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t plane = 0; plane < size - 2; ++plane)
      planes[plane * count + i] = bytes[size * i + plane];
    const Byte second = bytes[size * i + size - 2];
    const Byte top = bytes[size * i + size - 1];
    planes[(size - 2) * count + i] = (second & 0x7F) | (top & 0x80);
    planes[(size - 1) * count + i] = static_cast<Byte>(top + top + (second >= 0x80 ? 1 : 0));
  }
}

template <std::size_t size>
void join(std::array<const Byte*, 8> planes, std::size_t count, std::byte* HWY_RESTRICT elements) {
  auto* bytes = reinterpret_cast<Byte*>(elements);
  TUTTI_INDEPENDENT_ITERATIONS
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t plane = 0; plane < size - 2; ++plane) bytes[size * i + plane] = planes[plane][i];
    const Byte second = planes[size - 2][i];
    const Byte exponent = planes[size - 1][i];
    bytes[size * i + size - 2] = (second & 0x7F) | ((exponent & 1) != 0 ? 0x80 : 0);
    bytes[size * i + size - 1] = (second & 0x80) | exponent >> 1;
  }
}

/// Gives the mean. Those far below the largest, such as zeros, count as if they were nearer.
HWY_INLINE Byte subtract_mean(Byte* exponents, std::size_t count) {
  constexpr Byte range = 12;
  Byte largest = range;
  for (std::size_t i = 0; i < count; ++i) largest = std::max(largest, exponents[i]);
  const Byte least = largest - range;
  std::uint16_t sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += std::max(least, exponents[i]);
  const auto mean = static_cast<Byte>((sum + count / 2) / count);
  for (std::size_t i = 0; i < count; ++i) exponents[i] += static_cast<Byte>(difference_bias - mean);
  return mean;
}

void split_any(Bytes elements, int size, Byte* planes) {
  const std::size_t count = elements.size() / size;
  (size == 2 ? split<2> : size == 4 ? split<4> : split<8>)(elements.data(), count, planes);
  Byte* exponents = planes + (size - 1) * count;
  Byte* means = exponents + count;
  std::size_t at = 0;
  for (; at + exponents_in_block <= count; at += exponents_in_block)
    *means++ = subtract_mean(exponents + at, exponents_in_block);
  if (at < count) *means = subtract_mean(exponents + at, count - at);
}

/// `exponents` is scratch, and may be the last plane.
void join_any(std::array<const Byte*, 8> planes, const Byte* means, Byte* exponents, int size,
              std::span<std::byte> elements) {
  const std::size_t count = elements.size() / size;
  if (const Byte* differences = std::exchange(planes[size - 1], exponents); differences != exponents)
    std::copy_n(differences, count, exponents);
  for (std::size_t at = 0; at < count; at += exponents_in_block) {
    const auto offset = static_cast<Byte>(*means++ - difference_bias);
    for (Byte& exponent : std::span(exponents + at, std::min(exponents_in_block, count - at)))
      exponent += offset;
  }
  (size == 2 ? join<2> : size == 4 ? join<4> : join<8>)(planes, count, elements.data());
}

void write_any(Bytes elements, int size, Byte* scratch, Writer& out) {
  const std::size_t count = elements.size() / size;
  split_any(elements, size, scratch);
  for (int plane = 0; plane < size; ++plane) write_plane({scratch + plane * count, count}, out);
  write_plane({scratch + elements.size(), blocks_for(count)}, out);
}

void read_any(Reader& in, int size, Byte* scratch, std::span<std::byte> elements) {
  const std::size_t count = elements.size() / size;
  std::array<const Byte*, 8> planes{};
  for (int plane = 0; plane < size; ++plane) planes[plane] = read_plane(in, {scratch + plane * count, count});
  const Byte* means = read_plane(in, {scratch + elements.size(), blocks_for(count)});
  if (!in.has_failed()) join_any(planes, means, scratch + (size - 1) * count, size, elements);
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(write_any);
HWY_EXPORT(read_any);

void write_planes(Bytes elements, int element_size, std::uint8_t* scratch, Writer& out) {
  if (element_size == 1)
    return write_plane({reinterpret_cast<const std::uint8_t*>(elements.data()), elements.size()}, out);
  HWY_DYNAMIC_DISPATCH(write_any)(elements, element_size, scratch, out);
}

void read_planes(Reader& in, int element_size, std::uint8_t* scratch, std::span<std::byte> elements) {
  if (element_size > 1) return HWY_DYNAMIC_DISPATCH(read_any)(in, element_size, scratch, elements);
  std::copy_n(read_plane(in, {scratch, elements.size()}), elements.size(),
              reinterpret_cast<std::uint8_t*>(elements.data()));
}

}  // namespace tutti::core
#endif

// The compiler vectorises these loops for each instruction set.
#include "kernels/targets.hpp"

#include <algorithm>
#include <bit>

#include "codec/int8.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/int8.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

/// The exponent and the next 8 bits of a positive float.
using Scale = std::uint16_t;
constexpr int scale_shift = 15;
/// In place of a scale: the floats follow as they are.
constexpr Scale exact = 0xFFFF;

HWY_INLINE float value_of(Scale scale) { return std::bit_cast<float>(std::uint32_t{scale} << scale_shift); }

HWY_INLINE Scale scale_for(const std::byte* floats, std::size_t count) {
  // Compared as integers, a NaN is the largest of all.
  std::int32_t largest = 0;
#pragma GCC unroll 1
  for (std::size_t i = 0; i < count; ++i)
    largest = std::max(largest, load_as<std::int32_t>(floats + 4 * i) & INT32_MAX);
  // From here on, 127 steps could overflow.
  if (largest >= std::bit_cast<std::int32_t>(0x1p127F)) return exact;
  // Not subnormal, since a program may have the processor take those for zero.
  const float step = std::max(std::bit_cast<float>(largest) / 127, 0x1p-126F);
  return static_cast<Scale>((std::bit_cast<std::uint32_t>(step) + (1U << (scale_shift - 1))) >> scale_shift);
}

HWY_INLINE void quantize(const std::byte* HWY_RESTRICT floats, std::size_t count, Scale scale,
                         std::int8_t* HWY_RESTRICT steps) {
  const float inverse = 1 / value_of(scale);
#pragma GCC unroll 1
  for (std::size_t i = 0; i < count; ++i) {
    const float real = load_as<float>(floats + 4 * i) * inverse;
    // Unlike the processor's rounding, this does not depend on a mode that the program may have set.
    steps[i] = static_cast<std::int8_t>(static_cast<std::int32_t>(real + __builtin_copysignf(0.5F, real)));
  }
}

HWY_INLINE void dequantize(const std::int8_t* HWY_RESTRICT steps, std::size_t count, Scale scale,
                           std::byte* HWY_RESTRICT floats) {
  const float step = value_of(scale);
#pragma GCC unroll 1
  for (std::size_t i = 0; i < count; ++i) store_at(floats + 4 * i, static_cast<float>(steps[i]) * step);
}

struct WriteBlock {
  static HWY_INLINE void run(const std::byte* floats, std::size_t count, Writer& out) {
    const Scale scale = scale_for(floats, count);
    out.put(scale);
    if (scale == exact) return out.write(floats, 4 * count);
    if (std::byte* steps = out.take(count))
      quantize(floats, count, scale, reinterpret_cast<std::int8_t*>(steps));
  }
};

struct ReadBlock {
  static HWY_INLINE void run(std::byte* floats, std::size_t count, Reader& in) {
    const auto scale = in.get<Scale>();
    if (scale == exact) return in.read(floats, 4 * count);
    if (const std::byte* steps = in.take(count))
      dequantize(reinterpret_cast<const std::int8_t*>(steps), count, scale, floats);
  }
};

struct RoundBlock {
  static HWY_INLINE void run(std::byte* floats, std::size_t count) {
    const Scale scale = scale_for(floats, count);
    if (scale == exact) return;
    std::array<std::int8_t, int8_block> steps;
    quantize(floats, count, scale, steps.data());
    dequantize(steps.data(), count, scale, floats);
  }
};

template <class Block, class Byte>
HWY_INLINE void for_each_block(std::span<Byte> floats, std::size_t phase, auto&... cursor) {
  const std::size_t count = floats.size() / 4;
  std::size_t at = std::min((int8_block - phase) % int8_block, count);
  if (at > 0) Block::run(floats.data(), at, cursor...);
  for (; at + int8_block <= count; at += int8_block)
    Block::run(floats.data() + 4 * at, int8_block, cursor...);
  if (at < count) Block::run(floats.data() + 4 * at, count - at, cursor...);
}

// The cursors are copied, so that they can stay in registers.
Writer write_blocks(Bytes floats, std::size_t phase, const Writer& out) {
  Writer own = out;
  for_each_block<WriteBlock>(floats, phase, own);
  return own;
}

Reader read_blocks(const Reader& in, std::size_t phase, std::span<std::byte> floats) {
  Reader own = in;
  for_each_block<ReadBlock>(floats, phase, own);
  return own;
}

void round_blocks(std::span<std::byte> floats, std::size_t phase) {
  for_each_block<RoundBlock>(floats, phase);
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(write_blocks);
HWY_EXPORT(read_blocks);
HWY_EXPORT(round_blocks);

void write_int8(Bytes floats, std::size_t phase, Writer& out) {
  out = HWY_DYNAMIC_DISPATCH(write_blocks)(floats, phase, out);
}

void read_int8(Reader& in, std::size_t phase, std::span<std::byte> floats) {
  in = HWY_DYNAMIC_DISPATCH(read_blocks)(in, phase, floats);
}

void round_to_int8(std::span<std::byte> floats, std::size_t phase) {
  HWY_DYNAMIC_DISPATCH(round_blocks)(floats, phase);
}

}  // namespace tutti::core
#endif

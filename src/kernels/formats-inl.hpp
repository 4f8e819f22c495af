// How each element type gets from memory into vectors, and back.
//
// A format moves `count` elements at a time. `read` gives a Value to compute with, and `narrow` turns a
// Value into a vector of `Stored` lanes to store.

// Highway includes this file once for each target.
#if defined(TUTTI_KERNELS_FORMATS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TUTTI_KERNELS_FORMATS_INL_HPP
#undef TUTTI_KERNELS_FORMATS_INL_HPP
#else
#define TUTTI_KERNELS_FORMATS_INL_HPP
#endif

#include "kernels/targets.hpp"

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

inline constexpr std::size_t vector_bytes = hn::MaxLanes(hn::ScalableTag<std::uint8_t>());

template <class D>
inline constexpr std::size_t bytes_of = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);

// Highway reads and writes short vectors through typed pointers, which must be aligned: hence the copies,
// which the compiler removes.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
  if constexpr (bytes_of<D> >= 16) {
    return hn::BitCast(
        d, hn::LoadU(hn::Repartition<std::uint8_t, D>(), reinterpret_cast<const std::uint8_t*>(from)));
  } else {
    alignas(8) hn::TFromD<D> lanes[hn::MaxLanes(D())];
    std::memcpy(lanes, from, sizeof lanes);
    return hn::LoadU(d, lanes);
  }
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> v, std::byte* to) {
  if constexpr (bytes_of<D> >= 16) {
    const hn::Repartition<std::uint8_t, D> bytes;
    hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<std::uint8_t*>(to));
  } else {
    alignas(8) hn::TFromD<D> lanes[hn::MaxLanes(D())];
    hn::StoreU(v, d, lanes);
    std::memcpy(to, lanes, sizeof lanes);
  }
}

/// `to` is aligned to the vector. Only whole registers can go past the caches.
template <class D>
HWY_INLINE void stream(D d, hn::Vec<D> v, std::byte* to) {
  if constexpr (bytes_of<D> >= 16) {
    hn::Stream(v, d, reinterpret_cast<hn::TFromD<D>*>(to));
  } else {
    store(d, v, to);
  }
}

/// Processors disagree on which NaN an operation gives.
template <class V>
HWY_INLINE V canonical(V v) {
  using T = hn::TFromV<V>;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::IfThenElse(hn::IsNaN(v), hn::Set(hn::DFromV<V>(), std::numeric_limits<T>::quiet_NaN()), v);
  } else {
    return v;
  }
}

/// Up to `most` elements, in the order of memory.
template <class T, std::size_t most>
struct Format {
  using Stored = hn::CappedTag<T, most>;
  using Value = hn::Vec<Stored>;
  static constexpr std::size_t count = hn::MaxLanes(Stored());

  static HWY_INLINE Value read(const std::byte* from) { return load(Stored(), from); }
  static HWY_INLINE Value narrow(Value v) { return canonical(v); }
};

/// What the two 16-bit formats share: each element gets an fp32 lane.
template <std::size_t most>
struct Widened {
  using Wide = hn::CappedTag<float, most>;
  using Bits = hn::RebindToSigned<Wide>;
  using Stored = hn::Rebind<std::uint16_t, Wide>;
  using Value = hn::Vec<Wide>;
  static constexpr std::size_t count = hn::MaxLanes(Wide());
};

template <std::size_t most>
struct Format<BFloat16, most> : Widened<most> {
  using typename Widened<most>::Wide, typename Widened<most>::Bits;
  using typename Widened<most>::Stored, typename Widened<most>::Value;

  static HWY_INLINE Value read(const std::byte* from) {
    const hn::RebindToUnsigned<Wide> u;
    return hn::BitCast(Wide(), hn::ShiftLeft<16>(hn::PromoteTo(u, load(Stored(), from))));
  }

  /// Highway 1.0's own demotion truncates.
  static HWY_INLINE hn::Vec<Stored> narrow(Value v) {
    const hn::RebindToUnsigned<Wide> u;
    const auto bits = hn::BitCast(u, canonical(v));
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(u, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(u, 0x7FFF)), odd));
    return hn::DemoteTo(Stored(), hn::BitCast(Bits(), rounded));
  }
};

template <std::size_t most>
struct Format<Float16, most> : Widened<most> {
  using typename Widened<most>::Wide, typename Widened<most>::Bits;
  using typename Widened<most>::Stored, typename Widened<most>::Value;

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET <= HWY_NEON)
  using Half = hn::Rebind<hwy::float16_t, Wide>;

  static HWY_INLINE Value read(const std::byte* from) {
    return hn::PromoteTo(Wide(), hn::BitCast(Half(), load(Stored(), from)));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(Value v) {
    return hn::BitCast(Stored(), hn::DemoteTo(Half(), canonical(v)));
  }
#else
  // Highway 1.0's emulation neither rounds nor knows infinities and NaN.
  static constexpr std::int32_t rebias = (127 - 15) << 23;

  static HWY_INLINE Value read(const std::byte* from) {
    const Bits i;
    const auto half = hn::BitCast(i, hn::PromoteTo(hn::RebindToUnsigned<Wide>(), load(Stored(), from)));
    const auto magnitude = hn::And(half, hn::Set(i, 0x7FFF));
    const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), hn::Set(i, rebias));
    const auto special = hn::Or(normal, hn::Set(i, 0x7F800000));
    const auto subnormal =
        hn::BitCast(i, hn::Mul(hn::ConvertTo(Wide(), magnitude), hn::Set(Wide(), 0x1p-24F)));
    const auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(i, 0x0400)), subnormal,
                                     hn::IfThenElse(hn::Lt(magnitude, hn::Set(i, 0x7C00)), normal, special));
    return hn::BitCast(Wide(), hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(half, magnitude))));
  }

  static HWY_INLINE hn::Vec<Stored> narrow(Value v) {
    const Bits i;
    const auto bits = hn::BitCast(i, v);
    const auto magnitude = hn::And(bits, hn::Set(i, 0x7FFFFFFF));
    const auto odd = hn::And(hn::ShiftRight<13>(magnitude), hn::Set(i, 1));
    const auto rounded = hn::ShiftRight<13>(hn::Add(hn::Add(magnitude, hn::Set(i, 0xFFF - rebias)), odd));
    const auto normal = hn::Min(rounded, hn::Set(i, 0x7C00));
    // The last place of 0.5 is fp16's least subnormal, so this addition does the rounding.
    const auto offset = hn::Set(Wide(), 0.5F);
    const auto subnormal =
        hn::Sub(hn::BitCast(i, hn::Add(hn::BitCast(Wide(), magnitude), offset)), hn::BitCast(i, offset));
    const auto sign = hn::And(hn::ShiftRight<16>(bits), hn::Set(i, 0x8000));
    const auto number =
        hn::Or(sign, hn::IfThenElse(hn::Lt(magnitude, hn::Set(i, rebias + (1 << 23))), subnormal, normal));
    const auto is_nan = hn::Gt(magnitude, hn::Set(i, 0x7F800000));
    return hn::DemoteTo(Stored(), hn::IfThenElse(is_nan, hn::Set(i, 0x7E00), number));
  }
#endif
};

template <class V>
struct Pair {
  // g++ would compile an implicit constructor for the wrong instruction set on arm64.
  HWY_INLINE Pair() {}
  HWY_INLINE Pair(V even_lanes, V odd_lanes) : even(even_lanes), odd(odd_lanes) {}

  V even, odd;
};

/// A fold does not care which lane holds which element, so it may use a quicker format.
template <class T, std::size_t most>
struct FoldFormat : Format<T, most> {};

#if HWY_TARGET != HWY_SCALAR
/// Even and odd elements apart: a shift and a mask widen them, and nothing is shuffled.
template <std::size_t most>
  requires(most > 1)
struct FoldFormat<BFloat16, most> {
  using Stored = hn::CappedTag<std::uint16_t, most>;
  using Bits = hn::Repartition<std::uint32_t, Stored>;
  using Wide = hn::Repartition<float, Stored>;
  using Value = Pair<hn::Vec<Wide>>;
  static constexpr std::size_t count = hn::MaxLanes(Stored());

  static HWY_INLINE Value read(const std::byte* from) {
    const auto both = load(Bits(), from);
    return {hn::BitCast(Wide(), hn::ShiftLeft<16>(both)),
            hn::BitCast(Wide(), hn::And(both, hn::Set(Bits(), 0xFFFF0000)))};
  }

  /// Rounds in 16-bit lanes, both vectors at once. A NaN that stems from bf16 shows in its upper half.
  static HWY_INLINE hn::Vec<Stored> narrow(Value v) {
    const Stored u;
    const hn::RebindToSigned<Stored> i;
    const auto even = hn::BitCast(Bits(), v.even);
    const auto odd = hn::BitCast(Bits(), v.odd);
    const auto upper = hn::OddEven(hn::BitCast(u, odd), hn::BitCast(u, hn::ShiftRight<16>(even)));
    const auto lower = hn::OddEven(hn::BitCast(u, hn::ShiftLeft<16>(odd)), hn::BitCast(u, even));
    // The top bit of the average is the carry of lower + 0x7FFF + (upper & 1).
    const auto magnitude = hn::And(upper, hn::Set(u, 0x7FFF));
    const auto carry = hn::ShiftRight<15>(hn::AverageRound(lower, hn::Or(magnitude, hn::Set(u, 0x7FFE))));
    const auto is_nan = hn::RebindMask(u, hn::Gt(hn::BitCast(i, magnitude), hn::Set(i, 0x7F80)));
    return hn::IfThenElse(is_nan, hn::Set(u, 0x7FC0), hn::Add(upper, carry));
  }
};
#endif

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

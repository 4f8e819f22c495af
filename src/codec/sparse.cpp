#include "kernels/targets.hpp"

#include <algorithm>
#include <bit>

#include "codec/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/sparse.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

constexpr std::uint8_t longest_gap = 255;

/// A bit for each of up to 64 elements: whether it is not zero.
template <class T>
HWY_INLINE std::uint64_t mask_of(const std::byte* elements, std::size_t count) {
  std::array<std::uint8_t, 64> flags{};
  for (std::size_t i = 0; i < count; ++i) flags[i] = load_as<T>(elements + i * sizeof(T)) != 0 ? 1 : 0;
  std::uint64_t mask = 0;
  // The product gathers the lowest bits of eight bytes in its top byte.
  for (std::size_t i = 0; i < flags.size(); i += 8)
    mask |= load_as<std::uint64_t>(&flags[i]) * 0x0102040810204080 >> 56 << i;
  return mask;
}

template <class T>
Sparse drop(Bytes elements, std::uint8_t* const gaps, std::byte* const values) {
  const std::size_t count = elements.size() / sizeof(T);
  std::uint8_t* next_gap = gaps;
  std::byte* next_value = values;
  std::size_t passed = 0;
  for (std::size_t first = 0; first < count; first += 64) {
    const std::byte* group = elements.data() + first * sizeof(T);
    std::uint64_t mask = count - first >= 64 ? mask_of<T>(group, 64) : mask_of<T>(group, count - first);
    for (; mask != 0; mask &= mask - 1) {
      const std::size_t index = first + std::countr_zero(mask);
      for (; index - passed >= longest_gap; passed += longest_gap) *next_gap++ = longest_gap;
      *next_gap++ = static_cast<std::uint8_t>(index - passed);
      passed = index + 1;
      store_at(next_value, load_as<T>(elements.data() + index * sizeof(T)));
      next_value += sizeof(T);
    }
  }
  return {{gaps, next_gap}, {values, next_value}};
}

template <class T>
bool restore(Sparse sparse, std::span<std::byte> elements) {
  std::ranges::fill(elements, std::byte{});
  std::size_t to = 0;
  std::size_t from = 0;
  for (const std::size_t gap : sparse.gaps) {
    to += gap * sizeof(T);
    if (gap == longest_gap) continue;
    if (to >= elements.size() || from == sparse.values.size()) return false;
    store_at(elements.data() + to, load_as<T>(sparse.values.data() + from));
    to += sizeof(T);
    from += sizeof(T);
  }
  return from == sparse.values.size();
}

Sparse drop_any(Bytes elements, int size, std::uint8_t* gaps, std::byte* values) {
  return with_element(size, [](auto zero) { return drop<decltype(zero)>; })(elements, gaps, values);
}

bool restore_any(const Sparse& sparse, int size, std::span<std::byte> elements) {
  return with_element(size, [](auto zero) { return restore<decltype(zero)>; })(sparse, elements);
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(drop_any);
HWY_EXPORT(restore_any);

bool has_many_zeros(Bytes elements, int element_size) {
  constexpr std::size_t samples = 128;
  const std::size_t step = (elements.size() / element_size / samples | 1) * element_size;
  std::size_t seen = 0;
  std::size_t zeros = 0;
  with_element(element_size, [&](auto zero) {
    for (std::size_t at = 0; at < elements.size(); at += step, ++seen)
      zeros += load_as<decltype(zero)>(elements.data() + at) == 0 ? 1 : 0;
  });
  // Each other element then costs a bit or more.
  return 8 * zeros > seen;
}

Sparse drop_zeros(Bytes elements, int element_size, std::uint8_t* gaps, std::byte* values) {
  return HWY_DYNAMIC_DISPATCH(drop_any)(elements, element_size, gaps, values);
}

bool restore_zeros(const Sparse& sparse, int element_size, std::span<std::byte> elements) {
  return HWY_DYNAMIC_DISPATCH(restore_any)(sparse, element_size, elements);
}

}  // namespace tutti::core
#endif

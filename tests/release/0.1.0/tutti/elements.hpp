// Element types, buffers and operators of the C++ interface. Include <tutti/tutti.hpp>.
#pragma once

#include <tutti/tutti.h>

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace tutti {

class Error : public std::runtime_error {
 public:
  Error(tutti_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] tutti_status status() const noexcept { return status_; }

 private:
  tutti_status status_;
};

/// A setting or one of GCL's options is unknown, malformed, or unfit for the call.
class invalid_option : public Error {
 public:
  explicit invalid_option(const std::string& message) : Error(TUTTI_ERROR_SETTING, message) {}
};

/// Throws the error that a function of the C interface reported.
inline void check(tutti_status status) {
  if (status == TUTTI_SUCCESS) [[likely]]
    return;
  if (status == TUTTI_ERROR_SETTING) throw invalid_option(tutti_last_error());
  throw Error(status, tutti_last_error());
}

/// The bits of 16-bit floats. Specialise `type_of` to use your own classes instead.
struct float16 {
  std::uint16_t bits;
};
struct bfloat16 {
  std::uint16_t bits;
};

template <class T>
inline constexpr tutti_type type_of = TUTTI_OPAQUE;
template <std::integral T>
  requires(sizeof(T) <= 8)
inline constexpr tutti_type type_of<T> =
    static_cast<tutti_type>(2 * std::countr_zero(sizeof(T)) + (std::is_unsigned_v<T> ? 1 : 0));
template <>
inline constexpr tutti_type type_of<std::byte> = TUTTI_UINT8;
template <>
inline constexpr tutti_type type_of<bool> = TUTTI_BOOL;
template <>
inline constexpr tutti_type type_of<float16> = TUTTI_FLOAT16;
template <>
inline constexpr tutti_type type_of<bfloat16> = TUTTI_BFLOAT16;
template <>
inline constexpr tutti_type type_of<float> = TUTTI_FLOAT32;
template <>
inline constexpr tutti_type type_of<double> = TUTTI_FLOAT64;

template <class R>
using element_of = std::ranges::range_value_t<R>;

/// A vector, array or span. A temporary that owns its elements is refused: a request would outlive it.
template <class R>
concept Input = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                std::ranges::borrowed_range<R> && std::is_trivially_copyable_v<element_of<R>>;

template <class R>
concept Output = Input<R> && !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<R>>>;

template <class R, class In>
concept OutputFor = Output<R> && std::same_as<element_of<R>, element_of<In>>;

struct Operator {
  tutti_operator op = TUTTI_SUM;
  double scale = 0;
  tutti_function function = nullptr;
  void* context = nullptr;
  bool commutative = false;

  bool operator==(const Operator&) const = default;
};

inline constexpr Operator sum{TUTTI_SUM};
inline constexpr Operator product{TUTTI_PRODUCT};
inline constexpr Operator min{TUTTI_MIN};
inline constexpr Operator max{TUTTI_MAX};
inline constexpr Operator mean{TUTTI_MEAN};
inline constexpr Operator square_add{TUTTI_SQUARE_ADD};
inline constexpr Operator logical_and{TUTTI_LOGICAL_AND};
inline constexpr Operator logical_or{TUTTI_LOGICAL_OR};
inline constexpr Operator logical_xor{TUTTI_LOGICAL_XOR};
inline constexpr Operator bitwise_and{TUTTI_BITWISE_AND};
inline constexpr Operator bitwise_or{TUTTI_BITWISE_OR};
inline constexpr Operator bitwise_xor{TUTTI_BITWISE_XOR};

/// Each rank's input is multiplied by that rank's `scale`, then summed.
constexpr Operator scaled_sum(double scale) { return {TUTTI_SCALED_SUM, scale}; }

/// An associative `T(T lower_ranks, T higher_ranks)` that captures nothing and does not throw.
template <class T, class F>
  requires std::is_empty_v<F> && std::is_invocable_r_v<T, F, const T&, const T&>
constexpr Operator user_operator(F /*function*/, bool commutative = false) {
  const tutti_function apply = [](const void* left, void* right, std::uint64_t count, void*) noexcept {
    const auto* lower = static_cast<const T*>(left);
    auto* higher = static_cast<T*>(right);
    for (std::uint64_t i = 0; i < count; ++i) higher[i] = F{}(lower[i], higher[i]);
  };
  return {TUTTI_USER, 0, apply, nullptr, commutative};
}

}  // namespace tutti

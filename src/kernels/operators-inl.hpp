// The arithmetic of each operator, on vectors.

// Highway includes this file once for each target.
#if defined(TUTTI_KERNELS_OPERATORS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TUTTI_KERNELS_OPERATORS_INL_HPP
#undef TUTTI_KERNELS_OPERATORS_INL_HPP
#else
#define TUTTI_KERNELS_OPERATORS_INL_HPP
#endif

#include <bit>

#include "kernels/formats-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {

// Steps change one value. All take the same number, which only Multiply and Divide use.

struct Keep {
  template <class V>
  static HWY_INLINE V apply(V v, double /*number*/) {
    return v;
  }
};

struct Multiply {
  template <class V>
  static HWY_INLINE V apply(V v, double number) {
    return hn::Mul(v, hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(number)));
  }
};

struct Divide {
  template <class V>
  static HWY_INLINE V apply(V v, double number) {
    return hn::Div(v, hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(number)));
  }
};

/// For unsigned lanes.
struct Truth {
  template <class V>
  static HWY_INLINE V apply(V v, double /*number*/) {
    return hn::Min(v, hn::Set(hn::DFromV<V>(), 1));
  }
};

/// The power of two that keeps a sum of `ranks` 16-bit floats finite. Up to max_ranks it loses no bit: fp32
/// reaches 16 binary places further down than bf16.
inline double mean_scale(std::size_t ranks) { return 1.0 / static_cast<double>(std::bit_ceil(ranks)); }

/// An operator takes each input through `Before`, combines them, and takes the result through `After`.
struct Plain {
  using Before = Keep;
  using After = Keep;
};

struct Sum : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Add(a, b);
  }
};

struct Mean : Sum {
  using After = Divide;
};

struct ScaledMean : Mean {
  using Before = Multiply;
};

struct Product : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    using T = hn::TFromV<V>;
    if constexpr (std::is_integral_v<T> && (sizeof(T) == 1 || sizeof(T) == 8)) {
      // Highway 1.0 lacks these widths; the compiler vectorises the loop.
      const hn::DFromV<V> d;
      constexpr std::size_t lanes = hn::MaxLanes(hn::DFromV<V>());
      T left[lanes];
      T right[lanes];
      hn::StoreU(a, d, left);
      hn::StoreU(b, d, right);
      for (std::size_t i = 0; i < lanes; ++i) left[i] = static_cast<T>(left[i] * right[i]);
      return hn::LoadU(d, left);
    } else {
      return hn::Mul(a, b);
    }
  }
};

struct Square {
  template <class V>
  static HWY_INLINE V apply(V v, double /*number*/) {
    return Product::combine(v, v);
  }
};

// The processors' own float min and max depend on the order of NaNs and of zeros. Equal values differ at
// most in the sign of zero, which `or` keeps and `and` drops.

struct Min : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
      return hn::IfThenElse(hn::Eq(a, b), hn::Or(a, b),
                            hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b));
    } else {
      return hn::Min(a, b);
    }
  }
};

struct Max : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
      return hn::IfThenElse(hn::Eq(a, b), hn::And(a, b),
                            hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b));
    } else {
      return hn::Max(a, b);
    }
  }
};

struct And : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::And(a, b);
  }
};

struct Or : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Or(a, b);
  }
};

struct Xor : Plain {
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return hn::Xor(a, b);
  }
};

template <class Bitwise>
struct Logical : Bitwise {
  using Before = Truth;
};

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

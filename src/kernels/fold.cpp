// The loops of a fold, and the table that picks one for a type and an operator.
#include "kernels/targets.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fold.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "kernels/operators-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

template <class Step, class V>
HWY_INLINE V apply(V v, double number) {
  return Step::apply(v, number);
}

template <class Step, class V>
HWY_INLINE Pair<V> apply(Pair<V> v, double number) {
  return {Step::apply(v.even, number), Step::apply(v.odd, number)};
}

template <class Op, class V>
HWY_INLINE V combine(V a, V b) {
  return Op::combine(a, b);
}

template <class Op, class V>
HWY_INLINE Pair<V> combine(Pair<V> a, Pair<V> b) {
  return {Op::combine(a.even, b.even), Op::combine(a.odd, b.odd)};
}

/// A fold's fields as local values: stores through std::byte would force every loop to read them again.
/// With `two_inputs`, the inputs' addresses stay in registers too.
template <class T, class Op, bool two_inputs>
class Loop {
 public:
  HWY_INLINE explicit Loop(const Fold& fold)
      : inputs_(fold.inputs),
        first_(inputs_[0]),
        second_(two_inputs ? inputs_[1] : nullptr),
        out_(fold.out),
        copy_(fold.copy) {
    if constexpr (std::is_base_of_v<Mean, Op>) {
      if constexpr (std::is_same_v<Op, ScaledMean>) scale_ = mean_scale(inputs_.size());
      divisor_ = scale_ * static_cast<double>(inputs_.size());
    }
  }

  /// Takes steps of `vectors` vectors of format F from byte `at`, while they end by `end`. Returns where it
  /// stopped. A step reads all that it needs before it writes, which lets outputs be inputs.
  template <class F, std::size_t vectors>
  [[nodiscard]] HWY_INLINE std::size_t run(std::size_t at, std::size_t end, bool streaming) const {
    constexpr std::size_t width = F::count * sizeof(T);
    const typename F::Stored d;
    for (; at + vectors * width <= end; at += vectors * width) {
      typename F::Value partial[vectors];
#pragma GCC unroll 8
      for (std::size_t v = 0; v < vectors; ++v) partial[v] = read<F>(first_ + at + v * width);
      for (std::size_t k = 1; k < (two_inputs ? 2 : inputs_.size()); ++k) {
        const std::byte* input = (two_inputs ? second_ : inputs_[k]) + at;
#pragma GCC unroll 8
        for (std::size_t v = 0; v < vectors; ++v)
          partial[v] = combine<Op>(partial[v], read<F>(input + v * width));
      }
      hn::Vec<typename F::Stored> result[vectors];
#pragma GCC unroll 8
      for (std::size_t v = 0; v < vectors; ++v)
        result[v] = F::narrow(apply<typename Op::After>(partial[v], divisor_));
      if (streaming) {
#pragma GCC unroll 8
        for (std::size_t v = 0; v < vectors; ++v) stream(d, result[v], out_ + at + v * width);
      } else {
#pragma GCC unroll 8
        for (std::size_t v = 0; v < vectors; ++v) store(d, result[v], out_ + at + v * width);
      }
      if (copy_ != nullptr) {
#pragma GCC unroll 8
        for (std::size_t v = 0; v < vectors; ++v) store(d, result[v], copy_ + at + v * width);
      }
    }
    return at;
  }

 private:
  template <class F>
  HWY_INLINE typename F::Value read(const std::byte* from) const {
    return apply<typename Op::Before>(F::read(from), scale_);
  }

  std::span<const std::byte* const> inputs_;
  const std::byte* first_;
  const std::byte* second_;
  std::byte* out_;
  std::byte* copy_;
  double scale_ = 1;
  double divisor_ = 1;
};

/// The body's step: four registers of each input, so that several of its cache lines are in flight.
constexpr std::size_t step_bytes = 4 * vector_bytes;

/// What is too short for the body: tiny folds, heads and tails.
template <class T, class Op, bool two_inputs>
HWY_NOINLINE void fold_edge(const Fold& fold, std::size_t at, std::size_t end) {
  const Loop<T, Op, two_inputs> loop(fold);
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    at = loop.template run<FoldFormat<T, 16 / sizeof(T)>, 1>(at, end, false);
    if constexpr (two_inputs) at = loop.template run<FoldFormat<T, 8 / sizeof(T)>, 1>(at, end, false);
  }
  static_cast<void>(loop.template run<Format<T, 1>, 1>(at, end, false));
}

template <class T, class Op, bool two_inputs>
HWY_NOINLINE void fold_body(const Fold& fold, std::size_t end) {
  using F = FoldFormat<T, vector_bytes / sizeof(T)>;
  const auto address = reinterpret_cast<std::uintptr_t>(fold.out);
  // No whole number of elements leads from a misaligned one to a cache line.
  const bool streaming = fold.stream && address % sizeof(T) == 0;
  std::size_t at = streaming ? std::min(end, -address % cache_line) : 0;
  if (at > 0) fold_edge<T, Op, two_inputs>(fold, 0, at);
  at = Loop<T, Op, two_inputs>(fold).template run<F, step_bytes / (F::count * sizeof(T))>(at, end, streaming);
  if (at < end) fold_edge<T, Op, two_inputs>(fold, at, end);
  if (streaming) hwy::FlushStream();
}

template <class T, class Op, bool two_inputs>
HWY_INLINE void fold_bytes(const Fold& fold, std::size_t bytes) {
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    if (bytes >= step_bytes) return fold_body<T, Op, two_inputs>(fold, bytes);
  }
  fold_edge<T, Op, two_inputs>(fold, 0, bytes);
}

/// `size` is that of the caller's elements: bitwise operators treat them all as bytes.
template <class T, class Op, std::size_t size = sizeof(T)>
void kernel(const Fold& fold) {
  // Float sums and means carry nearly all traffic, so only they earn a second set of loops.
  if constexpr (std::is_base_of_v<Sum, Op> && !std::is_integral_v<T>) {
    if (fold.inputs.size() == 2) return fold_bytes<T, Op, true>(fold, fold.count * size);
  }
  fold_bytes<T, Op, false>(fold, fold.count * size);
}

/// No vector unit divides integers, so this takes a second pass.
template <class T, Type type>
void integer_mean(const Fold& fold) {
  const int inputs = static_cast<int>(fold.inputs.size());
  kernel<std::make_unsigned_t<T>, Sum>({.inputs = fold.inputs, .count = fold.count, .out = fold.out});
  finish({.type = type, .op = Operator::mean, .ranks = inputs, .inputs = inputs}, fold.out, fold.out,
         fold.count);
  if (fold.copy != nullptr && fold.count > 0) std::memmove(fold.copy, fold.out, fold.count * sizeof(T));
}

template <class T, Type type>
FoldKernel integer_kernel(Operator op) {
  // Wrapping arithmetic is the same with and without a sign.
  using Unsigned = std::make_unsigned_t<T>;
  switch (op) {
    case Operator::sum:
      return kernel<Unsigned, Sum>;
    case Operator::product:
      return kernel<Unsigned, Product>;
    case Operator::min:
      return kernel<T, Min>;
    case Operator::max:
      return kernel<T, Max>;
    case Operator::mean:
      return integer_mean<T, type>;
    case Operator::logical_and:
      return kernel<Unsigned, Logical<And>>;
    case Operator::logical_or:
      return kernel<Unsigned, Logical<Or>>;
    case Operator::logical_xor:
      return kernel<Unsigned, Logical<Xor>>;
    case Operator::bitwise_and:
      return kernel<std::uint8_t, And, sizeof(T)>;
    case Operator::bitwise_or:
      return kernel<std::uint8_t, Or, sizeof(T)>;
    case Operator::bitwise_xor:
      return kernel<std::uint8_t, Xor, sizeof(T)>;
    default:
      return nullptr;
  }
}

template <class T>
FoldKernel float_kernel(Operator op) {
  switch (op) {
    case Operator::sum:
      return kernel<T, Sum>;
    case Operator::product:
      return kernel<T, Product>;
    case Operator::min:
      return kernel<T, Min>;
    case Operator::max:
      return kernel<T, Max>;
    // A sum of fp16 cannot leave fp32's range, so scaling it would change no bit.
    case Operator::mean:
      return kernel<T, std::conditional_t<std::is_same_v<T, BFloat16>, ScaledMean, Mean>>;
    default:
      return nullptr;
  }
}

FoldKernel boolean_kernel(Operator op) {
  using enum Operator;
  if (is_one_of(op, sum, max, logical_or, bitwise_or)) return kernel<std::uint8_t, Logical<Or>>;
  if (is_one_of(op, product, min, logical_and, bitwise_and)) return kernel<std::uint8_t, Logical<And>>;
  if (is_one_of(op, logical_xor, bitwise_xor)) return kernel<std::uint8_t, Logical<Xor>>;
  return nullptr;
}

FoldKernel find_kernel(Type type, Operator op) {
  switch (type) {
    case Type::int8:
      return integer_kernel<std::int8_t, Type::int8>(op);
    case Type::uint8:
      return integer_kernel<std::uint8_t, Type::uint8>(op);
    case Type::int16:
      return integer_kernel<std::int16_t, Type::int16>(op);
    case Type::uint16:
      return integer_kernel<std::uint16_t, Type::uint16>(op);
    case Type::int32:
      return integer_kernel<std::int32_t, Type::int32>(op);
    case Type::uint32:
      return integer_kernel<std::uint32_t, Type::uint32>(op);
    case Type::int64:
      return integer_kernel<std::int64_t, Type::int64>(op);
    case Type::uint64:
      return integer_kernel<std::uint64_t, Type::uint64>(op);
    case Type::float16:
      return float_kernel<Float16>(op);
    case Type::bfloat16:
      return float_kernel<BFloat16>(op);
    case Type::float32:
      return float_kernel<float>(op);
    case Type::float64:
      return float_kernel<double>(op);
    case Type::boolean:
      return boolean_kernel(op);
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(find_kernel);

FoldKernel fold_kernel(Type type, Operator op) {
  const FoldKernel kernel = HWY_DYNAMIC_DISPATCH(find_kernel)(type, op);
  if (kernel == nullptr) fail(Status::internal, "no kernel folds {} with {}", name_of(type), name_of(op));
  return kernel;
}

}  // namespace tutti::core
#endif

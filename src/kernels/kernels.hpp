// Vectorised arithmetic and copies on host memory, dispatched for the processor at run time.
//
// Buffers may have any alignment, also less than an element's. Results are the same bits on every
// instruction set, in a vector's body and in its tail: integers wrap; 16-bit floats accumulate in fp32 and
// round once, to nearest even; a NaN wins min and max, and every NaN result is the positive quiet one;
// -0 is below +0; logical operators and all operators on bool read any non-zero as true and give 0 or 1.
#pragma once

#include <cstddef>
#include <span>

#include "base/types.hpp"

namespace tutti::core {

/// out[i] = ((inputs[0][i] op inputs[1][i]) op inputs[2][i]) ..., for one input or more.
/// `out` and `copy` may each be exactly one of the inputs, but may not overlap one in any other way.
struct Fold {
  std::span<const std::byte* const> inputs;
  std::size_t count = 0;
  std::byte* out = nullptr;
  std::byte* copy = nullptr;  ///< If set, it gets the result too, in the same pass.
  bool stream = false;        ///< Write `out` past the caches where possible, and fence those stores.
};

using FoldKernel = void (*)(const Fold&);

/// For any operator that fits the type, but for `user`, `scaled_sum` and `square_add`. A mean divides by the
/// number of inputs, and gives exactly what `prepare`, a sum and `finish` give.
FoldKernel fold_kernel(Type type, Operator op);

/// The type in which partial results of `type` lose nothing: fp32 for 16-bit floats.
constexpr Type wide_type(Type type) { return is_float16(type) ? Type::float32 : type; }

/// The operator that combines what `prepare` made.
constexpr Operator combining_operator(Operator op) {
  return is_one_of(op, Operator::mean, Operator::scaled_sum, Operator::square_add) ? Operator::sum : op;
}

/// A reduction in three stages, for algorithms that pass partial results on: every rank prepares its input,
/// partial results are folded as `wide_type` with `combining_operator`, and each result is finished.
struct Stages {
  Type type = Type::float32;
  Operator op = Operator::sum;  ///< Not `user`.
  double scale = 1;             ///< For `scaled_sum`; rounded to the wide type.
  int ranks = 1;                ///< The most inputs of any result; the same on all ranks.
  int inputs = 1;               ///< The inputs of this rank's result, by which a mean divides.
};

/// Widens, and then scales, squares or turns into 0 or 1, as the operator asks. A mean of 16-bit floats is
/// scaled by the power of two that keeps a sum of `ranks` finite.
void prepare(const Stages& stages, const std::byte* in, std::byte* wide, std::size_t count);

/// Divides a mean, undoing the scale of `prepare`, and narrows.
void finish(const Stages& stages, const std::byte* wide, std::byte* out, std::size_t count);

/// memcpy that writes past the caches, and fences those stores.
void stream_copy(std::byte* to, const std::byte* from, std::size_t bytes);

/// `count` runs of `length` bytes each.
struct StridedCopy {
  std::byte* to;
  std::ptrdiff_t to_stride;
  const std::byte* from;
  std::ptrdiff_t from_stride;
  std::size_t length;
  std::size_t count;
};
void copy_strided(const StridedCopy& copy);

}  // namespace tutti::core

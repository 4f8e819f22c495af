// The first and the last stage of a reduction whose partial results travel.
#include "kernels/targets.hpp"

#include <cstring>

#include "base/error.hpp"
#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stages.cpp"
#include <hwy/foreach_target.h>

#include "base/copy.hpp"
#include "kernels/operators-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

struct Arrays {
  const std::byte* in;
  std::byte* out;
  std::size_t count;
};

template <class In, class Out, class Step, std::size_t most>
HWY_INLINE std::size_t convert_from(std::size_t at, Arrays arrays, double number) {
  using From = Format<In, most>;
  using To = Format<Out, most>;
  for (; at + From::count <= arrays.count; at += From::count) {
    const auto value = Step::apply(From::read(arrays.in + at * sizeof(In)), number);
    store(typename To::Stored(), To::narrow(value), arrays.out + at * sizeof(Out));
  }
  return at;
}

template <class In, class Out, class Step>
void convert(Arrays arrays, double number = 1) {
  const std::size_t at = convert_from<In, Out, Step, vector_bytes>(0, arrays, number);
  convert_from<In, Out, Step, 1>(at, arrays, number);
}

void copy(Arrays arrays, Type type) {
  if (arrays.in != arrays.out && arrays.count > 0)
    copy_bytes(arrays.out, arrays.in, arrays.count * size_of(type));
}

double scale_of_mean(const Stages& stages) { return is_float16(stages.type) ? mean_scale(stages.ranks) : 1; }

template <class T, class Wide>
void prepare_floats(const Stages& stages, Arrays arrays) {
  switch (stages.op) {
    case Operator::mean:
      return convert<T, Wide, Multiply>(arrays, scale_of_mean(stages));
    case Operator::scaled_sum:
      return convert<T, Wide, Multiply>(arrays, stages.scale);
    case Operator::square_add:
      return convert<T, Wide, Square>(arrays);
    default:
      return convert<T, Wide, Keep>(arrays);
  }
}

template <class Unsigned>
void prepare_integers(const Stages& stages, Arrays arrays) {
  if (stages.op == Operator::square_add) return convert<Unsigned, Unsigned, Square>(arrays);
  if (is_logical(stages.op) || stages.type == Type::boolean)
    return convert<Unsigned, Unsigned, Truth>(arrays);
  copy(arrays, stages.type);
}

void prepare_any(const Stages& stages, const std::byte* in, std::byte* wide, std::size_t count) {
  const Arrays arrays{in, wide, count};
  switch (stages.type) {
    case Type::int8:
    case Type::uint8:
    case Type::boolean:
      return prepare_integers<std::uint8_t>(stages, arrays);
    case Type::int16:
    case Type::uint16:
      return prepare_integers<std::uint16_t>(stages, arrays);
    case Type::int32:
    case Type::uint32:
      return prepare_integers<std::uint32_t>(stages, arrays);
    case Type::int64:
    case Type::uint64:
      return prepare_integers<std::uint64_t>(stages, arrays);
    case Type::float16:
      return prepare_floats<Float16, float>(stages, arrays);
    case Type::bfloat16:
      return prepare_floats<BFloat16, float>(stages, arrays);
    case Type::float32:
      return prepare_floats<float, float>(stages, arrays);
    case Type::float64:
      return prepare_floats<double, double>(stages, arrays);
    case Type::opaque:
      fail(Status::internal, "no kernel prepares opaque elements");
  }
}

template <class T, class Wide>
void finish_floats(const Stages& stages, Arrays arrays) {
  if (stages.op != Operator::mean) return convert<Wide, T, Keep>(arrays);
  // The divisor is exact, so one division both divides and undoes the scale.
  convert<Wide, T, Divide>(arrays, stages.inputs * scale_of_mean(stages));
}

template <class T>
void finish_integers(const Stages& stages, Arrays arrays) {
  if (stages.op != Operator::mean) return copy(arrays, stages.type);
  // The number of inputs may not fit in T.
  const auto divisor = static_cast<std::common_type_t<T, int>>(stages.inputs);
  for (std::size_t at = 0; at < arrays.count * sizeof(T); at += sizeof(T)) {
    T value;
    std::memcpy(&value, arrays.in + at, sizeof value);
    value = static_cast<T>(value / divisor);
    std::memcpy(arrays.out + at, &value, sizeof value);
  }
}

void finish_any(const Stages& stages, const std::byte* wide, std::byte* out, std::size_t count) {
  const Arrays arrays{wide, out, count};
  switch (stages.type) {
    case Type::int8:
      return finish_integers<std::int8_t>(stages, arrays);
    case Type::uint8:
      return finish_integers<std::uint8_t>(stages, arrays);
    case Type::int16:
      return finish_integers<std::int16_t>(stages, arrays);
    case Type::uint16:
      return finish_integers<std::uint16_t>(stages, arrays);
    case Type::int32:
      return finish_integers<std::int32_t>(stages, arrays);
    case Type::uint32:
      return finish_integers<std::uint32_t>(stages, arrays);
    case Type::int64:
      return finish_integers<std::int64_t>(stages, arrays);
    case Type::uint64:
      return finish_integers<std::uint64_t>(stages, arrays);
    case Type::float16:
      return finish_floats<Float16, float>(stages, arrays);
    case Type::bfloat16:
      return finish_floats<BFloat16, float>(stages, arrays);
    case Type::float32:
      return finish_floats<float, float>(stages, arrays);
    case Type::float64:
      return finish_floats<double, double>(stages, arrays);
    case Type::boolean:
      return copy(arrays, stages.type);
    case Type::opaque:
      fail(Status::internal, "no kernel finishes opaque elements");
  }
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(prepare_any);
HWY_EXPORT(finish_any);

void prepare(const Stages& stages, const std::byte* in, std::byte* wide, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(prepare_any)(stages, in, wide, count);
}

void finish(const Stages& stages, const std::byte* wide, std::byte* out, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(finish_any)(stages, wide, out, count);
}

}  // namespace tutti::core
#endif

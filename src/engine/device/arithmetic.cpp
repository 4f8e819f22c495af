// The folds and stages of kernels.hpp, as passes on a device.
#include <bit>

#include "engine/device/device_context.hpp"

namespace tutti::core {
namespace {

using Before = Reduction::Before;
using Combine = Reduction::Combine;

Combine combine_of(Type type, Operator op) {
  using enum Operator;
  if (is_one_of(op, logical_xor, bitwise_xor)) return Combine::bitwise_xor;
  const bool truths = type == Type::boolean;
  if (is_one_of(op, logical_and, bitwise_and) || (truths && is_one_of(op, product, min)))
    return Combine::bitwise_and;
  if (is_one_of(op, logical_or, bitwise_or) || truths) return Combine::bitwise_or;
  return op == product ? Combine::product
         : op == min   ? Combine::min
         : op == max   ? Combine::max
                       : Combine::sum;
}

std::uint64_t bits_of(double number, Type type) {
  return type == Type::float64 ? std::bit_cast<std::uint64_t>(number)
                               : std::bit_cast<std::uint32_t>(static_cast<float>(number));
}

double scale_for_mean(const Stages& stages) {
  return is_float16(stages.type) ? 1.0 / std::bit_ceil(static_cast<unsigned>(stages.ranks)) : 1;
}

Reduction pass_over(const std::byte* in, Type in_type, std::byte* out, Type out_type, std::size_t count) {
  const auto stored = [](Type type) { return type == Type::boolean ? Type::uint8 : type; };
  return {.inputs = {in},
          .out = out,
          .count = count,
          .input_count = 1,
          .in_type = stored(in_type),
          .out_type = stored(out_type)};
}

void add_preparing(const Stages& stages, Reduction& pass) {
  if (is_logical(stages.op) || stages.type == Type::boolean) pass.before = Before::truth;
  if (stages.op == Operator::square_add) pass.before = Before::square;
  if (stages.op == Operator::scaled_sum || (stages.op == Operator::mean && is_float16(stages.type))) {
    pass.before = Before::multiply;
    pass.factor = bits_of(stages.op == Operator::mean ? scale_for_mean(stages) : stages.scale, stages.type);
  }
}

void add_finishing(const Stages& stages, Reduction& pass) {
  if (stages.op != Operator::mean) return;
  pass.divisor =
      is_float(stages.type) ? bits_of(stages.inputs * scale_for_mean(stages), stages.type) : stages.inputs;
}

}  // namespace

void DeviceContext::reduce(const Reduction& reduction) {
  has_unrecorded_work_ = true;
  device_->reduce(reduction);
}

void DeviceContext::prepare(const Stages& stages, const std::byte* in, std::byte* wide, std::size_t count) {
  Reduction pass = pass_over(in, stages.type, wide, wide_type(stages.type), count);
  add_preparing(stages, pass);
  reduce(pass);
}

void DeviceContext::finish(const Stages& stages, const std::byte* wide, std::byte* out, std::size_t count) {
  Reduction pass = pass_over(wide, wide_type(stages.type), out, stages.type, count);
  add_finishing(stages, pass);
  reduce(pass);
}

void DeviceContext::fold(Type type, Operator op, std::span<const std::byte* const> inputs, std::size_t count,
                         std::byte* out) {
  const Stages stages{type, op, 1, static_cast<int>(inputs.size()), static_cast<int>(inputs.size())};
  if (inputs.size() <= Reduction::most_inputs) {
    Reduction pass = pass_over(nullptr, type, out, type, count);
    std::ranges::copy(inputs, pass.inputs);
    pass.input_count = stages.inputs;
    pass.combine = combine_of(type, op);
    add_preparing(stages, pass);
    add_finishing(stages, pass);
    return reduce(pass);
  }
  // The stages give the same bits. The stream is in order, so their scratch can go back at once.
  const Type wide = wide_type(type);
  const std::array partials{scratch_.take(count * size_of(wide)), scratch_.take(count * size_of(wide))};
  prepare(stages, inputs.front(), partials[0].data(), count);
  for (const std::byte* input : inputs.subspan(1)) {
    prepare(stages, input, partials[1].data(), count);
    fold(wide, combining_operator(op),
         std::array<const std::byte*, 2>{partials[0].data(), partials[1].data()}, count, partials[0].data());
  }
  finish(stages, partials[0].data(), out, count);
  for (const std::span<std::byte> partial : partials) scratch_.give(partial);
}

}  // namespace tutti::core

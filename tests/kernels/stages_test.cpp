#include <cmath>
#include <numeric>

#include "kernels/fixture.hpp"

namespace tutti::testing {
namespace {

using core::Operator;
using core::Type;

/// Prepares each input, folds the partial results and finishes, all at an odd address.
::testing::AssertionResult stages_give(const Elements& expected, const core::Stages& stages,
                                       const std::vector<Elements>& inputs) {
  const std::size_t count = expected.size();
  std::vector<Buffer> partials;
  partials.reserve(inputs.size());
  std::vector<const std::byte*> pointers;
  for (const Elements& input : inputs) {
    Buffer& partial = partials.emplace_back(wide_type(stages.type), Elements(count), 3);
    prepare(stages, Buffer(stages.type, input, 1).data(), partial.data(), count);
    pointers.push_back(partial.data());
  }
  // A lone input is never folded.
  if (inputs.size() > 1)
    fold_kernel(wide_type(stages.type), combining_operator(stages.op))({pointers, count, partials[0].data()});
  Buffer out(stages.type, Elements(count, 0x5A), 5);
  finish(stages, partials[0].data(), out.data(), count);
  return out.holds(expected) << ": " << name_of(stages.op) << " of " << inputs.size() << " "
                             << name_of(stages.type);
}

class Stages : public OnEachTarget {};
INSTANTIATE_TEST_SUITE_P(, Stages, OnEachTarget::targets(), OnEachTarget::name);

TEST_P(Stages, MatchTheReference) {
  for (const auto& [type, op] : all_reductions()) {
    for (const int width : {1, 2, 7}) {
      for (const std::size_t count : {0, 1, 15, 64, 203}) {
        const auto inputs = random_inputs(type, width, count);
        ASSERT_TRUE(stages_give(reduce_all(type, op, inputs, 0.3), {type, op, 0.3, 9, width}, inputs));
      }
    }
  }
}

TEST_P(Stages, WidenEvery16BitFloatExactly) {
  Elements every(1 << 16);
  std::iota(every.begin(), every.end(), 0);
  for (const Type type : {Type::float16, Type::bfloat16}) {
    Elements expected = every;
    for (auto& bits : expected) bits = encode(Type::float32, decode(type, bits));
    Buffer wide(Type::float32, Elements(every.size()));
    core::prepare({.type = type}, Buffer(type, every).data(), wide.data(), every.size());
    EXPECT_TRUE(wide.holds(expected)) << name_of(type);
  }
}

TEST_P(Stages, NarrowEveryTieAndItsNeighbours) {
  // Each upper half with the lower halves at which either format, or a subnormal of fp16, changes its mind.
  Elements wide;
  for (std::uint64_t upper = 0; upper < 1 << 16; ++upper) {
    for (std::uint64_t lower = 0; lower < 1 << 16; lower += 0x1000) {
      const std::uint64_t tie = upper << 16 | lower;
      const double size = std::abs(decode(Type::float32, tie));
      if (lower % 0x8000 != 0 && !(size > 0x1p-26 && size < 0x1p17)) continue;
      wide.insert(wide.end(), {(tie - 1) & 0xFFFFFFFF, tie, tie + 1});
    }
  }
  for (const Type type : {Type::float16, Type::bfloat16}) {
    Elements expected = wide;
    for (auto& bits : expected) bits = encode(type, decode(Type::float32, bits));
    Buffer out(type, Elements(wide.size()));
    core::finish({.type = type}, Buffer(Type::float32, wide).data(), out.data(), wide.size());
    EXPECT_TRUE(out.holds(expected)) << name_of(type);
  }
}

TEST_P(Stages, KeepExtremeMeansInTheLargestJob) {
  for (const auto& [type, largest] : {std::pair{Type::float16, 0x7BFFU}, {Type::bfloat16, 0x7F7FU}}) {
    for (const std::uint64_t bits : {1U, largest}) {
      const Elements same(19, bits);
      EXPECT_TRUE(stages_give(same, {type, Operator::mean, 1, core::max_ranks, 3}, {same, same, same}));
      EXPECT_TRUE(stages_give(same, {type, Operator::mean, 1, 3, 3}, {same, same, same}));
    }
  }
}

}  // namespace
}  // namespace tutti::testing

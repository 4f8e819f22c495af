#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "kernels/fixture.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

using core::Operator;
using core::Type;
using ::testing::AssertionResult;

constexpr std::array float_types{Type::float16, Type::bfloat16, Type::float32, Type::float64};
constexpr int apart = -1;
constexpr int none = -2;

struct Placement {
  std::size_t offset = 0;  ///< Of `out`; the others lie further on.
  int out = apart;         ///< Or the input that it is.
  int copy = none;
  bool stream = false;
};

AssertionResult folds_to(const Elements& expected, Type type, Operator op,
                         const std::vector<Elements>& inputs, Placement place = {}) {
  std::vector<Buffer> buffers;
  buffers.reserve(inputs.size());
  std::vector<const std::byte*> pointers(inputs.size());
  for (std::size_t k = 0; k < inputs.size(); ++k)
    pointers[k] = buffers.emplace_back(type, inputs[k], place.offset * (k + 1)).data();
  Buffer own_out(type, Elements(expected.size(), 0x5A), place.offset);
  Buffer own_copy(type, Elements(expected.size(), 0x5A), 3 * place.offset);
  Buffer& out = place.out >= 0 ? buffers[place.out] : own_out;
  Buffer& copy = place.copy >= 0 ? buffers[place.copy] : own_copy;
  fold_kernel(type, op)(
      {pointers, expected.size(), out.data(), place.copy == none ? nullptr : copy.data(), place.stream});

  AssertionResult result = out.holds(expected);
  if (result && place.copy != none) result = copy.holds(expected) << " in the copy";
  for (std::size_t k = 0; result && k < inputs.size(); ++k) {
    if (&buffers[k] != &out && &buffers[k] != &copy) result = buffers[k].holds(inputs[k]) << " in an input";
  }
  return result << ": " << name_of(op) << " of " << inputs.size() << " " << name_of(type) << ", offset "
                << place.offset << ", out " << place.out << ", copy " << place.copy << ", stream "
                << place.stream;
}

/// The count reaches the body and every kind of tail, on every target.
AssertionResult always_folds_to(double expected, Type type, Operator op, const std::vector<double>& values) {
  constexpr std::size_t count = 255;
  std::vector<Elements> inputs(values.size());
  for (std::size_t k = 0; k < values.size(); ++k) inputs[k].assign(count, encode(type, values[k]));
  return folds_to(Elements(count, encode(type, expected)), type, op, inputs);
}

auto foldable() {
  auto all = all_reductions();
  std::erase_if(all,
                [](auto pair) { return is_one_of(pair.second, Operator::scaled_sum, Operator::square_add); });
  return all;
}

class Fold : public OnEachTarget {};
INSTANTIATE_TEST_SUITE_P(, Fold, OnEachTarget::targets(), OnEachTarget::name);

TEST(Reference, KnowsPublishedEncodings) {
  EXPECT_EQ(encode(Type::float16, 65504), 0x7BFF);
  EXPECT_EQ(encode(Type::float16, 65520), 0x7C00);
  EXPECT_EQ(encode(Type::float16, -0x1p-24), 0x8001);
  EXPECT_EQ(encode(Type::bfloat16, 3.14159), 0x4049);
  EXPECT_EQ(encode(Type::bfloat16, NAN), 0x7FC0);
  EXPECT_EQ(encode(Type::float32, 0.1), 0x3DCCCCCD);
  EXPECT_EQ(decode(Type::float64, 0x3FB999999999999A), 0.1);
}

TEST(FoldKernel, RefusesOperatorsThatItCannotFold) {
  EXPECT_THROW(fold_kernel(Type::float32, Operator::bitwise_or), core::Error);
  EXPECT_THROW(fold_kernel(Type::float32, Operator::scaled_sum), core::Error);
  EXPECT_THROW(fold_kernel(Type::opaque, Operator::user), core::Error);
}

TEST_P(Fold, MatchesTheReferenceAtAwkwardCounts) {
  std::vector<std::size_t> counts{0, 1, 2, 3, 7, 8, 17, 31, 64, 127, 129, 256, 333};
  if (full_run()) {
    counts.resize(600);
    std::iota(counts.begin(), counts.end(), 0);
  }
  for (const auto& [type, op] : foldable()) {
    for (const std::size_t width : {1, 2, 3, 16}) {
      for (const std::size_t count : counts) {
        const auto inputs = random_inputs(type, width, count);
        ASSERT_TRUE(folds_to(reduce_all(type, op, inputs), type, op, inputs));
      }
    }
  }
}

TEST_P(Fold, WorksMisalignedInPlaceCopiedAndStreamed) {
  for (const auto& [type, op] : foldable()) {
    for (const int width : {2, 3}) {
      for (const std::size_t bytes : {24, 72, 600}) {
        const auto inputs = random_inputs(type, width, bytes / size_of(type));
        const auto expected = reduce_all(type, op, inputs);
        for (const std::size_t offset : {0, 1, 2, 8, 60}) {
          for (const auto& [out, copy] : {std::pair{apart, apart}, {0, none}, {apart, 1}, {width - 1, 0}}) {
            ASSERT_TRUE(folds_to(expected, type, op, inputs, {offset, out, copy, false}));
            ASSERT_TRUE(folds_to(expected, type, op, inputs, {offset, out, copy, true}));
          }
        }
      }
    }
  }
}

TEST_P(Fold, HandlesEvery16BitFloat) {
  Elements every(1 << 16);
  std::iota(every.begin(), every.end(), 0);
  Elements next = every;
  std::rotate(next.begin(), next.begin() + 1, next.end());
  for (const Type type : {Type::float16, Type::bfloat16}) {
    ASSERT_TRUE(folds_to(reduce_all(type, Operator::sum, {every}), type, Operator::sum, {every}));
    // The sum and the mean of neighbours are ties.
    for (const Elements& other : {next, random_elements(type, every.size(), 1)}) {
      for (const Operator op :
           {Operator::sum, Operator::product, Operator::min, Operator::max, Operator::mean}) {
        ASSERT_TRUE(folds_to(reduce_all(type, op, {every, other}), type, op, {every, other}));
      }
    }
  }
}

TEST_P(Fold, RoundsOnceToNearestEven) {
  for (const auto& [type, big] : {std::pair{Type::float16, 2048.0}, {Type::bfloat16, 256.0}}) {
    EXPECT_TRUE(always_folds_to(big, type, Operator::sum, {big, 1}));
    EXPECT_TRUE(always_folds_to(big + 4, type, Operator::sum, {big, 3}));
    EXPECT_TRUE(always_folds_to(big + 2, type, Operator::sum, {big, 1, 1}));
    EXPECT_TRUE(always_folds_to(big + 2, type, Operator::sum, {big, 1, 0x1p-10}));
  }
}

TEST_P(Fold, AddsFromLeftToRight) {
  EXPECT_TRUE(always_folds_to(0, Type::float32, Operator::sum, {1, 0x1p30, -0x1p30}));
  EXPECT_TRUE(always_folds_to(1, Type::float32, Operator::sum, {0x1p30, -0x1p30, 1}));
}

TEST_P(Fold, NanWinsInAnyOrder) {
  for (const Type type : float_types) {
    for (const Operator op : {Operator::min, Operator::max, Operator::sum}) {
      EXPECT_TRUE(always_folds_to(NAN, type, op, {NAN, 1, -INFINITY}));
      EXPECT_TRUE(always_folds_to(NAN, type, op, {1, NAN, INFINITY}));
      EXPECT_TRUE(always_folds_to(NAN, type, op, {1, NAN}));
    }
    EXPECT_TRUE(always_folds_to(NAN, type, Operator::sum, {INFINITY, -INFINITY}));
  }
}

TEST_P(Fold, KeepsTheSignOfZero) {
  for (const Type type : float_types) {
    for (const double zero : {0.0, -0.0}) {
      EXPECT_TRUE(always_folds_to(-0.0, type, Operator::min, {zero, -zero}));
      EXPECT_TRUE(always_folds_to(0.0, type, Operator::max, {zero, -zero}));
      EXPECT_TRUE(always_folds_to(zero, type, Operator::sum, {zero, zero}));
    }
  }
}

TEST_P(Fold, MeansOf16BitFloatsNeitherOverflowNorUnderflow) {
  for (const auto& [type, value] : {std::pair{Type::float16, 65504.0},
                                    {Type::float16, 0x1p-24},
                                    {Type::bfloat16, 0x1.FEp127},
                                    {Type::bfloat16, 0x1p-133}}) {
    for (const std::size_t width : {2, 3, 16, 1000}) {
      EXPECT_TRUE(always_folds_to(value, type, Operator::mean, std::vector(width, value)));
    }
  }
}

TEST_P(Fold, DividesByMoreInputsThanAByteCounts) {
  for (const Type type : {Type::int8, Type::uint8}) {
    const auto inputs = random_inputs(type, 256, 40);
    EXPECT_TRUE(folds_to(Elements(40, 0), type, Operator::mean, inputs));
  }
}

TEST_P(Fold, StreamCopyCopiesAtAnyAlignment) {
  for (const std::size_t bytes : {0, 1, 63, 64, 65, 127, 128, 5001}) {
    const Elements data = random_elements(Type::uint8, bytes, bytes);
    for (std::size_t offset = 0; offset < core::cache_line; ++offset) {
      Buffer from(Type::uint8, data, 7);
      Buffer to(Type::uint8, Elements(bytes, 0x5A), offset);
      core::stream_copy(to.data(), from.data(), bytes);
      ASSERT_TRUE(to.holds(data)) << "at offset " << offset;
    }
  }
}

}  // namespace
}  // namespace tutti::testing

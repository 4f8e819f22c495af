// The benchmark must notice wrong results.
#include "bench/checker.hpp"

#include <gmock/gmock.h>

#include <functional>

#include "bench/measure.hpp"
#include "bench/numbers.hpp"

namespace {
/// Runs in place of the benchmark's own calls, which are the only ones on int32.
std::function<void(const std::function<void()>& run, const tutti_buffers& buffers)> saboteur;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker chooses these names.
extern "C" tutti_status __real_tutti_run(tutti_comm* comm, const tutti_call* call);
extern "C" tutti_status __wrap_tutti_run(tutti_comm* comm, const tutti_call* call) {
  if (!saboteur || call->type != TUTTI_INT32) return __real_tutti_run(comm, call);
  saboteur([&] { tutti::check(__real_tutti_run(comm, call)); }, call->buffers[0]);
  return TUTTI_SUCCESS;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tutti::cli {
namespace {

using core::Type;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::ThrowsMessage;

std::uint64_t stored(Type type, double value) {
  std::array<std::byte, 8> element{};
  store(type, value, element.data());
  return bits_of(type, element.data());
}

void measure_once() {
  Communicator world = join();
  measure(world, {.type = Type::int32}, 400, {.time = {}, .calls = 5});
}

TEST(Checker, WritesNumbersInEveryFormat) {
  EXPECT_EQ(stored(Type::float16, 1.5), 0x3e00);
  EXPECT_EQ(stored(Type::float16, 0x1p-24), 1);
  EXPECT_EQ(stored(Type::bfloat16, 127), 0x42fe);
  EXPECT_EQ(stored(Type::float32, 0.375), std::bit_cast<std::uint32_t>(0.375F));
  EXPECT_EQ(stored(Type::float64, 0.1), std::bit_cast<std::uint64_t>(0.1));
  EXPECT_EQ(stored(Type::uint8, 257), 1);
  EXPECT_EQ(stored(Type::boolean, 2), 1);
}

TEST(Checker, AcceptsOnlyTheSumOfEveryRank) {
  constexpr int ranks = 11;
  constexpr std::size_t count = 3 * Checker::period;
  Checker checker({}, ranks);
  const Shape shape = shape_of(core::Operation::allreduce, count, 0, ranks, 0);
  std::vector<float> input(count);
  std::vector<float> sum(count);
  const auto find_wrong = [&](std::uint64_t shift) {
    return checker.find_wrong(std::as_bytes(std::span(sum)).data(), shape, shift);
  };
  for (int rank = 0; rank < ranks; ++rank) {
    EXPECT_NE(find_wrong(5), std::nullopt);
    checker.write_input(std::as_writable_bytes(std::span(input)).data(), count, rank, 5);
    for (std::size_t i = 0; i < count; ++i) sum[i] += input[i];
  }
  EXPECT_EQ(find_wrong(5), std::nullopt);
  EXPECT_NE(find_wrong(6), std::nullopt);
  sum.back() += 1;
  EXPECT_THAT(find_wrong(5), Optional(HasSubstr("element 6116 ")));
}

TEST(Measure, FailsOnOneWrongBit) {
  saboteur = [](const auto& run, const tutti_buffers& buffers) {
    run();
    static_cast<std::int32_t*>(buffers.receive)[99] ^= 1;
  };
  EXPECT_THAT(measure_once, ThrowsMessage<std::runtime_error>(HasSubstr("element 99 ")));
}

TEST(Measure, FailsOnAStaleResult) {
  saboteur = [calls = 0](const auto& run, const tutti_buffers& /*buffers*/) mutable {
    if (++calls != 5) run();
  };
  EXPECT_THAT(measure_once,
              ThrowsMessage<std::runtime_error>(HasSubstr("wrong result on rank 0 in call 5 ")));
}

}  // namespace
}  // namespace tutti::cli

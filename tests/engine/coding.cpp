// Lossless coding and quantize=int8, in jobs.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>

#include "support/checker.hpp"
#include "support/report.hpp"

namespace tutti::testing {
namespace {

/// Any rank can make any other's.
std::vector<float> normal_numbers(int rank, std::size_t count) {
  std::mt19937 random(rank);
  std::normal_distribution<float> normal;
  std::vector<float> numbers(count);
  for (float& number : numbers) number = normal(random);
  return numbers;
}

std::uint64_t bytes_saved(tutti_comm* comm) {
  std::uint64_t saved = 0;
  const Json section = section_of(comm);
  for (const Json& group : section["links"]) saved += group["bytes_saved"].get<std::uint64_t>();
  return saved;
}

void expect_same_on_all_ranks(const Member& me, std::span<const std::byte> own) {
  std::vector<std::byte> first(own.begin(), own.end());
  MUST(tutti_broadcast(me.comm, first.data(), first.size(), TUTTI_UINT8, 0));
  EXPECT_TRUE(std::ranges::equal(first, own));
}

/// Each rank's host is a letter.
void run_on_hosts(std::string_view hosts, const std::string& settings, const Body& body) {
  const Store store;
  const auto size = static_cast<int>(hosts.size());
  spawn(Ranks::threads, size, [&](int rank) {
    SCOPED_TRACE(hosts);
    OwnedComm comm;
    MUST(join_store(store, rank, size, settings + " host=" + hosts[rank], comm));
    Member me{comm.get(), rank, size};
    body(me);
  });
}

TEST(Compress, ChangesNoResultOfAnyCollective) {
  std::vector<Case> cases;
  for (int operation = 0; operation < TUTTI_BARRIER; ++operation) {
    for (const tutti_type type : {TUTTI_FLOAT32, TUTTI_BFLOAT16, TUTTI_INT64}) {
      cases.push_back({.operation = tutti_operation(operation),
                       .type = type,
                       .count = 70'001,
                       .root = 1,
                       .in_place = type == TUTTI_FLOAT32,
                       .misalign = type == TUTTI_INT64 ? 1U : 0U,
                       .fused = type == TUTTI_BFLOAT16 ? 3 : 1,
                       .mode = Mode(operation % 4)});
    }
  }
  for (const Link link : {Link::tcp, Link::mixed}) {
    run({.size = 3, .link = link, .settings = "compress=on"}, [&](Member& me) {
      for (const Case& one : cases) check_case(me.comm, one);
      EXPECT_GT(bytes_saved(me.comm), 1'000'000);
    });
  }
}

TEST(Compress, ServesMessagesWhetherOrNotTheirReceiveIsWaiting) {
  run({.link = Link::tcp, .settings = "compress=on"}, [](Member& me) {
    std::size_t total = 0;
    for (const std::size_t count : {2000, 30'000, 50'001, 1'500'000}) {
      for (const bool is_early : {false, true}) {
        std::vector<float> expected = normal_numbers(0, count);
        expected[7] = std::bit_cast<float>(0xFFC12345);
        std::vector<float> data = me.rank == 0 ? expected : std::vector<float>(count);
        const Call call{.operation = me.rank == 0 ? TUTTI_SEND : TUTTI_RECEIVE,
                        .buffers = {data.data(), data.data(), count},
                        .type = TUTTI_FLOAT32,
                        .rank = 1 - me.rank};
        const bool is_first = is_early == (me.rank == 0);
        OwnedRequest request = is_first ? call.start(me.comm) : nullptr;
        MUST(tutti_barrier(me.comm));
        MUST(is_first ? tutti_request_wait(request.get()) : call.run(me.comm));
        EXPECT_EQ(std::memcmp(data.data(), expected.data(), 4 * count), 0);
        total += 4 * count;
      }
    }
    EXPECT_NEAR(static_cast<double>(bytes_saved(me.comm)) / static_cast<double>(total),
                me.rank == 0 ? 0.165 : 0, 0.01);
  });
}

TEST(Compress, LeavesAloneLoopbackByDefaultAndNoiseAlways) {
  run({.link = Link::tcp}, [](Member& me) {
    for (int call = 0; call < 4; ++call) repeat(me.comm, 1, 1'000'000);
    std::vector<std::uint64_t> noise(100'000);
    std::ranges::generate(noise, std::mt19937_64(1));
    const OwnedComm coding = duplicate(me.comm, "compress=on");
    MUST(tutti_broadcast(coding.get(), noise.data(), noise.size(), TUTTI_UINT64, 0));
    EXPECT_EQ(bytes_saved(me.comm), 0);
    // Each sender decides alone.
    repeat(duplicate(me.comm, me.rank == 0 ? "compress=on" : "compress=off").get(), 1, 100'000);
    EXPECT_EQ(bytes_saved(me.comm) > 0, me.rank == 0);
  });
}

TEST(Quantize, AllRanksGetTheSameBitsAfterAtMostTwoRoundings) {
  for (const std::string_view hosts : {"ab", "abc", "abcdefg", "aabb", "abaac"}) {
    run_on_hosts(hosts, "quantize=int8", [&](Member& me) {
      for (const auto& [count, settings] :
           {std::pair{16'385, ""}, {300'007, ""}, {70'001, "slice_size=10004"}}) {
        std::vector<double> sums(count);
        for (int rank = 0; rank < me.size; ++rank)
          std::ranges::transform(sums, normal_numbers(rank, count), sums.begin(), std::plus());
        for (const tutti_operator op : {TUTTI_SUM, TUTTI_MEAN}) {
          std::vector<float> input = normal_numbers(me.rank, count);
          std::vector<float> apart(count);
          std::vector<float>& result = (op == TUTTI_SUM) == (count % 3 == 1) ? input : apart;
          MUST((Call{.buffers = {input.data(), result.data(), input.size()},
                     .type = TUTTI_FLOAT32,
                     .op = op,
                     .options = {.size = sizeof(tutti_options), .settings = settings}}
                    .run(me.comm)));
          expect_same_on_all_ranks(me, std::as_bytes(std::span(result)));
          double error = 0;
          for (int i = 0; i < count; ++i)
            error += std::pow(double{result[i]} * (op == TUTTI_MEAN ? me.size : 1) - sums[i], 2);
          // One rounding of normal numbers in blocks of 32 errs by 0.54%, two by 0.76% and three by 0.93%.
          EXPECT_THAT(std::sqrt(error / count / me.size),
                      ::testing::AllOf(::testing::Gt(0.005), ::testing::Lt(0.0078)));
        }
      }
    });
  }
}

TEST(Quantize, ServesReduceAndReduceScatterAndSends16BitFloatsAsInt8Too) {
  run_on_hosts("abc", "quantize=int8 compress=off", [](Member& me) {
    constexpr std::size_t count = 30'000;
    // Blocks of 127, 1 and zeros have a whole number for a step, alone and summed.
    std::vector<float> input(3 * count);
    std::vector<std::uint16_t> halves(input.size());
    for (std::size_t i = 0; i < input.size(); ++i) {
      input[i] = i % 4 == 0 ? 127 : i % 4 == 1 ? 1.25 : 0;
      halves[i] = std::bit_cast<std::uint32_t>(input[i]) >> 16;
    }
    std::vector<float> result(input.size());
    MUST(tutti_reduce_scatter(me.comm, input.data(), result.data(), count, TUTTI_FLOAT32, TUTTI_SUM));
    EXPECT_EQ(result[count - 3], 3.25) << "only the others' inputs are rounded";
    EXPECT_NEAR(bytes_saved(me.comm), 2 * count * (4 - 1.0625), 400);
    MUST(tutti_reduce(me.comm, input.data(), result.data(), input.size(), TUTTI_FLOAT32, TUTTI_SUM, 2));
    EXPECT_TRUE(me.rank != 2 || (result[0] == 381 && result[1] == 3));
    MUST(tutti_allreduce(me.comm, halves.data(), halves.data(), halves.size(), TUTTI_BFLOAT16, TUTTI_MEAN));
    for (std::size_t i = 0; i < halves.size(); ++i)
      ASSERT_EQ(halves[i], std::bit_cast<std::uint32_t>(std::floor(input[i])) >> 16);
  });
}

TEST(Quantize, InfinitiesAndNansArriveAndSpareTheirNeighbours) {
  run_on_hosts("abca", "quantize=int8", [](Member& me) {
    std::vector<float> data(50'000, 127);
    for (std::size_t at = 0; at < data.size(); at += 5000) {
      if (me.rank == 1) data[at] = data[at + 2] = INFINITY;
      if (me.rank == 2) data[at + 1] = data[at + 2] = -INFINITY;
      if (me.rank == 3) data[at + 100] = NAN;
    }
    MUST(tutti_allreduce(me.comm, data.data(), data.data(), data.size(), TUTTI_FLOAT32, TUTTI_SUM));
    for (std::size_t i = 0; i < data.size(); ++i) {
      const std::size_t at = i % 5000;
      ASSERT_THAT(data[i], ::testing::NanSensitiveFloatEq(at == 0                ? INFINITY
                                                          : at == 1              ? -INFINITY
                                                          : at == 2 || at == 100 ? NAN
                                                                                 : 508));
    }
  });
}

TEST(Quantize, LeavesAllElseExact) {
  run_on_hosts("aaa", "quantize=int8",
               [](Member& me) { check_case(me.comm, {.count = 100'000, .rounding = true}); });
  run_on_hosts("ab", "quantize=int8", [](Member& me) {
    check_case(me.comm, {.count = 16'384, .rounding = true});
    check_case(me.comm, {.op = TUTTI_MAX, .count = 100'000, .rounding = true});
    check_case(me.comm, {.type = TUTTI_FLOAT64, .count = 100'000, .rounding = true});
    check_case(me.comm, {.type = TUTTI_INT32, .count = 100'000});
    check_case(me.comm, {.operation = TUTTI_ALLGATHER, .count = 100'000});
    check_case(me.comm, {.count = 100'000, .rounding = true, .settings = "quantize=off"});
  });
}

TEST(Quantize, RefusesARivalSettingAndRanksThatDiffer) {
  run_on_hosts("ab", "", [](Member& me) {
    std::vector<float> data(100'000);
    const auto sum_with = [&](const char* settings) {
      return Call{.buffers = {data.data(), data.data(), data.size()},
                  .type = TUTTI_FLOAT32,
                  .options = {.size = sizeof(tutti_options), .settings = settings}}
          .run(me.comm);
    };
    EXPECT_ERROR(sum_with("quantize=int8 allreduce=ring"), TUTTI_ERROR_SETTING, "quantize=int8",
                 "allreduce=ring");
    EXPECT_ERROR(sum_with("quantize=int8 deterministic=true"), TUTTI_ERROR_SETTING, "deterministic=true");
    EXPECT_ERROR(sum_with("quantize=int4"), TUTTI_ERROR_SETTING, "off or int8");
    EXPECT_ERROR(sum_with(me.rank == 0 ? "quantize=int8" : "allreduce=topo allreduce_scale_out=two_shot"),
                 TUTTI_ERROR_MISMATCH);
  });
}

}  // namespace
}  // namespace tutti::testing

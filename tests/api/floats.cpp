// What tutti promises about the order, rounding and range of float reductions.
#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/checker.hpp"
#include "support/memory.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

constexpr std::array float_types{TUTTI_FLOAT16, TUTTI_BFLOAT16, TUTTI_FLOAT32, TUTTI_FLOAT64};

std::vector<int> float_job_sizes() {
  return full_run() && !on_devices() ? std::vector{2, 3, 4, 5, 6, 7, 8, 9} : std::vector{2, 3, 8};
}

std::vector<double> allreduce_as(tutti_comm* comm, tutti_type type, tutti_operator op,
                                 std::vector<double> values) {
  const std::size_t element = element_size(type);
  std::vector<char> data(values.size() * element);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Bits bits = encode(type, values[i]);
    std::memcpy(&data[i * element], &bits, element);
  }
  Array buffer(data);
  MUST(Call{TUTTI_ALLREDUCE, {buffer.data(), buffer.data(), values.size()}, type, op}.placed().run(comm));
  data = buffer.read();
  for (std::size_t i = 0; i < values.size(); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, &data[i * element], element);
    values[i] = decode(type, bits);
  }
  return values;
}

/// Counts that reach a vector's tail, its body, and the algorithms for large calls.
void expect_uniform(tutti_comm* comm, tutti_type type, tutti_operator op, double input, double expected) {
  for (const std::size_t count : {1, 33, 20'011}) {
    const std::vector<double> result = allreduce_as(comm, type, op, std::vector(count, input));
    const auto wrong = std::ranges::find_if_not(
        result, [&](double value) { return std::isnan(expected) ? std::isnan(value) : value == expected; });
    EXPECT_TRUE(wrong == result.end())
        << "type " << type << ", op " << op << ", element " << wrong - result.begin() << " of " << count
        << " is " << *wrong << ", not " << expected;
  }
}

TEST(Floats, ReferenceKnowsTheSixteenBitFormats) {
  EXPECT_EQ(encode(TUTTI_FLOAT16, -1), 0xbc00U);
  EXPECT_EQ(encode(TUTTI_FLOAT16, 65519), 0x7bffU);
  EXPECT_EQ(encode(TUTTI_FLOAT16, 65520), 0x7c00U);
  EXPECT_EQ(encode(TUTTI_FLOAT16, 0x1p-24), 1U);
  EXPECT_EQ(encode(TUTTI_FLOAT16, 0x1p-25), 0U);
  EXPECT_EQ(encode(TUTTI_BFLOAT16, 257), 0x4380U);
  EXPECT_EQ(encode(TUTTI_BFLOAT16, 259), 0x4382U);
  for (const tutti_type type : {TUTTI_FLOAT16, TUTTI_BFLOAT16}) {
    for (Bits bits = 0; bits <= 0xffff; ++bits) {
      const double value = decode(type, bits);
      ASSERT_TRUE(std::isnan(value) || encode(type, value) == bits) << bits;
    }
  }
}

TEST(Floats, OneHostSumsInRankOrderAndRoundsOnce) {
  for (const int size : float_job_sizes()) {
    run({.size = size}, [](Member& me) {
      for (const tutti_operation operation : {TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_REDUCE_SCATTER}) {
        for (const tutti_type type : float_types) {
          for (const std::uint64_t count : {5, 1201, 70'001}) {
            check_case(me.comm,
                       {.operation = operation, .type = type, .count = count, .root = 1, .rounding = true});
          }
        }
      }
    });
  }
}

TEST(Floats, AllRanksGetIdenticalBits) {
  for (const int size : float_job_sizes()) {
    run_on_each_link({.size = size}, [](Member& me) {
      for (const tutti_type type : float_types) {
        for (const std::size_t count : {7, 1201, 20'011}) {
          std::vector<double> values(count);
          for (std::size_t i = 0; i < count; ++i) {
            values[i] = decode(type, make_input({type, TUTTI_SUM, false}, true, 1, me.rank, i));
          }
          values = allreduce_as(me.comm, type, TUTTI_SUM, values);
          std::vector<double> of_rank_zero = values;
          MUST(tutti_broadcast(me.comm, of_rank_zero.data(), count, TUTTI_FLOAT64, 0));
          EXPECT_EQ(std::memcmp(values.data(), of_rank_zero.data(), count * sizeof(double)), 0)
              << "type " << type << ", count " << count;
        }
      }
    });
  }
}

TEST(Floats, SmallTermsSurviveWhoeverHoldsTheLargeOne) {
  run({.size = 3}, [](Member& me) {
    for (int holder = 0; holder < me.size; ++holder) {
      expect_uniform(me.comm, TUTTI_BFLOAT16, TUTTI_SUM, me.rank == holder ? 256 : 1, 258);
      expect_uniform(me.comm, TUTTI_FLOAT16, TUTTI_SUM, me.rank == holder ? 2048 : 1, 2050);
    }
  });
}

TEST(Floats, SixteenBitMeansNeitherOverflowNorUnderflow) {
  for (const int size : float_job_sizes()) {
    run_on_each_link({.size = size}, [](Member& me) {
      for (const double value : {65504.0, -65504.0, 0x1p-14, 0x1p-24}) {
        expect_uniform(me.comm, TUTTI_FLOAT16, TUTTI_MEAN, value, value);
      }
      for (const double value : {0x1.fep127, 0x1p-126, 0x1p-133}) {
        expect_uniform(me.comm, TUTTI_BFLOAT16, TUTTI_MEAN, value, value);
      }
    });
  }
}

TEST(Floats, TheProgramsRoundingReachesNoSum) {
  run_on_each_link({}, [](Member& me) {
    const int mode = me.rank == 0 ? FE_UPWARD : FE_TONEAREST;
    std::fesetround(mode);
    float value = me.rank == 0 ? 1 : 0x1p-30F;
    MUST(tutti_allreduce(me.comm, &value, &value, 1, TUTTI_FLOAT32, TUTTI_SUM));
    const volatile float tiny = 0x1p-30F;
    const volatile float own_sum = 1 + tiny;
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(value, 1);
    EXPECT_EQ(own_sum > 1, mode == FE_UPWARD);
  });
}

TEST(Floats, NanWinsMinAndMaxWhoeverHoldsIt) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  run_on_each_link({.size = 3}, [&](Member& me) {
    for (const tutti_type type : float_types) {
      for (const tutti_operator op : {TUTTI_MIN, TUTTI_MAX}) {
        for (int holder = 0; holder < me.size; ++holder) {
          expect_uniform(me.comm, type, op, me.rank == holder ? nan : 5, nan);
        }
      }
    }
  });
}

}  // namespace
}  // namespace tutti::testing

// Seeded properties of the codecs, on each instruction set.
#include "kernels/fixture.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "codec/codec.hpp"
#include "codec/int8.hpp"

namespace tutti::testing {
namespace {

using namespace core;
using Data = std::vector<std::byte>;
using Random = std::mt19937_64;

class Codecs : public OnEachTarget {};

struct FloatFormat {
  int bytes;
  int exponent_bits;

  [[nodiscard]] int mantissa_bits() const { return 8 * bytes - 1 - exponent_bits; }
};
constexpr FloatFormat bf16{2, 8};
constexpr FloatFormat fp32{4, 8};
/// The last stands for the integers of one byte. Wider ones come as `small_integers`.
constexpr std::array formats{bf16, FloatFormat{2, 5}, fp32, FloatFormat{8, 11}, FloatFormat{1, 4}};

enum class Content : std::uint8_t {
  normal,
  specials,
  scattered_zeros,
  runs_of_zeros,
  constant,
  small_integers,
  noise,
  kinds
};

/// Of a normal distribution whose scale changes now and then, as in the rows of a gradient.
std::uint64_t normal_bits(FloatFormat format, std::size_t index, Random& random) {
  const auto bits = std::bit_cast<std::uint64_t>(
      std::ldexp(std::normal_distribution()(random), -static_cast<int>(index / 768 % 5)));
  const std::int64_t bias = (1 << (format.exponent_bits - 1)) - 1;
  const auto exponent =
      std::max<std::int64_t>(static_cast<std::int64_t>(bits >> 52 & 0x7FF) - 1023 + bias, 0);
  return bits >> 63 << (8 * format.bytes - 1) | exponent << format.mantissa_bits() |
         bits << 12 >> (64 - format.mantissa_bits());
}

/// Zeros, subnormals, the largest numbers, infinities and NaNs with any payload, of both signs.
std::uint64_t special_bits(FloatFormat format, Random& random) {
  const std::uint64_t top = (1U << format.exponent_bits) - 1;
  const std::uint64_t full = (std::uint64_t{1} << format.mantissa_bits()) - 1;
  return random() % 2 << (8 * format.bytes - 1) |
         std::array<std::uint64_t, 4>{0, 1, top - 1, top}[random() % 4] << format.mantissa_bits() |
         std::array<std::uint64_t, 4>{0, 1, full, random() & full}[random() % 4];
}

Data make_data(FloatFormat format, Content content, std::size_t bytes, Random& random) {
  Data data(bytes);
  const std::uint64_t constant = random();
  for (std::size_t at = 0, index = 0; at < bytes; at += format.bytes, ++index) {
    std::uint64_t bits = normal_bits(format, index, random);
    if (content == Content::specials && random() % 50 == 0) bits = special_bits(format, random);
    if (content == Content::scattered_zeros && random() % 2 == 0) bits = 0;
    if (content == Content::runs_of_zeros && index / 700 % 4 != 1) bits = 0;
    if (content == Content::constant) bits = constant;
    if (content == Content::small_integers) bits = random() % 100 - 20;
    if (content == Content::noise) bits = random();
    std::memcpy(&data[at], &bits, std::min<std::size_t>(format.bytes, bytes - at));
  }
  return data;
}

/// In buffers of just the right size, so that the address sanitizer sees any step beyond them.
Data encode(Bytes raw, int element_size, std::size_t room) {
  Data coded(room);
  const std::size_t size = Coder().encode(raw, element_size, hash_of(raw), coded);
  return {coded.begin(), coded.begin() + static_cast<std::ptrdiff_t>(size)};
}

Data encode_floats(Bytes floats, std::size_t phase) {
  Data coded(floats.size() + floats.size() / 32 + 64);
  return {coded.data(), coded.data() + encode_int8(floats, phase, coded)};
}

std::optional<Data> decode(Bytes coded) {
  const std::optional<CodedHeader> header = header_of(coded);
  Data raw(header ? header->raw_size : 0);
  return Coder().decode(coded, raw) ? std::optional(raw) : std::nullopt;
}

TEST_P(Codecs, GiveBackEveryBit) {
  Random random(1);
  for (const FloatFormat format : formats) {
    for (std::size_t content = 0; content < index_of(Content::kinds); ++content) {
      for (const std::size_t bytes :
           {std::size_t{0}, 1 + random() % 20, random() % 3000, random() % 70'000, most_raw_bytes}) {
        SCOPED_TRACE(::testing::Message()
                     << format.bytes << " bytes each, content " << content << ", " << bytes);
        const Data data = make_data(format, Content(content), bytes + 1, random);
        const Bytes unaligned = Bytes(data).subspan(bytes % 2, bytes);
        const Data expected(unaligned.begin(), unaligned.end());
        EXPECT_EQ(decode(encode(unaligned, format.bytes, 3 * bytes + 100)), expected);
        EXPECT_EQ(decode(encode(unaligned, 1 << random() % 4, 3 * bytes + 100)), expected);
        const Data tight = encode(unaligned, format.bytes, random() % (bytes + 1));
        EXPECT_TRUE(tight.empty() || decode(tight) == expected);
      }
    }
  }
}

TEST_P(Codecs, GiveBackEveryNumberOf16Bits) {
  Random random(2);
  Data data = make_data(bf16, Content::normal, most_raw_bytes, random);
  // Few enough at a time that the others still get a code.
  for (std::uint32_t first = 0; first < 8; ++first) {
    for (std::uint32_t bits = first; bits <= UINT16_MAX; bits += 8)
      store_at(&data[bits / 8 * 32], static_cast<std::uint16_t>(bits));
    EXPECT_EQ(decode(encode(data, 2, data.size() * 9 / 10)), data);
  }
}

TEST_P(Codecs, ShrinkWhatTheyShouldAndFindTheElementSize) {
  Random random(3);
  const auto ratio = [&](FloatFormat format, Content content) {
    const Data data = make_data(format, content, 128 * KiB, random);
    const std::size_t size = encode(data, guess_element_size(data), data.size()).size();
    return size == 0 ? 1 : static_cast<double>(data.size()) / static_cast<double>(size);
  };
  EXPECT_GT(ratio(bf16, Content::normal), 1.48);
  EXPECT_GT(ratio(fp32, Content::normal), 1.19);
  EXPECT_GT(ratio({2, 5}, Content::normal), 1.12);
  EXPECT_GT(ratio({8, 11}, Content::normal), 1.11);
  EXPECT_GT(ratio(bf16, Content::specials), 1.3);
  EXPECT_GT(ratio(fp32, Content::scattered_zeros), 2.1);
  EXPECT_GT(ratio(bf16, Content::runs_of_zeros), 5);
  EXPECT_GT(ratio(fp32, Content::constant), 1000);
  EXPECT_EQ(ratio(fp32, Content::noise), 1);
}

TEST_P(Codecs, WriteTheSameFramesOnEachInstructionSet) {
  Random random(4);
  const Data data = make_data(fp32, Content::specials, 100'000, random);
  const std::array own{encode(data, 4, data.size()), encode_floats(data, 5)};
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(own, (std::array{encode(data, 4, data.size()), encode_floats(data, 5)}));
}

TEST_P(Codecs, NeverTurnADamagedFrameIntoOtherData) {
  Random random(5);
  for (int round = 0; round < 24; ++round) {
    const FloatFormat format = round % 4 == 0 ? fp32 : formats.at(random() % formats.size());
    const Data data =
        make_data(format, Content(random() % index_of(Content::kinds)), 8 * (1 + random() % 1500), random);
    const Data coded = round % 4 == 0 ? encode_floats(data, random() % int8_block)
                                      : encode(data, format.bytes, 3 * data.size() + 100);
    const std::optional<Data> whole = decode(coded);
    ASSERT_TRUE(whole);
    for (int trial = 0; trial < 100; ++trial) {
      Data damaged(coded.data(),
                   coded.data() + (trial % 10 == 0 ? 1 + random() % (coded.size() - 1) : coded.size()));
      if (trial % 10 != 0)
        damaged[random() % (trial % 2 == 0 ? damaged.size() : std::min<std::size_t>(damaged.size(), 64))] ^=
            std::byte(1 + random() % 255);
      // A bit stream ends in a few bits that mean nothing.
      const std::optional<Data> result = decode(damaged);
      EXPECT_TRUE(!result || result == whole);
    }
  }
}

TEST_P(Codecs, Int8ErrsByHalfAStepAndKeepsWhatIsNotFinite) {
  Random random(6);
  for (int round = 0; round < 200; ++round) {
    const std::size_t phase = random() % int8_block;
    const Data data =
        make_data(fp32, Content(round % index_of(Content::kinds)), 4 * (random() % 500), random);
    Data rounded = data;
    round_to_int8(rounded, phase);
    ASSERT_EQ(decode(encode_floats(data, phase)), rounded);
    ASSERT_EQ(decode(encode_floats(rounded, phase)), rounded) << "a second rounding changes nothing";

    const auto number = [](const Data& in, std::size_t index) { return load_as<float>(&in[4 * index]); };
    for (std::size_t first = 0, end = 0; first < data.size() / 4; first = end) {
      end = std::min(first + int8_block - (first + phase) % int8_block, data.size() / 4);
      double largest = 0;
      for (std::size_t i = first; i < end; ++i)
        largest =
            std::isfinite(number(data, i)) ? std::max<double>(largest, std::abs(number(data, i))) : INFINITY;
      if (std::isinf(largest)) {
        EXPECT_EQ(std::memcmp(&data[4 * first], &rounded[4 * first], 4 * (end - first)), 0);
        continue;
      }
      for (std::size_t i = first; i < end; ++i)
        EXPECT_NEAR(number(rounded, i), number(data, i), std::max(largest / 253, 0x1p-127));
    }
  }
}

TEST(Int8, AFrameOfTheStatedCountAlwaysFits) {
  for (const std::size_t room : {996, 1000, 61'384, 131'044}) {
    for (const std::size_t phase : {0, 1, 31}) {
      const std::vector<float> floats(int8_count_for(room) - phase, NAN);
      Data coded(room);
      coded.resize(encode_int8(std::as_bytes(std::span(floats)), phase, coded));
      EXPECT_TRUE(decode(coded));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Codecs, OnEachTarget::targets(), OnEachTarget::name);

}  // namespace
}  // namespace tutti::testing

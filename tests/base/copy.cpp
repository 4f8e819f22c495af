#include "base/copy.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace tutti::core {
namespace {

TEST(Copy, IsExactAtEveryDistanceWithinAPage) {
  constexpr std::size_t apart = 8 * KiB;
  std::vector<std::byte> original(3 * apart);
  std::ranges::generate(original, [random = std::mt19937(1)]() mutable { return std::byte(random()); });
  for (const std::size_t bytes : {2048, 2049, 2175, 2176, 5000}) {
    for (std::size_t to = apart - 40; to < apart + 40; ++to) {
      std::vector<std::byte> memory = original;
      std::vector<std::byte> expected = original;
      std::copy_n(&original[3], bytes, &expected[3 + to]);
      copy_bytes(&memory[3 + to], &memory[3], bytes);
      ASSERT_EQ(memory, expected) << bytes << " bytes to " << to;
    }
  }
}

TEST(Copy, AvoidsMemcpyFromTheStartOfAPageIntoABlockFromMalloc) {
  const std::vector<std::byte> memory(16 * KiB);
  const std::byte* const page = memory.data();
  EXPECT_TRUE(slows_memcpy(page + 8 * KiB + 16, page, 4 * KiB));
  EXPECT_TRUE(slows_memcpy(page + 16, page + 8 * KiB, 4 * KiB));
  EXPECT_FALSE(slows_memcpy(page + 8 * KiB, page, 4 * KiB));
  EXPECT_FALSE(slows_memcpy(page + 8 * KiB + 32, page, 4 * KiB));
}

}  // namespace
}  // namespace tutti::core

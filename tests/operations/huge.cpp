// Counts and offsets beyond 32 bits.
#include <cstdint>
#include <vector>

#include "support/job.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

TEST(Huge, AllreducePastFourGibibytes) {
  if (!full_run()) GTEST_SKIP() << "needs 8 GiB of memory; set FULL_TESTS=1";
  if (sanitized) GTEST_SKIP() << "a sanitizer's shadow of 8 GiB is too large and too slow";
  constexpr std::uint64_t count = (std::uint64_t{1} << 32) + 4099;
  // The high bits count too, so that an offset cut to 32 bits meets other data.
  const auto pattern = [](std::uint64_t i) { return i + (i >> 11) + (i >> 22) + 5 * (i >> 32); };
  for (const Link link : {Link::shm, Link::tcp}) {
    if (link == Link::shm && over_ofi()) continue;
    run({2, link, Ranks::processes}, [&](Member& me) {
      std::vector<std::uint8_t> data(count);
      std::uint8_t* bytes = data.data();
      const std::uint64_t factor = me.rank + 1;
      for (std::uint64_t i = 0; i < count; ++i) bytes[i] = static_cast<std::uint8_t>(factor * pattern(i));
      MUST(tutti_allreduce(me.comm, bytes, bytes, count, TUTTI_UINT8, TUTTI_SUM));
      std::uint64_t right = 0;
      while (right < count && bytes[right] == static_cast<std::uint8_t>(3 * pattern(right))) ++right;
      EXPECT_EQ(right, count);
    });
  }
}

}  // namespace
}  // namespace tutti::testing

// Counts and offsets beyond 32 bits.
#include <array>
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

TEST(Huge, OneSplitOfAnAlltoallPastTwoGibibytes) {
  if (!full_run()) GTEST_SKIP() << "needs 4 GiB of memory; set FULL_TESTS=1";
  if (sanitized) GTEST_SKIP() << "a sanitizer's shadow of 4 GiB is too large and too slow";
  constexpr std::uint64_t split = (std::uint64_t{1} << 31) + 8;
  const auto pattern = [](std::uint64_t i) {
    return static_cast<std::uint8_t>(i + (i >> 11) + (i >> 22) + 5 * (i >> 31));
  };
  for (const Link link : {Link::shm, Link::tcp}) {
    if (link == Link::shm && over_ofi()) continue;
    run({2, link, Ranks::processes}, [&](Member& me) {
      // Rank 0 sends it to rank 1, whose own byte lands behind it.
      const std::array<std::uint64_t, 2> sends{0, me.rank == 0 ? split : 1};
      const std::array<std::uint64_t, 2> receives{me.rank == 0 ? 0 : split, me.rank == 0 ? 0U : 1U};
      std::vector<std::uint8_t> in(sends[1]);
      std::vector<std::uint8_t> out(receives[0] + receives[1]);
      for (std::uint64_t i = 0; i < in.size(); ++i) in[i] = pattern(me.rank * split + i);
      Call call{.operation = TUTTI_ALLTOALLV, .buffers = {in.data(), out.data()}, .type = TUTTI_UINT8};
      call.buffers.send_counts = sends.data();
      call.buffers.receive_counts = receives.data();
      MUST(call.run(me.comm));
      std::uint64_t right = 0;
      while (right < out.size() && out[right] == pattern(right)) ++right;
      EXPECT_EQ(right, out.size());
    });
  }
}

}  // namespace
}  // namespace tutti::testing

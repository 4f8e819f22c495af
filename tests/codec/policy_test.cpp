// When coding pays, on made-up times, and which frames are still at hand.
#include <gtest/gtest.h>

#include "codec/policy.hpp"
#include "codec/recent_frames.hpp"

namespace tutti::testing {
namespace {

using namespace core;
using namespace std::chrono_literals;

constexpr double gigabit = 125e6;
constexpr std::size_t frame = 128 * KiB;

TEST(CodingPolicy, PaysWhereTheWireLeavesTheProcessorTime) {
  CodingPolicy policy;
  EXPECT_TRUE(policy.pays({frame, gigabit, 100us, true}));
  EXPECT_TRUE(policy.pays({frame, 2.5 * gigabit, 100us, true}));
  EXPECT_FALSE(policy.pays({frame, 10 * gigabit, 100us, true}));
  EXPECT_FALSE(CodingPolicy(true).pays({frame, 4 * gigabit, 100us, true}));
}

TEST(CodingPolicy, ALoneFrameMustSaveMoreThanItsCodingTakes) {
  CodingPolicy policy;
  EXPECT_TRUE(policy.pays({16 * KiB, gigabit / 10, 100us, false}));
  EXPECT_FALSE(policy.pays({frame, 2.5 * gigabit, 20us, false}));
  EXPECT_FALSE(policy.pays({frame, frame / 10e-3, 10ms, false})) << "all of that time was the round trip";
}

TEST(CodingPolicy, FollowsASlowProcessorAndTriesAgainLater) {
  CodingPolicy policy;
  Clock::time_point now(1h);
  for (int i = 0; i < 400; ++i, now += 10ms) policy.note_encoding(frame, now, now + 400us);
  EXPECT_TRUE(policy.pays({frame, gigabit / 10, 100us, true}));
  int refusals = 0;
  while (refusals < 10'000 && !policy.pays({frame, 2 * gigabit, 100us, true})) ++refusals;
  EXPECT_GT(refusals, 100);
  EXPECT_LT(refusals, 10'000);
}

TEST(CodingPolicy, RestsWhileCodingTakesAllTheTime) {
  CodingPolicy policy;
  Clock::time_point now(1h);
  const auto work = [&](Duration of_each_100us) {
    for (int i = 0; i < 600; ++i, now += 100us) policy.note_decoding(now, now + of_each_100us);
    return policy.is_resting(now);
  };
  EXPECT_FALSE(work(50us));
  now += 1s;
  EXPECT_TRUE(work(90us));
  EXPECT_FALSE(policy.is_resting(now += 300ms));
  EXPECT_TRUE(work(90us));
  EXPECT_TRUE(policy.is_resting(now += 300ms)) << "the second rest is longer";
}

TEST(RecentFrames, GivesAFrameWholeOrNotAtAll) {
  RecentFrames recent;
  EXPECT_TRUE(recent.find({}).empty());
  const auto size_of_frame = [](std::uint64_t number) { return 1 + number * 40'503 % most_raw_bytes; };
  for (std::uint64_t number = 0; number < 300; ++number) {
    std::ranges::fill(recent.room(most_raw_bytes), std::byte(number));
    if (number % 7 != 0) recent.add({number, 1}, size_of_frame(number));
    for (std::uint64_t earlier = 0; earlier <= number; ++earlier) {
      const Bytes found = recent.find({earlier, 1});
      ASSERT_FALSE(found.empty() && earlier % 7 != 0 && number - earlier < 25);
      ASSERT_TRUE(found.empty() ||
                  (found.size() == size_of_frame(earlier) && found.front() == std::byte(earlier) &&
                   found.back() == std::byte(earlier)));
    }
  }
}

}  // namespace
}  // namespace tutti::testing

#include "engine/progress/overlap_detector.hpp"

#include <gtest/gtest.h>

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// What a program does in each round. The detector sees only made-up times, but the thread's real sleeps.
struct Round {
  Duration away;
  bool sleeps = false;
  bool waits_for_lock = false;
  std::optional<Duration> second_start_after{};
};

class Overlaps : public testing::Test {
 protected:
  /// Whether the last of some such rounds wakes the background thread.
  bool wakes_in(const Round& round) {
    bool wakes = false;
    for (int turn = 0; turn < 4; ++turn) {
      wakes = detector.note_start(now += 1s);
      if (round.second_start_after) detector.note_start(now += *round.second_start_after);
      if (round.sleeps) std::this_thread::sleep_for(5ms);
      detector.note_wait(now += round.away, round.waits_for_lock);
    }
    return wakes;
  }

  OverlapDetector detector;
  Clock::time_point now;
};

TEST_F(Overlaps, AThreadWithACoreIsWokenWheneverTheProgramGoesAway) {
  EXPECT_FALSE(wakes_in({.away = 1us}));
  EXPECT_TRUE(wakes_in({.away = 50us}));
  EXPECT_TRUE(wakes_in({.away = 50us, .sleeps = true}));
  EXPECT_FALSE(wakes_in({.away = 1us}));
}

TEST_F(Overlaps, AThreadWithNoCoreIsWokenOnlyForALongSleep) {
  detector.set_has_core(false);
  EXPECT_FALSE(wakes_in({.away = 5ms}));
  EXPECT_FALSE(wakes_in({.away = 50us, .sleeps = true}));
  EXPECT_TRUE(wakes_in({.away = 5ms, .sleeps = true}));
  EXPECT_TRUE(wakes_in({.away = 5ms, .sleeps = true, .second_start_after = 50us}));
  EXPECT_FALSE(wakes_in({.away = 5ms}));
}

TEST_F(Overlaps, ASleepForTheLockIsNotThePrograms) {
  detector.set_has_core(false);
  EXPECT_FALSE(wakes_in({.away = 5ms, .sleeps = true, .waits_for_lock = true}));
}

}  // namespace
}  // namespace tutti::core

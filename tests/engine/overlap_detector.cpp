#include "engine/progress/overlap_detector.hpp"

#include <gtest/gtest.h>

namespace tutti::core {
namespace {

constexpr Duration time_away = std::chrono::milliseconds(1);

void sleep_a_while() { std::this_thread::sleep_for(time_away); }

void compute_a_while() {
  for (const Clock::time_point end = Clock::now() + time_away; Clock::now() < end;) continue;
}

/// Whether the last of some calls would wake the background thread.
bool wakes_after(OverlapDetector& detector, void (*meanwhile)()) {
  bool wakes = false;
  for (int call = 0; call < 4; ++call) {
    wakes = detector.note_start();
    meanwhile();
    detector.note_wait();
  }
  return wakes;
}

TEST(OverlapDetector, WakesAThreadWithACoreWhateverTheProgramDoesMeanwhile) {
  OverlapDetector detector;
  EXPECT_FALSE(detector.note_start());
  EXPECT_TRUE(wakes_after(detector, compute_a_while));
  EXPECT_TRUE(wakes_after(detector, sleep_a_while));
}

TEST(OverlapDetector, WakesAThreadWithNoCoreOnlyWhileTheProgramSleeps) {
  OverlapDetector detector;
  detector.set_has_core(false);
  EXPECT_FALSE(wakes_after(detector, compute_a_while));
  EXPECT_TRUE(wakes_after(detector, sleep_a_while));
  EXPECT_FALSE(wakes_after(detector, compute_a_while));
}

}  // namespace
}  // namespace tutti::core

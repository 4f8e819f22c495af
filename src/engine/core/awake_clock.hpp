// The time by which stalls and silences are judged.
#pragma once

#include <algorithm>

#include "base/wait.hpp"

namespace tutti::core {

/// It skips long gaps between readings. Or a job that a scheduler has suspended would blame its own ranks.
class AwakeClock {
 public:
  Clock::time_point read(Clock::time_point real = Clock::now()) {
    awake_ += std::min<Duration>(real - std::exchange(last_, real), longest_gap);
    return awake_;
  }

 private:
  /// A rank that waits reads it at least ten times as often.
  static constexpr Duration longest_gap = std::chrono::milliseconds(500);

  Clock::time_point last_ = Clock::now();
  Clock::time_point awake_ = last_;
};

}  // namespace tutti::core

// Tells a lasting change in the leader's times from noise and from a passing disturbance.
#pragma once

#include <cstdlib>

#include "select/times.hpp"

namespace tutti::core {

class ChangeDetector {
 public:
  enum class Verdict : std::uint8_t { as_before, suspect, changed };

  /// A smaller step counts as noise.
  static constexpr double least_change = 0.2;

  /// Of a cycle in which the leader typically took `seconds`.
  Verdict judge(double seconds) {
    const int direction = baseline_ == 0                     ? 0
                          : seconds > baseline_ * tolerance_ ? +1
                          : seconds < baseline_ / tolerance_ ? -1
                                                             : 0;
    if (direction == 0) usual_ += (seconds - usual_) / 8;
    strikes_ = direction * strikes_ > 0 ? strikes_ + direction : direction;
    return strikes_ == 0                            ? Verdict::as_before
           : std::abs(strikes_) < cycles_to_believe ? Verdict::suspect
                                                    : Verdict::changed;
  }

  /// True if the times are the first that are enough to go by.
  bool take_baseline(const Times& times) {
    if (baseline_ != 0 || times.count() < least_samples) return false;
    usual_ = baseline_ = times.typical();
    tolerance_ = 1 + least_change + std::min(2 * times.spread(), 0.3);
    return true;
  }

  /// Zero until there is one.
  [[nodiscard]] double baseline() const { return baseline_; }
  /// Over many more calls than a candidate keeps times of. Only if there is a baseline.
  [[nodiscard]] double usual() const { return usual_; }

 private:
  static constexpr int least_samples = 5;
  static constexpr int cycles_to_believe = 3;

  double baseline_ = 0;
  double usual_ = 0;
  double tolerance_ = 0;
  int strikes_ = 0;  ///< Cycles on end above the baseline, or below it.
};

}  // namespace tutti::core

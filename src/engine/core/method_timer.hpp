// Which of two ways moves bytes faster depends on the processor, the kernel, and where the hypervisor has put
// the cores just now. So both are timed, on the program's own data. Only for what a rank may decide alone.
#pragma once

#include <algorithm>
#include <array>

#include "base/types.hpp"

namespace tutti::core {

class MethodTimer {
 public:
  enum class Method : std::uint8_t { usual, other };

  /// Each twice at first, then the faster, and now and then the slower.
  Method next() {
    if (turns_ < 4) return static_cast<Method>(turns_++ % 2);
    const bool other_wins = costs_[1] < costs_[0];
    const auto [low, high] = std::minmax(costs_[0], costs_[1]);
    // Often enough to follow a change, and so rarely that it loses one part in 64.
    const bool retries =
        ++since_retry_ >= 16 && (since_retry_ * low >= 64 * (high - low) || since_retry_ >= 1024);
    if (retries) since_retry_ = 0;
    return other_wins != retries ? Method::other : Method::usual;
  }

  void record(Method method, std::size_t bytes, Duration time) {
    const float cost = static_cast<float>(time.count()) / static_cast<float>(bytes);
    // Noise only ever slows a copy down, so a better time counts at once and a worse one slowly.
    float& known = costs_[index_of(method)];
    known = known == 0 ? cost : std::min(cost, known + (std::min(cost, 32 * known) - known) / 4);
  }

 private:
  int turns_ = 0;
  float since_retry_ = 0;
  std::array<float, 2> costs_{};  ///< Of a byte.
};

}  // namespace tutti::core

// Whether a large message is quicker read through the kernel or staged through shared memory depends on the
// processor, the kernel and the hypervisor. So both are timed, on the program's own sends.
#pragma once

#include <algorithm>
#include <array>

#include "transport/link.hpp"

namespace tutti::core {

class SingleCopyTrial {
 public:
  /// A staged send is over while its last cells are still in flight, which would flatter smaller ones.
  static constexpr std::size_t least_bytes = MiB;

  /// The way to try next: each twice at first, then the faster, and now and then the other.
  Lending next() {
    const bool other = sends_ < 4 ? (sends_ % 2 == 1) != kernel_wins() : sends_ % 64 == 0;
    ++sends_;
    return kernel_wins() != other ? Lending::any : Lending::shared;
  }

  void record(Lending way, std::size_t bytes, Duration time) {
    const double speed =
        static_cast<double>(bytes) / static_cast<double>(std::max<Duration::rep>(time.count(), 1));
    // Noise only ever slows a send down, so a better time counts at once and a worse one slowly.
    double& known = speeds_[way == Lending::any ? 1 : 0];
    known = std::max(speed, known + (speed - known) / 8);
  }

 private:
  [[nodiscard]] bool kernel_wins() const { return speeds_[1] > speeds_[0]; }

  unsigned sends_ = 0;
  std::array<double, 2> speeds_{};
};

}  // namespace tutti::core

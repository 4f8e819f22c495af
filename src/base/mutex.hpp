// A lock that is a few instructions when free, and tells its holder whether anyone is waiting.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "base/wait.hpp"

namespace tutti::core {

class Mutex {
 public:
  bool try_lock() { return held_.exchange(1) == 0; }

  void lock() {
    if (try_lock()) [[likely]]
      return;
    contenders_.fetch_add(1);
    // A holder that sees a contender soon lets go, and a sleep would take longer than that.
    constexpr int most_looks = 128;
    for (int look = 0; look < most_looks && held_.load(std::memory_order_relaxed) != 0; ++look)
      relax_processor();
    while (!try_lock()) syscall(SYS_futex, &held_, FUTEX_WAIT_PRIVATE, 1, nullptr);
    contenders_.fetch_sub(1, std::memory_order_relaxed);
  }

  /// Both sides write, then read, in one total order: either this sees the contender, or it sees the lock
  /// free.
  void unlock() {
    held_.store(0);
    if (contenders_.load() > 0) [[unlikely]]
      syscall(SYS_futex, &held_, FUTEX_WAKE_PRIVATE, 1);
  }

  [[nodiscard]] bool is_contended() const { return contenders_.load(std::memory_order_relaxed) > 0; }

 private:
  std::atomic<int> held_ = 0;
  std::atomic<int> contenders_ = 0;
};

}  // namespace tutti::core

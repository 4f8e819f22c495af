// All waiting: spin briefly, then yield, then sleep in the kernel.
#pragma once

#include <poll.h>

#include <cstdint>
#include <span>

#include "base/process.hpp"
#include "base/types.hpp"

namespace tutti::core {

inline constexpr Duration forever = std::chrono::hours(24 * 365 * 100);

/// The program's function that keeps another library's traffic moving. Locks may be held.
struct ProgressHook {
  void (*callback)(void*) = nullptr;
  void* context = nullptr;

  void operator()() const {
    if (callback != nullptr) callback(context);
  }
};

/// How long a wait with no progress stays in each phase.
struct WaitPolicy {
  Duration spin{};
  Duration yield{};
  /// On a shared core one yield can last a whole time slice, so the phase is also bounded from below.
  int least_yields = 0;
  ProgressHook progress{};
  /// Set by a wait that has its own core on paper, but finds that a yield gives it to another program for a
  /// whole time slice. A sleeper gets the core back when it is woken.
  mutable Clock::time_point no_yields_until{};
};

enum class Progress : std::uint8_t { none, some, done };
enum class Backoff : std::uint8_t { spin, yield, sleep };

inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// Calls `poll()` until it is done. When it stalls, `rest(how)` is called now and then while spinning, and
/// for every yield and sleep; it carries those out, since only it knows what to unlock and what wakes it.
void wait_until(const WaitPolicy& policy, auto&& poll, auto&& rest) {
  constexpr int polls_per_clock_reading = 32;
  // On a shared core the other library may yield too.
  constexpr int yields_per_progress = 8;
  const int burst = policy.spin > Duration::zero() ? polls_per_clock_reading : 1;
  Clock::time_point stalled_at{};
  int yields = 0;
  int polls_left = burst;
  for (Progress progress = poll(); progress != Progress::done; progress = poll()) {
    if (progress == Progress::some) {
      stalled_at = {};
      yields = 0;
      polls_left = burst;
    } else if (--polls_left > 0) {
      relax_processor();
    } else if (burst == 1 && yields < policy.least_yields) {
      if (++yields % yields_per_progress == 0) policy.progress();
      rest(Backoff::yield);
    } else {
      policy.progress();
      const Clock::time_point now = Clock::now();
      if (stalled_at == Clock::time_point{}) stalled_at = now;
      const bool spinning = now - stalled_at < policy.spin;
      polls_left = spinning ? burst : 1;
      const bool yielding = !spinning && now - stalled_at < policy.yield && now >= policy.no_yields_until;
      rest(spinning ? Backoff::spin : yielding ? Backoff::yield : Backoff::sleep);
      if (yielding && burst > 1 && Clock::now() - now > std::chrono::milliseconds(1)) {
        policy.no_yields_until = now + std::chrono::seconds(1);
      }
    }
  }
}

/// Sleeps until a descriptor is ready, a signal arrives or `longest` has passed. True in the first case.
bool sleep_on(std::span<pollfd> descriptors, Duration longest);

/// The program's function that runs during waits.
struct IdleHook {
  int (*callback)(void*) = nullptr;
  void* context = nullptr;
  Duration period = forever;

  /// Whether the program wants the wait to end.
  [[nodiscard]] bool interrupts() const { return callback != nullptr && callback(context) != 0; }
};

/// Bounds the waits of a start-up.
class Deadline {
 public:
  explicit Deadline(Duration timeout, IdleHook idle = {})
      : timeout_(timeout), end_(Clock::now() + timeout), idle_(idle) {}

  [[nodiscard]] Duration timeout() const { return timeout_; }
  [[nodiscard]] bool passed() const { return Clock::now() >= end_; }
  [[nodiscard]] Deadline extended(Duration extra) const {
    return Deadline(end_ - Clock::now() + extra, idle_);
  }
  [[nodiscard]] Deadline within(Duration limit) const {
    return Deadline(std::min(end_ - Clock::now(), limit), idle_);
  }

  /// The same, but it says once that a wait has lasted so long.
  [[nodiscard]] Deadline warning_after(Duration time, const char* warning) const {
    Deadline copy = *this;
    copy.warn_at_ = Clock::now() + time;
    copy.warning_ = warning;
    return copy;
  }

  /// One sleep, as sleep_on. Throws if the idle hook interrupts it.
  bool sleep(std::span<pollfd> descriptors, Duration longest = forever) const;
  /// False if the deadline passes before the descriptor is ready.
  [[nodiscard]] bool await(int descriptor, short events) const;

 private:
  Duration timeout_;
  Clock::time_point end_;
  IdleHook idle_;
  mutable Clock::time_point warn_at_ = Clock::time_point::max();
  const char* warning_ = "";
};

/// A descriptor that any thread can make readable, to end a sleep.
class Wakeup {
 public:
  Wakeup();
  void signal() const;
  void clear() const;
  [[nodiscard]] int descriptor() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace tutti::core

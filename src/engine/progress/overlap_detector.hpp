// Finds out whether a program gains from having the background thread woken as soon as a large call starts.
//
// It does if it goes away for a while before it waits, and that thread has a core meanwhile: one of its own,
// or the program's because the program sleeps. Any other would only pay for the wake-up.
#pragma once

#include <sys/resource.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/types.hpp"

namespace tutti::core {

/// But for `restart_clock`, the engine's lock guards it.
class OverlapDetector {
 public:
  void set_has_core(bool has_core) { has_core_ = has_core; }
  [[nodiscard]] bool has_core() const { return has_core_; }

  /// For a large call that does not block. True if the thread should be woken for it.
  bool note_start(Clock::time_point now) {
    const Clock::time_point before = started_at_.exchange(now);
    if (before >= now - least_time_away()) return false;
    // Nobody has waited for the one before yet, or nobody does, because it has a callback.
    if (before != Clock::time_point()) note_return(now - before, 0);
    if (goes_away_ && !has_core_) at_start_ = Sleeps::of_this_thread();
    return goes_away_ && (has_core_ || sleeps_);
  }
  /// The woken thread may have taken the caller's core for a while, which is not the program's doing.
  void restart_clock(Clock::time_point now) { started_at_ = now; }
  [[nodiscard]] bool has_started() const { return started_at_.load() != Clock::time_point(); }
  /// Only if one `has_started`. A sleep for the lock is not the program's doing either.
  void note_wait(Clock::time_point now, bool has_waited_for_lock) {
    note_return(now - started_at_.exchange({}), has_waited_for_lock ? 1 : 0);
  }

 private:
  /// About what a wake-up costs. On the program's core the thread begins only after a timer, which the kernel
  /// may delay by 50 us.
  [[nodiscard]] Duration least_time_away() const { return std::chrono::microseconds(has_core_ ? 15 : 150); }

  struct Sleeps {
    static Sleeps of_this_thread() {
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      return {std::this_thread::get_id(), usage.ru_nvcsw};
    }
    [[nodiscard]] long since() const {
      return thread == std::this_thread::get_id() ? of_this_thread().count - count : 0;
    }

    std::thread::id thread;
    long count;
  };

  void note_return(Duration away, int own_sleeps) {
    goes_away_ = away > least_time_away();
    sleeps_ = goes_away_ && at_start_ && at_start_->since() > own_sleeps;
    at_start_.reset();
  }

  bool has_core_ = true;
  bool goes_away_ = false;  ///< During the latest call, as is the next.
  bool sleeps_ = false;
  std::optional<Sleeps> at_start_;
  /// Of the latest large call that did not block, until a thread waits.
  std::atomic<Clock::time_point> started_at_;
};

}  // namespace tutti::core

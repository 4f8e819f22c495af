// Lets go of the engine's lock for a communicator's large copies and sums, and for the program's operators.
// So threads that work on different communicators do that side by side.
//
// Meanwhile the communicator's collectives belong to that thread. Others must not advance them, and put their
// frames aside.
#pragma once

#include <memory>

#include "base/mutex.hpp"
#include "base/types.hpp"

namespace tutti::core {

class Unlocker {
 public:
  /// Less is over before another thread could have taken the lock.
  static constexpr std::size_t least_bytes = 16 * KiB;

  explicit Unlocker(Mutex& lock) : lock_(lock) {}

  /// Until the result goes. Only where the callers up the stack can bear that the engine changes.
  [[nodiscard]] auto allow() {
    is_allowed_ = true;
    has_unlocked_ = false;
    const auto forbid = [](bool* is_allowed) { *is_allowed = false; };
    return std::unique_ptr<bool, decltype(forbid)>(&is_allowed_);
  }
  [[nodiscard]] bool unlocks_for(std::size_t bytes) const { return bytes >= least_bytes && is_allowed_; }
  /// A thread is at work without the lock.
  [[nodiscard]] bool is_unlocked() const { return is_unlocked_; }
  /// Since `allow`. Then other threads may have changed anything in the engine.
  [[nodiscard]] bool has_unlocked() const { return has_unlocked_; }

  /// `work` may touch nothing that the lock guards.
  void run(std::size_t bytes, const auto& work) {
    if (!unlocks_for(bytes)) return work();
    const auto lock_again = [](Unlocker* self) {
      self->lock_.lock();
      self->is_unlocked_ = false;
    };
    is_unlocked_ = has_unlocked_ = true;
    lock_.unlock();
    const std::unique_ptr<Unlocker, decltype(lock_again)> unlocked(this);
    work();
  }

 private:
  Mutex& lock_;
  bool is_allowed_ = false;
  bool is_unlocked_ = false;
  bool has_unlocked_ = false;
};

}  // namespace tutti::core

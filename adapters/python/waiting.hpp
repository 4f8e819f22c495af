// Waiting inside tutti without the GIL.
#pragma once

#include <chrono>

#include "object.hpp"

namespace tutti::python {

/// Releases the GIL for as long as it lives.
class Wait {
 public:
  /// A destructor has no way to raise, so it runs no handlers.
  enum class Signals : bool { handled, left_pending };

  explicit Wait(Signals signals = Signals::handled);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  /// tutti's idle callback. On the main thread it runs Python's signal handlers, and stops the wait once one
  /// has raised.
  static int idle(void* context) noexcept;

  /// Runs `work` with the GIL. It is skipped if Python has raised during this wait.
  template <class Work>
  void enter_python(Work&& work) noexcept {
    if (has_raised_) return;
    take_gil();
    try {
      work();
    } catch (const Raised&) {
      has_raised_ = true;
    }
    thread_ = PyEval_SaveThread();
  }
  [[nodiscard]] bool has_raised() const { return has_raised_; }

 private:
  void take_gil() noexcept;

  Wait* outer_;
  PyThreadState* thread_;
  Signals signals_;
  std::chrono::steady_clock::time_point next_check_{};
  bool has_raised_ = false;
};

/// Runs a function of tutti's that may wait. What a signal handler raises meanwhile beats its status.
template <class Function>
void wait_for(Function&& function) {
  tutti_status status{};
  bool has_raised = false;
  {
    Wait wait;
    if constexpr (std::is_invocable_v<Function, Wait&>) {
      status = function(wait);
    } else {
      status = function();
    }
    has_raised = wait.has_raised();
  }
  if (has_raised) throw Raised{};
  check(status);
}

}  // namespace tutti::python

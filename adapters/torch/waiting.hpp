// What Python needs from a thread that waits inside tutti.
#pragma once

#include <chrono>
#include <exception>

namespace tutti::pytorch {

using Clock = std::chrono::steady_clock;
inline constexpr auto signal_interval = std::chrono::milliseconds(100);

/// Spans one wait of this thread. On the main thread, a long wait runs Python's signal handlers.
class Wait {
 public:
  Wait();
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  /// tutti's idle callback: non-zero once a handler has raised.
  static int idle(void* context) noexcept;
  /// Throws what a handler has raised, if any has.
  void pass_on_interruption() const;

  /// From now on only the main thread and callbacks come back from a wait. Python ends a daemon thread that
  /// asks for the GIL during shutdown by unwinding it, which aborts the process inside PyTorch's bindings.
  static void begin_exit();

 private:
  Wait* outer_;
  Clock::time_point next_check_{};
  std::exception_ptr interruption_;
};

}  // namespace tutti::pytorch

#include "waiting.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace tutti::python {
namespace {

constexpr auto signal_interval = std::chrono::milliseconds(50);

thread_local Wait* current_wait = nullptr;

}  // namespace

Wait::Wait(Signals signals)
    : outer_(std::exchange(current_wait, this)), thread_(PyEval_SaveThread()), signals_(signals) {}

Wait::~Wait() {
  take_gil();
  current_wait = outer_;
}

void Wait::take_gil() noexcept {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // At exit, Python ends a daemon thread by unwinding it. That would release objects without the GIL.
    for (;;) pause();
  }
}

int Wait::idle(void* /*context*/) noexcept {
  Wait* const wait = current_wait;
  if (wait == nullptr || wait->signals_ != Signals::handled) return 0;
  // A crowded rank gets here at every yield, and taking the GIL that often would cost more than the call.
  const auto now = std::chrono::steady_clock::now();
  if (now >= wait->next_check_) {
    const bool has_lasted = wait->next_check_ != decltype(now)();
    wait->next_check_ = now + signal_interval;
    if (has_lasted && syscall(SYS_gettid) == getpid()) {
      wait->enter_python([] {
        if (PyErr_CheckSignals() != 0) throw Raised{};
      });
    }
  }
  return wait->has_raised_ ? 1 : 0;
}

}  // namespace tutti::python

#include "waiting.hpp"

#include <ATen/core/dispatch/Dispatcher.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "completion_workers.hpp"
#include "errors.hpp"

namespace tutti::pytorch {
namespace {

thread_local Wait* current_wait = nullptr;
std::atomic<pid_t> exiting_process = 0;

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

/// The operator is written in Python, so PyTorch takes the GIL and carries any exception across. That keeps
/// this library free of Python's and pybind11's binary interfaces.
void run_signal_handlers() {
  static const c10::OperatorHandle handle =
      c10::Dispatcher::singleton().findSchemaOrThrow("tutti::run_signal_handlers", "");
  torch::jit::Stack stack;
  handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

}  // namespace

Wait::Wait() : outer_(std::exchange(current_wait, this)) {}

Wait::~Wait() {
  current_wait = outer_;
  const pid_t exiting = exiting_process.load(std::memory_order_relaxed);
  if (exiting == 0 || exiting != getpid() || is_main_thread() || CompletionWorkers::is_this_thread()) return;
  for (;;) pause();
}

int Wait::idle(void* /*context*/) noexcept {
  Wait* const wait = current_wait;
  if (wait == nullptr) return 0;
  // A crowded rank gets here at every yield, and taking the GIL that often would cost more than the call.
  const Clock::time_point now = Clock::now();
  if (now >= wait->next_check_ && !wait->interruption_) {
    const bool has_lasted = wait->next_check_ != Clock::time_point();
    wait->next_check_ = now + signal_interval / 2;
    if (has_lasted && is_main_thread()) wait->interruption_ = error_of(run_signal_handlers);
  }
  return wait->interruption_ ? 1 : 0;
}

void Wait::pass_on_interruption() const {
  if (interruption_) std::rethrow_exception(interruption_);
}

void Wait::begin_exit() { exiting_process = getpid(); }

}  // namespace tutti::pytorch

#include "api/at_exit.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "api/boundary.hpp"
#include "engine/progress/background_thread.hpp"

namespace tutti::core {
namespace {

void end_device_calls() {
  guarded([] { BackgroundThread::visit_all_at_exit(&BackgroundThread::Client::end_device_calls_at_exit); });
}

/// The main thread's objects go before any exit handler runs, also one that a device registers later.
struct MainThreadWatch {
  ~MainThreadWatch() {
    // The glibc of the wheel has no gettid.
    if (syscall(SYS_gettid) == getpid()) end_device_calls();
  }
};

}  // namespace

void end_device_calls_at_exit() {
  [[maybe_unused]] static const int registered = std::atexit(end_device_calls);
  thread_local const MainThreadWatch watch;
}

}  // namespace tutti::core

// Receiving signals as events.
#pragma once

#include <sys/signalfd.h>

#include <csignal>

#include "launch/pipe.hpp"

namespace tutti::cli {

/// While it lives, SIGCHLD and the signals that ranks should get are queued, and SIGPIPE does no harm. A
/// forked child reads its own signals through its copy.
class Signals {
 public:
  Signals() {
    sigset_t queued;
    sigemptyset(&queued);
    for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
      sigaddset(&queued, number);
    queue_ = Descriptor(signalfd(-1, &queued, SFD_CLOEXEC));
    if (!queue_) core::fail_system("watch signals");
    // If it was inherited as ignored, the kernel would discard the children's statuses.
    std::signal(SIGCHLD, SIG_DFL);
    sigaddset(&queued, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &queued, &inherited_);
  }
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals() { restore(); }

  void restore() const { pthread_sigmask(SIG_SETMASK, &inherited_, nullptr); }
  [[nodiscard]] int descriptor() const { return queue_.get(); }

  [[nodiscard]] signalfd_siginfo next() const {
    signalfd_siginfo signal{};
    if (TEMP_FAILURE_RETRY(read(queue_.get(), &signal, sizeof signal)) < 0)
      core::fail_system("read a signal");
    return signal;
  }

 private:
  Descriptor queue_;
  sigset_t inherited_{};
};

}  // namespace tutti::cli

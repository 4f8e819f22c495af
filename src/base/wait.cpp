#include "base/wait.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"

namespace tutti::core {

bool sleep_on(std::span<pollfd> descriptors, Duration longest) {
  const auto nanoseconds = std::chrono::nanoseconds(std::max(longest, Duration::zero())).count();
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  for (pollfd& descriptor : descriptors) descriptor.revents = 0;
  return ppoll(descriptors.data(), descriptors.size(), &limit, nullptr) > 0;
}

bool Deadline::sleep(std::span<pollfd> descriptors, Duration longest) const {
  const bool ready =
      sleep_on(descriptors, std::min({longest, idle_.period, end_ - Clock::now(), warn_at_ - Clock::now()}));
  if (Clock::now() >= warn_at_) {
    warn_at_ = Clock::time_point::max();
    log(LogLevel::warn, "{}", warning_);
  }
  if (idle_.interrupts()) fail(Status::interrupted, "the idle callback interrupted the start-up");
  return ready;
}

bool Deadline::await(int descriptor, short events) const {
  pollfd wanted{descriptor, events, 0};
  while (!sleep({&wanted, 1})) {
    if (passed()) return false;
  }
  return true;
}

Wakeup::Wakeup()
    : fd_(Fd::open("make an event descriptor", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {}

void Wakeup::signal() const { eventfd_write(fd_.get(), 1); }

void Wakeup::clear() const {
  eventfd_t signals = 0;
  eventfd_read(fd_.get(), &signals);
}

}  // namespace tutti::core

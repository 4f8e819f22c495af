#include "engine/core/completion_queue.hpp"

namespace tutti::core {

void CompletionQueue::run_callbacks(EngineLock& lock) {
  if (!has_callbacks_due()) [[likely]]
    return;
  is_calling_back_ = true;
  while (Request* request = callbacks_due_.pop()) {
    lock.unlock();
    request->call_back();
    lock.lock();
    request->state = Request::State::idle;
    wake(*request);
  }
  is_calling_back_ = false;
}

void CompletionQueue::prepare_sleep() {
  if (spare_sleepers_.empty()) spare_sleepers_.push_back(std::make_unique<Sleeper>());
}

void CompletionQueue::sleep(EngineLock& lock, const Request& request, int descriptor, Duration longest) {
  std::unique_ptr<Sleeper> sleeper = std::move(spare_sleepers_.back());
  spare_sleepers_.pop_back();
  sleeper->request = &request;
  sleepers_.push(*sleeper);
  std::array<pollfd, 2> events{{{descriptor, POLLIN, 0}, {sleeper->wakeup.descriptor(), POLLIN, 0}}};
  lock.unlock();
  sleep_on(events, longest);
  lock.lock();
  sleepers_.extract([&](const Sleeper& other) { return &other == sleeper.get(); });
  if (events[1].revents != 0) sleeper->wakeup.clear();
  spare_sleepers_.push_back(std::move(sleeper));
}

void CompletionQueue::wake(const Request& request) {
  sleepers_.for_each([&](const Sleeper& sleeper) {
    if (sleeper.request == &request) sleeper.wakeup.signal();
  });
}

bool CompletionQueue::wake_one() {
  if (!sleepers_.empty()) sleepers_.front()->wakeup.signal();
  return !sleepers_.empty();
}

}  // namespace tutti::core

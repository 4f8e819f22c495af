#include "engine/progress/background_thread.hpp"

#include <sched.h>

#include "base/log.hpp"
#include "engine/device/device_context.hpp"

namespace tutti::core {
namespace {

struct Current {
  std::mutex mutex;
  std::weak_ptr<BackgroundThread> background;
};

}  // namespace

std::shared_ptr<BackgroundThread> BackgroundThread::get() {
  auto& current = per_process<Current>();
  const std::scoped_lock lock(current.mutex);
  std::shared_ptr<BackgroundThread> background = current.background.lock();
  if (!background) current.background = background = std::make_shared<BackgroundThread>();
  return background;
}

void BackgroundThread::visit_all_at_exit(void (Client::*visitor)()) {
  auto& current = per_process<Current>();
  const std::unique_lock lock(current.mutex, std::try_to_lock);
  const std::shared_ptr<BackgroundThread> background = lock ? current.background.lock() : nullptr;
  if (!background) return;
  std::unique_lock visit(background->mutex_);
  const std::vector<Client*> clients = background->clients_;
  // Leaving may need new connections, which the thread makes only while it is not locked out. No client
  // goes away meanwhile, unless another thread uses tutti during exit.
  visit.unlock();
  for (Client* client : clients) (client->*visitor)();
}

BackgroundThread::BackgroundThread() : thread_(start_thread("tutti", [this] { serve(); })) {}

BackgroundThread::~BackgroundThread() {
  stopping_ = true;
  wake();
  thread_.join();
}

void BackgroundThread::add(Client& client) {
  ++lock_waiters_;
  const std::scoped_lock lock(mutex_);
  --lock_waiters_;
  clients_.push_back(&client);
  ++client_count_;
  wake();
}

void BackgroundThread::remove(Client& client) {
  ++lock_waiters_;
  const std::scoped_lock lock(mutex_);
  --lock_waiters_;
  client_count_ -= static_cast<int>(std::erase(clients_, &client));
  // Its descriptor may be in the thread's hands.
  wake();
}

void BackgroundThread::serve() {
  std::vector<pollfd> descriptors;
  descriptors.reserve(64);
  while (!stopping_) {
    try {
      descriptors = {{wakeup_.descriptor(), POLLIN, 0}, {connections_wakeup_.descriptor(), POLLIN, 0}};
      const Clock::time_point due = connections_.watch(descriptors);
      const auto connections_end = std::ssize(descriptors);
      Duration longest = std::min(due - Clock::now(), DeviceContext::longest_sleep());
      {
        const std::scoped_lock lock(mutex_);
        for (Client* client : clients_) {
          const SleepPlan sleep = client->serve();
          descriptors.push_back({sleep.descriptor, POLLIN, 0});
          longest = std::min(longest, sleep.longest);
        }
      }
      // A busy thread would take the lock again before they had woken.
      if (lock_waiters_ > 0) sched_yield();
      sleep_on(descriptors, longest);
      if (descriptors[0].revents != 0) wakeup_.clear();
      if (descriptors[1].revents != 0) connections_wakeup_.clear();
      if (Clock::now() >= due ||
          std::any_of(descriptors.begin() + 1, descriptors.begin() + connections_end,
                      [](const pollfd& descriptor) { return descriptor.revents != 0; })) {
        connections_.advance();
      }
    } catch (...) {
      warn_once("background", fmt::format("the background thread is held up: {}", current_error().what()));
      sleep_on({}, std::chrono::milliseconds(100));
    }
  }
}

}  // namespace tutti::core

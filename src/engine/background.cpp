#include "engine/background.hpp"

#include <sched.h>

#include "base/log.hpp"
#include "engine/endpoint.hpp"

namespace tutti::core {
namespace {

struct Current {
  std::mutex mutex;
  std::weak_ptr<Background> background;
};

}  // namespace

std::shared_ptr<Background> Background::get() {
  auto& current = per_process<Current>();
  const std::scoped_lock lock(current.mutex);
  std::shared_ptr<Background> background = current.background.lock();
  if (!background) current.background = background = std::make_shared<Background>();
  return background;
}

void Background::visit_all_at_exit(void (Endpoint::*visitor)()) {
  auto& current = per_process<Current>();
  const std::unique_lock lock(current.mutex, std::try_to_lock);
  const std::shared_ptr<Background> background = lock ? current.background.lock() : nullptr;
  if (!background) return;
  std::unique_lock visit(background->mutex_);
  const std::vector<Endpoint*> endpoints = background->endpoints_;
  // Leaving may need new connections, which the thread makes only while it is not locked out. No endpoint
  // goes away meanwhile, unless another thread uses tutti during exit.
  visit.unlock();
  for (Endpoint* endpoint : endpoints) (endpoint->*visitor)();
}

Background::Background() : thread_(start_thread("tutti", [this] { serve(); })) {}

Background::~Background() {
  stopping_ = true;
  wake();
  thread_.join();
}

void Background::add(Endpoint& endpoint) {
  ++visitors_;
  const std::scoped_lock lock(mutex_);
  --visitors_;
  endpoints_.push_back(&endpoint);
  ++endpoint_count_;
  wake();
}

void Background::remove(Endpoint& endpoint) {
  ++visitors_;
  const std::scoped_lock lock(mutex_);
  --visitors_;
  endpoint_count_ -= static_cast<int>(std::erase(endpoints_, &endpoint));
  // Its descriptor may be in the thread's hands.
  wake();
}

void Background::serve() {
  std::vector<pollfd> descriptors;
  descriptors.reserve(64);
  while (!stopping_) {
    try {
      descriptors = {{alarm_.descriptor(), POLLIN, 0}, {switchboard_alarm_.descriptor(), POLLIN, 0}};
      const Clock::time_point due = switchboard_.watch(descriptors);
      const auto switchboards_end = std::ssize(descriptors);
      Duration longest = std::min(due - Clock::now(), Dock::longest_nap());
      {
        const std::scoped_lock lock(mutex_);
        for (Endpoint* endpoint : endpoints_) {
          const Endpoint::Nap nap = endpoint->attend();
          descriptors.push_back({nap.descriptor, POLLIN, 0});
          longest = std::min(longest, nap.longest);
        }
      }
      // A busy thread would take the lock again before they had woken.
      if (visitors_ > 0) sched_yield();
      sleep_on(descriptors, longest);
      if (descriptors[0].revents != 0) alarm_.silence();
      if (descriptors[1].revents != 0) switchboard_alarm_.silence();
      if (Clock::now() >= due ||
          std::any_of(descriptors.begin() + 1, descriptors.begin() + switchboards_end,
                      [](const pollfd& descriptor) { return descriptor.revents != 0; })) {
        switchboard_.advance();
      }
    } catch (...) {
      warn_once("background", fmt::format("the background thread is held up: {}", current_error().what()));
      sleep_on({}, std::chrono::milliseconds(100));
    }
  }
}

}  // namespace tutti::core

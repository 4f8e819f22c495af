// The work that is in flight on a process group, and the order in which its collectives start.
//
// The callbacks of a future may issue collectives while the program issues its next, as PowerSGD's do, so the
// order would differ between ranks. Hence a future that has callbacks by then holds later collectives back
// until they have returned. The order is then that of callbacks run inline. A callback may however wait for
// the program, so a watcher lets the held collectives overtake callbacks that get nowhere.
#pragma once

#include <c10/util/intrusive_ptr.h>
#include <tutti/tutti.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "completion_workers.hpp"
#include "waiting.hpp"

namespace tutti::pytorch {

struct RunningCallbacks {
  std::chrono::nanoseconds used;  ///< The processor time of the thread that runs them.
  bool are_in_backward;
  bool wait_elsewhere;  ///< In tutti, for something else than a collective of their own on this group.
};

/// A work reports to its queue, which starts it in turn. The type is a parameter, so that the queue depends
/// on nothing of the work's and still calls it directly.
template <class Work>
class WorkQueue {
 public:
  struct Admission {
    bool is_held;        ///< The queue will start it. Otherwise the caller does.
    bool needs_watcher;  ///< The caller must have another thread run `watch_callbacks`.
  };
  Admission admit(const c10::intrusive_ptr<Work>& work, std::chrono::milliseconds timeout, bool blocking);
  /// Runs while collectives are held back.
  void watch_callbacks();
  std::vector<c10::intrusive_ptr<Work>> in_flight();
  /// Whether no callback has a claim to go before the next collective.
  bool lets_all_pass() {
    const std::scoped_lock lock(mutex_);
    return held_.empty() && new_futures_.empty() && open_futures_.empty();
  }

  /// The next collective will look whether the work's future has callbacks.
  void note_future(Work& work);
  void forget_future(Work& work);
  /// From the first of these to the second, the future holds later collectives back.
  void open_future(Work& work);
  void close_future(Work& work);
  void note_progress() { ++progress_; }
  void retire(Work& work);

 private:
  static constexpr auto watch_interval = std::chrono::milliseconds(10);
  /// How long callbacks may hold collectives back without issuing one. A short timeout lowers these.
  static constexpr std::chrono::milliseconds longest_idle_hold{500};
  static constexpr std::chrono::milliseconds longest_busy_hold = std::chrono::seconds(10);
  static constexpr std::chrono::milliseconds longest_backward_hold = std::chrono::minutes(5);
  /// Callbacks are idle if they run for less than one part in this many.
  static constexpr int idle_ratio = 20;

  void follow_callbacks(std::unique_lock<std::mutex>& lock);
  /// Of these works together. Nothing while they are getting on, or a collective of this group is running.
  std::optional<RunningCallbacks> stalled_callbacks(const std::vector<c10::intrusive_ptr<Work>>& works);

  /// Counts the futures that have closed, and the collectives that callbacks have issued.
  std::atomic<std::uint64_t> progress_ = 0;

  // Guards all below. Nothing else is locked or called with it held.
  std::mutex mutex_;
  std::unordered_map<Work*, c10::intrusive_ptr<Work>> in_flight_;
  std::deque<c10::intrusive_ptr<Work>> held_;
  /// Taken since the latest collective, and not yet done with.
  std::unordered_map<Work*, c10::intrusive_ptr<Work>> new_futures_;
  /// Those that hold later collectives back.
  std::unordered_map<Work*, c10::intrusive_ptr<Work>> open_futures_;
  std::chrono::milliseconds held_timeout_{};  ///< The shortest since nothing was held.
  bool watching_ = false;
  bool releasing_ = false;
};

template <class Work>
auto WorkQueue<Work>::admit(const c10::intrusive_ptr<Work>& work, std::chrono::milliseconds timeout,
                            bool blocking) -> Admission {
  const bool is_collective = work->operation() < TUTTI_SEND;
  std::unique_lock lock(mutex_);
  if (is_collective && !new_futures_.empty() && !CompletionWorkers::is_this_thread()) follow_callbacks(lock);
  const auto must_hold = [&] {
    return is_collective && (!open_futures_.empty() || !held_.empty()) &&
           !CompletionWorkers::is_this_thread();
  };
  if (work->place().is_gpu() && must_hold()) {
    lock.unlock();
    work->place().branch_off();
    lock.lock();
  }
  const bool holds = must_hold();
  if (holds || !blocking) in_flight_.emplace(work.get(), work);
  if (holds) {
    if (timeout.count() <= 0) timeout = std::chrono::milliseconds::max();
    held_timeout_ = held_.empty() ? timeout : std::min(held_timeout_, timeout);
    held_.push_back(work);
  }
  return {holds, holds && !std::exchange(watching_, true)};
}

template <class Work>
void WorkQueue<Work>::note_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  new_futures_.emplace(&work, c10::intrusive_ptr<Work>::reclaim_copy(&work));
}

template <class Work>
void WorkQueue<Work>::forget_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  new_futures_.erase(&work);
}

template <class Work>
void WorkQueue<Work>::follow_callbacks(std::unique_lock<std::mutex>& lock) {
  auto works = std::exchange(new_futures_, {});
  lock.unlock();
  for (const auto& entry : works) entry.second->keep_order_of_callbacks();
  works.clear();
  lock.lock();
}

template <class Work>
std::optional<RunningCallbacks> WorkQueue<Work>::stalled_callbacks(
    const std::vector<c10::intrusive_ptr<Work>>& works) {
  RunningCallbacks all{};
  for (const auto& work : works) {
    const std::optional<RunningCallbacks> own = work->running_callbacks();
    if (!own) return std::nullopt;
    all.used += own->used;
    all.are_in_backward |= own->are_in_backward;
    all.wait_elsewhere |= own->wait_elsewhere;
  }
  if (std::ranges::any_of(in_flight(), [](const auto& work) { return work->is_running_collective(); }))
    return std::nullopt;
  return all;
}

// tutti does not see a wait for a future, a lock or an event, so it goes by processor time.
template <class Work>
void WorkQueue<Work>::watch_callbacks() {
  struct Stall {
    std::uint64_t progress;
    Clock::time_point start;
    Clock::time_point sampled;
    std::chrono::nanoseconds used;  ///< By then.
  };
  Stall stall{};
  bool stalled = false;
  for (;;) {
    std::this_thread::sleep_for(watch_interval);
    std::vector<c10::intrusive_ptr<Work>> open;
    std::unique_lock lock(mutex_);
    watching_ = !held_.empty();
    if (!watching_) return;
    open.reserve(open_futures_.size());
    for (const auto& entry : open_futures_) open.push_back(entry.second);
    const std::chrono::milliseconds timeout = held_timeout_;
    lock.unlock();

    const std::optional<RunningCallbacks> callbacks = stalled_callbacks(open);
    if (!callbacks) {
      stalled = false;
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (!stalled || stall.progress != progress_) stall = {progress_, now, now, callbacks->used};
    stalled = true;
    bool is_idle = false;
    if (now - stall.sampled >= std::min(longest_idle_hold, timeout / 8)) {
      is_idle = (callbacks->used - stall.used) * idle_ratio < now - stall.sampled;
      stall.sampled = now;
      stall.used = callbacks->used;
    }
    const Clock::duration held = now - stall.start;
    const bool overtakes = callbacks->are_in_backward ? held >= std::min(longest_backward_hold, timeout / 2)
                                                      : callbacks->wait_elsewhere || is_idle ||
                                                            held >= std::min(longest_busy_hold, timeout / 4);
    for (const auto& work : open) {
      if (overtakes && work->overtake_callbacks()) close_future(*work);
    }
  }
}

template <class Work>
void WorkQueue<Work>::open_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  open_futures_.emplace(&work, c10::intrusive_ptr<Work>::reclaim_copy(&work));
}

template <class Work>
void WorkQueue<Work>::close_future(Work& work) {
  note_progress();
  std::unique_lock lock(mutex_);
  open_futures_.erase(&work);
  if (std::exchange(releasing_, true)) return;
  while (open_futures_.empty() && !held_.empty()) {
    // It stays in the queue meanwhile, so that nothing overtakes it.
    c10::intrusive_ptr<Work> next = std::move(held_.front());
    lock.unlock();
    next->start();
    next.reset();
    lock.lock();
    held_.pop_front();
  }
  releasing_ = false;
}

template <class Work>
void WorkQueue<Work>::retire(Work& work) {
  std::unique_lock lock(mutex_);
  const auto entry = in_flight_.extract(&work);
  lock.unlock();
}

template <class Work>
std::vector<c10::intrusive_ptr<Work>> WorkQueue<Work>::in_flight() {
  const std::scoped_lock lock(mutex_);
  std::vector<c10::intrusive_ptr<Work>> works;
  works.reserve(in_flight_.size());
  for (const auto& entry : in_flight_) works.push_back(entry.second);
  return works;
}

}  // namespace tutti::pytorch

#include "kernels/worker_pool.hpp"

#include <sched.h>

#include <algorithm>

#include "base/wait.hpp"

namespace tutti::core {
namespace {

/// Long enough to stay awake from one slice of a call to the next.
WaitPolicy between_parts() { return {std::chrono::microseconds(10), std::chrono::microseconds(200)}; }

}  // namespace

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wakeup_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::vector<std::thread::native_handle_type> WorkerPool::grow_to(std::size_t count) {
  const std::scoped_lock lock(mutex_);
  threads_.reserve(count);
  while (threads_.size() < count) threads_.push_back(start_thread("tutti-worker", [this] { work(); }));
  std::vector<std::thread::native_handle_type> all(threads_.size());
  std::ranges::transform(threads_, all.begin(), [](std::thread& thread) { return thread.native_handle(); });
  return all;
}

void WorkerPool::run(Task task, std::uint32_t parts) {
  if (busy_.exchange(true, std::memory_order_acquire)) {
    for (std::size_t part = 0; part < parts; ++part) task.run(task.context, part);
    return;
  }
  task_ = task;
  unfinished_.store(parts, std::memory_order_relaxed);
  unclaimed_ = parts;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wakeup_.notify_all();
  }
  while (take_part()) continue;
  wait_until(
      between_parts(),
      [&] { return unfinished_.load(std::memory_order_acquire) == 0 ? Progress::done : Progress::none; },
      [](Backoff how) {
        if (how == Backoff::yield) sched_yield();
        // A worker has lost its core in the middle of a part.
        if (how == Backoff::sleep) sleep_on({}, std::chrono::microseconds(50));
      });
  busy_.store(false, std::memory_order_release);
}

bool WorkerPool::take_part() {
  std::uint32_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0 && !unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire,
                                                       std::memory_order_relaxed))
    continue;
  if (left == 0) return false;
  task_.run(task_.context, left - 1);
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

void WorkerPool::work() {
  wait_until(
      between_parts(),
      [&] { return take_part() ? Progress::some
                   : stopping_ ? Progress::done
                               : Progress::none; },
      [&](Backoff how) {
        if (how == Backoff::yield) sched_yield();
        if (how != Backoff::sleep) return;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wakeup_.wait(lock, [&] { return unclaimed_ > 0 || stopping_; });
        --sleepers_;
      });
}

}  // namespace tutti::core

#include "completion_workers.hpp"

#include <pthread.h>

#include <thread>

#include "errors.hpp"

namespace tutti::pytorch {
namespace {

constexpr auto spare_thread_life = std::chrono::seconds(10);
thread_local bool is_completion_worker = false;

}  // namespace

bool CompletionWorkers::is_this_thread() { return is_completion_worker; }

void CompletionWorkers::post(std::function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (free_ == 0) add_thread();
  }
  posted_.notify_one();
}

void CompletionWorkers::await_idle(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  idle_.wait_until(lock, deadline, [&] { return tasks_.empty() && busy_ == 0; });
}

void CompletionWorkers::add_thread() {
  // If the system refuses, the task waits for a busy thread or for the next attempt.
  if (!error_of([&] { std::thread([this] { serve(); }).detach(); })) ++free_;
}

void CompletionWorkers::serve() {
  is_completion_worker = true;
  pthread_setname_np(pthread_self(), "tutti-futures");
  std::unique_lock lock(mutex_);
  while (posted_.wait_for(lock, spare_thread_life, [&] { return !tasks_.empty(); })) {
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    if (--free_ == 0 && !tasks_.empty()) add_thread();
    lock.unlock();
    task();
    // Dropping a tensor can take the GIL.
    task = nullptr;
    lock.lock();
    ++free_;
    if (--busy_ == 0) idle_.notify_all();
  }
  --free_;
}

}  // namespace tutti::pytorch

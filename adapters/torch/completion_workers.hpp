// Threads that finish work for which nobody waits, and so run the callbacks of futures.
//
// tutti's own thread cannot do it: a callback takes the GIL, and may wait for another collective. For the
// same reason one thread here is always free.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace tutti::pytorch {

class CompletionWorkers {
 public:
  void post(std::function<void()> task);
  /// Until no task is queued or running.
  void await_idle(std::chrono::steady_clock::time_point deadline);
  static bool is_this_thread();

 private:
  void add_thread();
  void serve();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> tasks_;
  int free_ = 0;
  int busy_ = 0;
};

}  // namespace tutti::pytorch

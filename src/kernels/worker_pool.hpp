// Threads that take parts of a large copy or reduction off the thread that drives a call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

/// One for the process. It serves one driver at a time, and any other works alone.
class WorkerPool {
 public:
  struct Task {
    void (*run)(const void* context, std::size_t part);
    const void* context;
  };

  WorkerPool() = default;
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  /// Starts workers until there are `count`, and returns all.
  std::vector<std::thread::native_handle_type> grow_to(std::size_t count);
  /// Returns when all parts are done. The caller takes those that no worker has, so a sleeper delays nothing.
  void run(Task task, std::uint32_t parts);

 private:
  bool take_part();
  void work();

  /// The driver sets it after `task_` (release), and whoever lowers it (acquire) owns that part.
  alignas(2 * cache_line) std::atomic<std::uint32_t> unclaimed_ = 0;
  Task task_{};
  std::atomic<bool> stopping_ = false;
  /// Lowered after each part (release); the driver waits for zero (acquire).
  alignas(2 * cache_line) std::atomic<std::uint32_t> unfinished_ = 0;
  alignas(2 * cache_line) std::atomic<bool> busy_ = false;
  /// A worker raises it and then reads `unclaimed_`, and the driver does the reverse, so one sees the other.
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> threads_;
};

}  // namespace tutti::core

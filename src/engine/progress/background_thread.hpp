// The process's one background thread. It makes and accepts connections, advances calls that nobody waits
// for, and answers peers' questions. It runs while the process is in a job, and so does its worker pool.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/worker_pool.hpp"
#include "transport/connect/connection_manager.hpp"

namespace tutti::core {

/// What the background thread may sleep on, and for how long.
struct SleepPlan {
  int descriptor;  ///< Negative for none.
  Duration longest;
};

class BackgroundThread {
 public:
  /// A job's engine.
  class Client {
   public:
    /// Does what no other thread is doing.
    virtual SleepPlan serve() = 0;
    /// Says goodbye, unless a thread is stuck inside the engine.
    virtual void leave_at_exit() = 0;
    /// Fails the communicators that have calls on a device.
    virtual void end_device_calls_at_exit() = 0;

   protected:
    ~Client() = default;
  };

  static std::shared_ptr<BackgroundThread> get();
  /// For a process that ends without having destroyed its communicators.
  static void visit_all_at_exit(void (Client::*visitor)());

  BackgroundThread();
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread();

  ConnectionManager& connections() { return connections_; }
  void add(Client& client);
  /// Once this returns, the thread will not touch the client again.
  void remove(Client& client);
  /// Whether it has no client.
  [[nodiscard]] bool is_unused() const { return client_count_ == 0; }
  std::thread::native_handle_type thread() { return thread_.native_handle(); }
  WorkerPool& worker_pool() { return worker_pool_; }
  void wake() const { wakeup_.signal(); }

 private:
  void serve();

  WorkerPool worker_pool_;
  Wakeup wakeup_;
  Wakeup connections_wakeup_;
  ConnectionManager connections_{connections_wakeup_};
  /// Recursive, since a completion callback may call exit.
  std::recursive_mutex mutex_;
  std::vector<Client*> clients_;
  std::atomic<int> client_count_ = 0;
  std::atomic<int> lock_waiters_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti::core

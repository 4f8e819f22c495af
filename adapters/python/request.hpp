// A non-blocking call, which holds its arrays until it has finished.
#pragma once

#include <atomic>
#include <mutex>

#include "call.hpp"

namespace tutti::python {

class Request {
 public:
  static constexpr const char* capsule_name = "tutti.Request";

  Request(const Caller& caller, std::span<PyObject* const> arguments);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  [[nodiscard]] bool is_finished() const { return is_finished_.load(std::memory_order_acquire); }
  bool test();
  Object wait();
  /// Withdraws a receive that no message has matched. False if it is too late, or a thread is waiting.
  bool cancel();
  /// When it finishes it writes to that eventfd, unless it has been given -1 by then.
  void notify(int descriptor);

 private:
  static void on_completion(tutti_status status, const char* message, void* context) noexcept;

  Call call_;
  tutti_status status_ = TUTTI_SUCCESS;
  std::string message_;
  std::atomic<bool> is_finished_ = false;  ///< Publishes the two above, and the output.
  std::mutex notifying_;
  int descriptor_ = -1;
  /// Shared with the threads that wait. Last, since freeing it waits for the call.
  std::shared_ptr<tutti_request> request_;
};

}  // namespace tutti::python

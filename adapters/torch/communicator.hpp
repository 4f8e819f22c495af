// The tutti communicator of a process group, and how it has failed.
#pragma once

#include <tutti/tutti.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

namespace tutti::pytorch {

class Communicator {
 public:
  /// `label` explains the group's ranks in errors; it is empty for the default group.
  Communicator(int rank, std::string label) : rank_(rank), label_(std::move(label)) {}

  /// Once, before any other thread knows of it.
  void adopt(std::shared_ptr<tutti_comm> comm) { comm_ = std::move(comm); }
  /// It is destroyed once no call holds its handle.
  void release();
  /// Throws after `release`.
  std::shared_ptr<tutti_comm> handle();
  /// Null then.
  std::shared_ptr<tutti_comm> handle_if_any();

  [[noreturn]] void raise(const char* call, tutti_status status, const char* message);
  void abort(const char* reason);

  [[nodiscard]] bool is_default() const { return label_.empty(); }
  [[nodiscard]] int rank() const { return rank_; }
  /// The status with which it has failed, if it has.
  [[nodiscard]] tutti_status failure() const { return failure_; }

 private:
  const int rank_;
  const std::string label_;
  std::atomic<tutti_status> failure_ = TUTTI_SUCCESS;
  std::mutex mutex_;  ///< Guards `comm_`. Nothing else is locked or called with it held.
  std::shared_ptr<tutti_comm> comm_;
};

}  // namespace tutti::pytorch

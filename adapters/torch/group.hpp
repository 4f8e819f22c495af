// A process group's communicator, and the work that is in flight on it.
//
// The callbacks of a future may issue collectives while the program issues its next, as PowerSGD's do, so the
// order would differ between ranks. Hence a future that has callbacks by then holds later collectives back
// until they have returned. The order is then that of callbacks run inline. A callback may however wait for
// the program, so a watcher lets the held collectives overtake callbacks that get nowhere.
#pragma once

#include <atomic>
#include <deque>
#include <unordered_map>

#include "work.hpp"

namespace tutti::pytorch {

class Group : public std::enable_shared_from_this<Group> {
 public:
  /// `label` explains the group's ranks in errors; it is empty for the default group.
  static std::shared_ptr<Group> join(c10d::Store& store, int rank, int size, const std::string& settings,
                                     const std::string& name, std::string label);
  Group(int rank, std::string label) : rank_(rank), label_(std::move(label)) {}

  c10::intrusive_ptr<Work> submit(Call call, std::chrono::milliseconds timeout, bool blocking);
  /// Lets collectives finish, gives sends a little time, and cancels receives.
  void shut_down();
  void abort(const char* reason);
  /// Fails unless exactly the other ranks take part, since PyTorch has numbered them already.
  std::shared_ptr<Group> shrink(const std::vector<int>& excluded, const std::string& settings,
                                std::string label);

  /// For every group: work in flight gets a little time, so that no callback needs the GIL afterwards.
  static void prepare_exit();
  /// Aborts each group in which a future stays incomplete for a moment longer.
  static void interrupt_futures();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::uint64_t collectives() const { return collectives_; }
  /// The status with which the communicator has failed, if it has.
  [[nodiscard]] tutti_status failure() const { return failure_; }

  // For Work.
  std::shared_ptr<tutti_comm> comm();
  [[noreturn]] void raise(const char* call, tutti_status status, const char* message);
  /// The next collective will look whether the work's future has callbacks.
  void note_future(Work& work);
  void forget_future(Work& work);
  void open_future(Work& work);
  void close_future(Work& work);
  void note_progress() { ++progress_; }
  void retire(Work& work);

 private:
  std::vector<c10::intrusive_ptr<Work>> in_flight();
  void follow_callbacks(std::unique_lock<std::mutex>& lock);
  /// Runs while collectives are held back.
  void watch_callbacks();
  /// Of these works together. Nothing while they are getting on, or a collective of this group is running.
  std::optional<Work::Callbacks> stalled_callbacks(const std::vector<c10::intrusive_ptr<Work>>& works);
  void drain(Clock::time_point deadline, const char* reason);

  const int rank_;
  const std::string label_;
  std::atomic<std::uint64_t> collectives_ = 0;
  /// Counts the futures that have closed, and the collectives that callbacks have issued.
  std::atomic<std::uint64_t> progress_ = 0;
  std::atomic<tutti_status> failure_ = TUTTI_SUCCESS;

  // Guards all below. Nothing else is locked or called with it held.
  std::mutex mutex_;
  std::shared_ptr<tutti_comm> comm_;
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

}  // namespace tutti::pytorch

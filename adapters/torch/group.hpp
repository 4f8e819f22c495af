// The life of a process group: joining, taking calls, shrinking and ending.
#pragma once

#include <atomic>
#include <memory>

#include "work.hpp"

namespace tutti::pytorch {

class Group : public GroupState, public std::enable_shared_from_this<Group> {
 public:
  struct Terms {
    std::string settings;
    std::string name;
    std::string label;  ///< Explains the group's ranks in errors. It is empty for the default group.
    /// Its links serve the new group. Its unfinished work fails, and it ends once the new one has been made.
    Group* replaced = nullptr;
  };

  static std::shared_ptr<Group> join(c10d::Store& store, int rank, int size, const Terms& terms);
  Group(int rank, std::string label) : GroupState(rank, std::move(label)) {}

  c10::intrusive_ptr<Work> submit(Call call, std::chrono::milliseconds timeout, bool blocking);
  /// A blocking sum that needs no work of its own. False if it must wait for its turn, as one.
  bool try_sum(void* data, std::uint64_t count, tutti_type type);
  /// Lets collectives finish, gives sends a little time, and cancels receives.
  void shut_down();
  /// Fails unless exactly the other ranks take part, since PyTorch has numbered them already.
  std::shared_ptr<Group> shrink(const std::vector<int>& excluded, const std::string& settings,
                                std::string label);

  /// For every group: work in flight gets a little time, so that no callback needs the GIL afterwards.
  static void prepare_exit();
  /// Aborts each group in which a future stays incomplete for a moment longer.
  static void interrupt_futures();

  [[nodiscard]] std::uint64_t collectives() const { return collectives_; }

 private:
  void drain(Clock::time_point deadline, const char* reason);

  std::atomic<std::uint64_t> collectives_ = 0;
};

}  // namespace tutti::pytorch

// A call on its way, as PyTorch sees it.
//
// It is started, then all its requests *arrive*, then it is *concluded* (its tensors hold the result), and
// last it is *settled* (its future is complete and its group has let go of it). A thread that waits for it
// takes those steps; otherwise, and always for a future, a completion worker does.
#pragma once

#include <atomic>
#include <memory>

#include "call.hpp"
#include "communicator.hpp"
#include "waiting.hpp"
#include "work_queue.hpp"

namespace tutti::pytorch {

struct GroupState;

class Work final : public c10d::Work {
 public:
  Work(std::shared_ptr<GroupState> group, Call call, std::uint64_t number);

  /// The whole call, on this thread.
  void run();
  /// A refusal ends the work, and is returned too.
  std::exception_ptr start();
  /// Drives the call, or with a deadline leaves that to tutti's thread. False if it has not arrived by then.
  bool await(std::optional<Clock::time_point> deadline);
  /// Withdraws a receive that no message has matched, unless a thread is waiting for it.
  void cancel();

  [[nodiscard]] tutti_operation operation() const { return call_.operation; }
  [[nodiscard]] Place& place() { return call_.place; }
  [[nodiscard]] bool has_future();
  [[nodiscard]] bool is_running_collective();

  /// If its future has callbacks that have yet to return, they hold later collectives back.
  void keep_order_of_callbacks();

  /// Nothing unless its future's callbacks are running, and are not issuing a collective on this group.
  std::optional<RunningCallbacks> running_callbacks();
  /// Takes their place among the group's collectives from them. False if they are no longer as above.
  bool overtake_callbacks();

  /// Spans the issuing of a collective. A callback of that group is not overtaken meanwhile.
  class Issuing {
   public:
    /// Fails the group if this thread runs a callback that has been overtaken.
    explicit Issuing(GroupState& group);
    Issuing(const Issuing&) = delete;
    Issuing& operator=(const Issuing&) = delete;
    ~Issuing();

   private:
    Work* caller_ = nullptr;
  };

  bool isCompleted() override;
  bool wait(std::chrono::milliseconds timeout) override;
  void abort() override;
  [[nodiscard]] int sourceRank() const override { return received_.source; }
  Tensors result() override { return call_.results; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  [[nodiscard]] std::uint64_t getSequencenumber() const override { return number_; }

 private:
  struct Requests;
  class ForeignWait;
  /// Whether its future holds later collectives back: see work_queue.hpp.
  enum class Order : std::uint8_t {
    free,
    kept_in_backward,  ///< There, callbacks do not wait for the program, so they get more time.
    kept,
    overtaken,
  };

  static void on_arrival(tutti_status status, const char* message, void* context) noexcept;
  void arrive(std::size_t requests, std::exception_ptr error);
  void stop_waiting();
  /// A caller that holds the GIL must not block: touching a tensor can make the concluding thread need it.
  bool conclude(bool may_block = true);
  [[nodiscard]] bool keeps_order() const {
    return order_ == Order::kept || order_ == Order::kept_in_backward;
  }
  [[nodiscard]] bool can_be_overtaken() const;
  void complete_future();
  void settle();

  const std::shared_ptr<GroupState> group_;
  Call call_;
  const std::uint64_t number_;
  tutti_received received_{};
  // Not call_once, which makes a system call.
  std::mutex concluding_;
  std::atomic<bool> concluded_ = false;
  std::atomic<int> callbacks_foreign_waits_ = 0;

  // Guards all below. tutti and PyTorch are never called with it held.
  std::mutex state_mutex_;
  std::condition_variable changed_;
  /// Shared with waiters: the last to let go frees the requests.
  std::shared_ptr<Requests> requests_;
  bool started_ = false;
  std::size_t outstanding_;
  int waiters_ = 0;  ///< Threads that will settle it if it arrives meanwhile.
  bool settling_ = false;
  std::exception_ptr error_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool owes_future_ = false;
  std::atomic<Order> order_ = Order::free;    ///< Its own callbacks read it without the lock.
  std::optional<clockid_t> callbacks_clock_;  ///< The processor time of the thread that runs them.
  int callbacks_issuing_ = 0;
  bool callbacks_returned_ = false;
};

/// What the works of one process group share. Each keeps it alive.
struct GroupState {
  GroupState(int rank, std::string label) : communicator(rank, std::move(label)) {}

  Communicator communicator;
  WorkQueue<Work> queue;
};

/// Ends when all the parts have.
c10::intrusive_ptr<c10d::Work> combine(std::vector<c10::intrusive_ptr<c10d::Work>> parts);

}  // namespace tutti::pytorch

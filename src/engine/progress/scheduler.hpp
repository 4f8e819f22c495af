// What a rank's engine does with its lock held: moving its communicators' calls on, and routing frames to
// them.
#pragma once

#include <map>
#include <thread>
#include <unordered_map>

#include "engine/progress/communicator_state.hpp"
#include "engine/progress/departure.hpp"

namespace tutti::core {

class Scheduler final : public FramePoller, CommunicatorState::Owner {
 public:
  Scheduler(ConnectionManager& connections, EngineConfig& job, Mutex& lock);

  /// For the background thread to call.
  void note_background_thread() { background_thread_ = std::this_thread::get_id(); }

  Peers& peers() { return peers_; }
  CompletionQueue& completions() { return completions_; }
  Departure& departure() { return departure_; }
  Clock::time_point now() { return clock_.read(); }

  CommunicatorState& open(const JobPeers& job, const Membership& membership, IdleHook idle);
  void close(CommunicatorState& comm);
  /// Null until that device has been added.
  DeviceContext* find_device(DeviceModule& module, int number);
  DeviceContext& add_device(DeviceModule& module, int number, std::unique_ptr<Device> device);

  void submit(CommunicatorState& comm, Request& request);
  /// Spares a pass after the last call has ended outside `progress`.
  void deactivate_if_idle(CommunicatorState& comm);
  /// One round over the calls in progress. True if anything moved. It may let go of the lock for a while.
  /// A thread that names its `own` communicator leaves others to the threads that wait for them.
  bool progress(const CommunicatorState* own = nullptr);
  /// Also drains every link, asks the kernel what has happened, and checks for stalls.
  bool progress_and_check();
  bool poll(Rank peer) override;
  void fail_all(const Error& error);

  [[nodiscard]] Clock::time_point last_check() const { return last_check_; }
  [[nodiscard]] bool has_calls() const { return !active_.empty(); }
  [[nodiscard]] bool has_calls_on_fabric() const {
    return std::ranges::any_of(active_, &CommunicatorState::needs_fabric);
  }
  /// Whether nothing but that communicator's collectives needs moving on.
  [[nodiscard]] bool has_only_collectives_of(const CommunicatorState& comm) const {
    return active_.size() == 1 && comm.is_active && !comm.has_messages() && !completions_.has_callbacks_due();
  }
  [[nodiscard]] bool has_work() const {
    return has_calls() || peers_.holds_back() || completions_.has_callbacks_due();
  }
  /// Whether `progress_and_check` must run now and then, even with no work.
  bool must_check() { return !peers_.unused().empty() || peers_.network().is_repairing(); }
  /// Whether something may happen that wakes no sleeper.
  bool must_poll() { return peers_.network().must_poll() || awaits_device_; }

  void leave() noexcept {
    departure_.leave([this] { progress_and_check(); });
  }
  /// The program may have calls in flight, and communicators that it has not destroyed.
  void leave_at_exit();
  /// Fails the communicators that have calls on a device.
  void end_device_calls();

 private:
  void note_failure(CommunicatorState& comm) override;
  void note_error(const Error& error) override { departure_.note_error(first_cause_of(error)); }
  void activate(CommunicatorState& comm);
  bool drain_links();
  void note_repair(Rank peer, Network::Break after);
  void deliver(Rank peer, Arrival& arrival);
  void deliver_coded(Rank peer, Link& link, const Frame& frame);
  void deliver_elsewhere(Rank peer, Arrival& arrival);

  Mutex& lock_;
  const std::size_t ipc_cache_size_;
  AwakeClock clock_;
  Peers peers_;
  Departure departure_;
  CompletionQueue completions_{peers_, DeviceContext::end_call};
  std::map<std::pair<DeviceModule*, int>, DeviceContext> devices_;
  bool awaits_device_ = false;  ///< In the latest pass.
  SpareSlices spare_slices_;
  std::unordered_map<std::uint32_t, std::unique_ptr<CommunicatorState>> communicators_;
  CommunicatorState* last_addressed_ = nullptr;
  std::vector<CommunicatorState*> active_;
  Clock::time_point last_check_;
  std::thread::id background_thread_;
};

}  // namespace tutti::core

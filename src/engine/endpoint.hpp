// A rank's engine: all of its communicators in one job, under one lock.
//
// Whichever thread waits drives everything. If work is left when no thread is waiting, the background thread
// takes it over.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/mutex.hpp"
#include "engine/awake_clock.hpp"
#include "engine/channel.hpp"

namespace tutti::core {

class Background;

class Endpoint {
 public:
  Endpoint(std::shared_ptr<Background> background, Job job);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  /// Numbers are never reused, so a late frame cannot reach the wrong communicator. The job's first is zero.
  std::uint32_t new_channel_number() { return next_channel_.fetch_add(1, std::memory_order_relaxed); }
  Channel& open(const Membership& membership, IdleHook idle);
  /// None of its requests may be running.
  void close(Channel& channel);
  void abort(Channel& channel, const Error& error);

  /// Of the device that has this number in its module.
  Dock& dock_for(DeviceModule& module, int number);
  /// Whether calls advance while the program waits for something else.
  bool advances_by_itself() { return peers_.network().thread_safe(); }
  /// Keeps the gate closed while the request runs.
  void attach(Request& request, std::unique_ptr<Gate> gate);

  /// A call's own error is left in its request.
  void run(Channel& channel, Request& request);
  /// After the program's candidate has had a turn that was timed.
  void resume(Channel& channel, Request& request);
  /// False if the request is running already.
  bool start(Channel& channel, Request& request, StreamOrder order = {});
  bool test(Request& request);
  void wait(Channel& channel, Request& request, bool cancel_if_unmatched = false);

  /// As tutti_peek.
  std::optional<Signature> peek(Channel& channel, Rank rank);

  /// The two halves of a shrink: see muster.hpp. The new channel is opened in between.
  Muster::Result muster(Channel& channel, Muster::Terms terms);
  void finish_muster(Channel& channel);

  /// Before the job's first call.
  void set_progress(ProgressHook progress);

  /// For what else the engine's lock guards.
  [[nodiscard]] std::unique_lock<Mutex> lock() { return Lock(mutex_); }
  /// Gives up after a moment, since a signal handler may have called exit in the middle of a call.
  [[nodiscard]] std::unique_lock<Mutex> lock_at_exit(Duration patience = std::chrono::milliseconds(100));

  /// With the lock held.
  const Network& network() { return peers_.network(); }

  // For channels, with the lock held.

  /// Delivers one frame from a rank of the job, if there is one.
  bool poll(Rank peer);
  void finish(Request& request) {
    note_outcome(request);
    if (request.call.dock != nullptr) [[unlikely]] {
      request.on_device.reset();
      request.call.dock->end_call(request.order);
    }
    if (request.stall.id != 0) [[unlikely]]
      Health::end_stall(request, peers_);
    request.state = request.reports ? Request::State::reporting : Request::State::idle;
    if (request.reports) reports_due_.push(request);
    if (!sleepers_.empty()) [[unlikely]]
      wake(request);
  }
  void finish(Request& request, const Error& error) {
    request.error = error;
    finish(request);
  }
  void note_failure(Channel& channel);
  /// A call has ended with it.
  void note_error(const Error& error);
  Clock::time_point now() { return clock_.read(); }
  std::unique_ptr<Slice> take_slice();
  void give_slice(std::unique_ptr<Slice> slice) { spare_slices_.push_back(std::move(slice)); }

  // For the background thread.

  struct Nap {
    int descriptor;  ///< Negative for none.
    Duration longest;
  };
  /// Does what no other thread is doing, and says what to sleep on.
  Nap attend();
  /// Says goodbye, unless a thread is stuck inside the engine.
  void leave_at_exit();
  /// Fails the communicators that have calls on a device.
  void end_device_calls_at_exit();

 private:
  using Lock = std::unique_lock<Mutex>;

  struct Sleeper {
    Sleeper* next;
    const Request* request;
    Alarm alarm;
  };

  void note_start(Channel& channel, Request& request) {
    request.clear_outcome();
    request.entry = peers_.logbook().begin(channel.issue(request.call));
  }
  void note_outcome(const Request& request) {
    using enum Logbook::Outcome;
    peers_.logbook().end(request.entry, request.error                                    ? failed
                                        : request.candidates_turn != Request::Turn::none ? left_to_candidate
                                                                                         : done);
  }
  void submit(Channel& channel, Request& request);
  void activate(Channel& channel);
  /// One round over the calls in progress. True if anything moved.
  bool pass();
  /// Also drains every link, asks the kernel what has happened, and checks for stalls.
  bool review();
  bool drain_links();
  void reconnect(Rank peer);
  void deliver_elsewhere(Rank peer, Arrival& arrival);
  /// With the error that ended this rank's last call, if one did: or peers would see only that it has gone.
  void post_farewell(Rank peer, Header header);
  void fail_all(const Error& error);
  /// Runs the completion callbacks that are due, unless a thread is at it already: so they run in order, and
  /// those that start requests do not nest.
  void report(Lock& lock);
  [[nodiscard]] bool must_report() const { return !reports_due_.empty() && !is_reporting_; }

  void drive(Lock& lock, Channel& channel, Request& request);
  /// For the waits of a shrink.
  void drive_until(Lock& lock, Channel& channel, auto&& is_done);
  void rest(Lock& lock, Channel& channel, const Request& request, Rest how);
  void sleep(Lock& lock, const Request& request, Duration longest);
  void wake(const Request& request);
  /// Whether something may happen that wakes no sleeper.
  bool must_poll() { return peers_.network().must_poll() || awaits_device_; }
  [[nodiscard]] bool has_work() const { return !active_.empty() || peers_.holds_back() || must_report(); }
  /// Before a thread leaves the engine.
  void hand_over();
  Nap attend_to_work(Lock& lock);
  Nap attend_without_fabric();

  // In leaving.cpp.
  void leave() noexcept;
  void leave_with_calls_in_flight();
  /// Runs `work` until the peers for which `is_awaited` holds have all that was sent to them, or have stopped
  /// taking it. Warns of data that they lack.
  void await_delivery(auto&& work, auto&& is_awaited);
  void take_goodbye(Rank peer, const Header& header);
  /// For a communicator that has been destroyed here.
  void warn_of_late_data(Rank peer, const Header& header);
  void warn_of_undelivered(Rank peer);

  std::shared_ptr<Background> background_;
  Patience patience_;
  Patience express_patience_;
  const Duration timeout_;
  const std::size_t ipc_cache_size_;
  std::atomic<std::uint32_t> next_channel_ = 0;

  Mutex mutex_;
  Peers peers_;
  std::map<std::pair<DeviceModule*, int>, Dock> docks_;
  bool awaits_device_ = false;  ///< In the latest pass.
  std::vector<std::unique_ptr<Slice>> spare_slices_;
  std::unordered_map<std::uint32_t, std::unique_ptr<Channel>> channels_;
  // The numbers of channels that have been closed.
  std::unordered_set<std::uint32_t> shrunk_;
  std::unordered_set<std::uint32_t> loss_reported_;  ///< By its failure, or by a warning.
  Channel* last_addressed_ = nullptr;
  std::vector<Channel*> active_;
  Chain<Request> reports_due_;
  bool is_reporting_ = false;
  int drivers_ = 0;
  unsigned yields_ = 0;
  Clock::time_point last_review_;
  Chain<Sleeper> sleepers_;
  std::vector<std::unique_ptr<Sleeper>> spare_sleepers_;
  AwakeClock clock_;
  std::optional<Error> last_error_;
  std::uint64_t calls_at_last_error_ = 0;
  bool has_seen_failure_ = false;
  bool has_left_ = false;

  /// The background thread will look within a moment, so it needs no waking. Only it clears this, with the
  /// lock.
  std::atomic<bool> attended_soon_ = false;
  std::atomic<bool> handed_over_ = false;
  // The background thread's own.
  Clock::time_point lively_until_;
  Clock::time_point quiet_until_;
  bool watching_ = false;
};

}  // namespace tutti::core

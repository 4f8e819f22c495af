// A rank's engine: all of its communicators in one job, and in those that are joined within it. One lock
// guards their state, but not their large copies and sums: see unlocker.hpp.
//
// A thread that waits drives its own communicator, and all that no other thread waits for. If work is left
// when no thread is waiting, the background thread takes it over.
#pragma once

#include <atomic>

#include "engine/progress/background_thread.hpp"
#include "engine/progress/overlap_detector.hpp"
#include "engine/progress/scheduler.hpp"

namespace tutti::core {

class ProgressEngine final : BackgroundThread::Client {
 public:
  ProgressEngine(std::shared_ptr<BackgroundThread> background, EngineConfig job);
  ProgressEngine(const ProgressEngine&) = delete;
  ProgressEngine& operator=(const ProgressEngine&) = delete;
  ~ProgressEngine();

  /// Numbers are never reused, so a late frame cannot reach the wrong communicator.
  std::uint32_t new_context_id() { return next_context_id_.fetch_add(1, std::memory_order_relaxed); }
  // As those of Peers. A later job also decides how threads wait.
  const JobPeers& first_job() { return scheduler_.peers().first_job(); }
  const JobPeers& add_job(EngineConfig job, std::vector<Rank> numbers);
  void remove_job(const JobPeers& job);

  CommunicatorState& open(const JobPeers& job, const Membership& membership, IdleHook idle);
  /// None of its requests may be running.
  void close(CommunicatorState& comm);
  void abort(CommunicatorState& comm, const Error& error);

  /// Of the device that has this number in its module.
  DeviceContext& device_for(DeviceModule& module, int number);
  /// Whether calls advance while the program waits for something else.
  bool advances_by_itself() { return network().thread_safe(); }
  /// Holds the stream while the request runs.
  void attach(Request& request, std::unique_ptr<StreamHold> stream_hold);

  /// A call's own error is left in its request.
  void run(CommunicatorState& comm, Request& request);
  /// After the program's candidate has had a turn that was timed.
  void resume(CommunicatorState& comm, Request& request);
  /// False if the request is running already.
  bool start(CommunicatorState& comm, Request& request, StreamOrder order = {});
  bool test(Request& request);
  void wait(CommunicatorState& comm, Request& request, bool cancel_if_unmatched = false);

  /// As tutti_peek.
  std::optional<Signature> peek(CommunicatorState& comm, Rank rank);

  /// The two halves of a shrink: see shrink_agreement.hpp. The new communicator is opened in between.
  ShrinkAgreement::Result agree_to_shrink(CommunicatorState& comm, ShrinkAgreement::Terms terms);
  void finish_shrink(CommunicatorState& comm);

  /// Before the job's first call.
  void set_progress(ProgressHook progress);

  /// For what else the engine's lock guards.
  [[nodiscard]] std::unique_lock<Mutex> lock() { return Lock(mutex_); }
  /// Gives up after a moment, since a signal handler may have called exit in the middle of a call.
  [[nodiscard]] std::unique_lock<Mutex> lock_at_exit(Duration patience = std::chrono::milliseconds(100));

  /// With the lock held.
  Peers& peers() { return scheduler_.peers(); }
  Network& network() { return scheduler_.peers().network(); }

 private:
  using Lock = EngineLock;

  void set_patience(const EngineConfig& job);
  SleepPlan serve() override;
  void leave_at_exit() override;
  void end_device_calls_at_exit() override;

  void note_start(CommunicatorState& comm, Request& request) {
    request.error.reset();
    request.candidates_turn = Request::Turn::none;
    request.entry = scheduler_.peers().recorder().begin(comm.issue(request.call));
  }
  void run_callbacks(Lock& lock) { scheduler_.completions().run_callbacks(lock); }
  /// Returns once the request has ended.
  void complete(Lock& lock, CommunicatorState& comm, Request& request);
  /// While the engine has nothing else to do, repeats an attempt without letting go of the lock. False if it
  /// would have to sleep, or another thread wants the lock.
  bool wait_narrowly(const CommunicatorState& comm, auto&& attempt);
  void drive(Lock& lock, CommunicatorState& comm, Request& request);
  /// For the waits of a shrink.
  void drive_until(Lock& lock, CommunicatorState& comm, auto&& is_done);
  void rest(Lock& lock, CommunicatorState& comm, const Request& request, Backoff how, Duration longest_sleep);
  void sleep(Lock& lock, const Request& request, Duration longest);
  /// Before a thread leaves the engine.
  void hand_over();
  SleepPlan serve_work(Lock& lock);
  /// A thread of the program is driving, or a call needs a transport that only those threads may use.
  bool is_left_to_program();

  std::shared_ptr<BackgroundThread> background_;
  WaitPolicy patience_;
  WaitPolicy narrow_patience_;
  std::atomic<std::uint32_t> next_context_id_;

  Mutex mutex_;
  Scheduler scheduler_;
  int drivers_ = 0;
  unsigned yields_ = 0;
  OverlapDetector overlap_;

  /// The background thread will look within a moment, so it needs no waking. Only it clears this, with the
  /// lock.
  std::atomic<bool> served_soon_ = false;
  std::atomic<bool> handed_over_ = false;
  /// It has been woken on the core of a thread that is about to sleep.
  std::atomic<bool> pauses_first_ = false;
  // The background thread's own.
  Duration alert_sleep_;
  Clock::time_point alert_until_;
  Clock::time_point quiet_until_;
  bool watching_ = false;
};

}  // namespace tutti::core

// Where calls end: it wakes the threads that sleep for them, and runs their completion callbacks.
#pragma once

#include <mutex>

#include "base/intrusive_queue.hpp"
#include "engine/core/awake_clock.hpp"
#include "engine/core/peers.hpp"
#include "engine/core/request.hpp"

namespace tutti::core {

using EngineLock = std::unique_lock<Mutex>;

/// The call has moved or ended.
inline void end_stall(Request& request, Peers& peers) {
  if (request.stall.id != 0) peers.hide_wait(request.stall.id);
  request.stall = {};
}

class CompletionQueue {
 public:
  CompletionQueue(Peers& peers, void (*end_device_call)(Request&))
      : peers_(peers), end_device_call_(end_device_call) {
    prepare_sleep();
  }

  void finish(Request& request) {
    using enum FlightRecorder::Outcome;
    peers_.recorder().end(request.entry, request.error                                    ? failed
                                         : request.candidates_turn != Request::Turn::none ? left_to_candidate
                                                                                          : done);
    if (request.call.device != nullptr) [[unlikely]]
      end_device_call_(request);
    if (request.stall.id != 0) [[unlikely]]
      end_stall(request, peers_);
    request.state = request.has_callback ? Request::State::calling_back : Request::State::idle;
    if (request.has_callback) callbacks_due_.push(request);
    if (!sleepers_.empty()) [[unlikely]]
      wake(request);
  }
  void finish(Request& request, const Error& error) {
    request.error = error;
    finish(request);
  }

  [[nodiscard]] bool has_callbacks_due() const { return !callbacks_due_.empty() && !is_calling_back_; }
  /// Unless a thread is at it already: so they run in order, and those that start requests do not nest.
  void run_callbacks(EngineLock& lock);

  /// What can fail, before the links are armed.
  void prepare_sleep();
  /// Without the lock, until the request ends, the descriptor is readable or the time is over.
  void sleep(EngineLock& lock, const Request& request, int descriptor, Duration longest);
  /// False if no thread sleeps.
  bool wake_one();

 private:
  struct Sleeper {
    Sleeper* next;
    const Request* request;
    Wakeup wakeup;
  };

  void wake(const Request& request);

  Peers& peers_;
  void (*end_device_call_)(Request&);
  IntrusiveQueue<Request> callbacks_due_;
  bool is_calling_back_ = false;
  IntrusiveQueue<Sleeper> sleepers_;
  std::vector<std::unique_ptr<Sleeper>> spare_sleepers_;
};

class FramePoller {
 public:
  /// Delivers one frame from a rank of the job to its communicator, if there is one.
  virtual bool poll(Rank peer) = 0;

 protected:
  ~FramePoller() = default;
};

/// All that running calls know of the engine that drives them.
struct EngineServices {
  FramePoller& frames;
  CompletionQueue& completions;
  AwakeClock& clock;
  Mutex& lock;
};

}  // namespace tutti::core

// The event loop of a simulation: it runs slices of a traffic, and a model times each message.
#pragma once

#include <algorithm>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "schedule/traffic.hpp"

namespace tutti::core {

/// Carries one message at a time, in the order in which they set out.
struct Wire {
  double free = 0;
  double busy = 0;
  double rest = 0;  ///< Behind a token bucket, which starts full: how much idle time it can make up for.

  double carry(double now, double duration) {
    busy += duration;
    free = std::max(free, now) + duration;
    return std::max(free - rest, now);
  }
};

struct MessageTimes {
  double sent;  ///< When the send is over.
  double arrived;
};

/// A port is a rank's queue of ready sends. The model has:
///   ports()                       how many there are
///   port_of(rank, peer)
///   free_at(port)                 when it can start another message
///   leave(rank, step, now)        occupies the port, and returns when the message has left
///   enter(rank, step, now, left)  returns its MessageTimes
///   tolerance()                   times this close are simultaneous
template <class Model>
class EventLoop {
 public:
  EventLoop(const Traffic& traffic, Model& model, int slices, int window)
      : traffic_(traffic),
        model_(model),
        window_(std::min(window, slices)),
        progress_(std::size_t(traffic.ranks()) * slices),
        ports_(model.ports()),
        ends_(slices) {}

  /// When each slice is over on all ranks.
  std::vector<double> run() {
    for (int slice = 0; slice < window_; ++slice) {
      for (Rank rank = 0; rank < traffic_.ranks(); ++rank) open(rank, slice);
    }
    for (start_sends(); !events_.empty(); start_sends()) {
      // All that happens at one time comes first, so that sends are picked from all that are then ready.
      const double limit = events_.top().time + model_.tolerance();
      while (!events_.empty() && events_.top().time <= limit) {
        const Event event = events_.top();
        events_.pop();
        now_ = std::max(now_, event.time);
        handle(event);
      }
    }
    if (closed_ != progress_.size()) fail(Status::internal, "deadlock: some steps can never run");
    return ends_;
  }

 private:
  enum class Kind : std::uint8_t { port_free, sent, arrived, slice_opens };
  struct Event {
    double time;
    int step;  ///< Or the port.
    std::uint16_t rank;
    std::uint8_t slice;
    Kind kind;

    bool operator<(const Event& other) const { return time > other.time; }
  };

  struct Send {
    int step;
    std::uint16_t rank;
    std::uint8_t slice;

    bool operator<(const Send& other) const {
      return std::tie(slice, step) > std::tie(other.slice, other.step);
    }
  };

  struct Port {
    std::priority_queue<Send> ready;
    bool due = false;  ///< It is in `due_`, or an event will put it there.
  };

  struct Started {
    Send send;
    int receive;
    double left;
  };

  /// One slice on one rank.
  struct Progress {
    std::vector<int> waits;
    int unfinished = 0;
    bool opened = false;
    double end = 0;
  };

  Progress& progress(Rank rank, int slice) {
    Progress& own = progress_[std::size_t(slice) * traffic_.ranks() + rank];
    if (!own.opened && own.waits.empty()) own.waits = traffic_.successors(rank).waits();
    return own;
  }

  void post(double time, Kind kind, Rank rank, int slice, int step) {
    events_.push({time, step, std::uint16_t(rank), std::uint8_t(slice), kind});
  }

  void handle(const Event& event) {
    if (event.kind == Kind::port_free) return due_.push_back(event.step);
    if (event.kind == Kind::slice_opens) return open(event.rank, event.slice);
    Progress& own = progress(event.rank, event.slice);
    if (event.kind == Kind::arrived && (--own.waits[event.step] > 0 || !own.opened)) return;
    finished_.push_back(event.step);
    propagate(own, event.rank, event.slice);
  }

  void open(Rank rank, int slice) {
    Progress& own = progress(rank, slice);
    own.opened = true;
    own.unfinished = static_cast<int>(own.waits.size()) + 1;
    for (int step = 0; step < std::ssize(own.waits); ++step) {
      if (own.waits[step] == 0) release(rank, slice, step);
    }
    propagate(own, rank, slice);
    retire(own, rank, slice, now_);
  }

  void release(Rank rank, int slice, int index) {
    const Flow::Step& step = traffic_.flow(rank).steps[index];
    if (step.action != Flow::Action::send) return finished_.push_back(index);
    const int port = model_.port_of(rank, step.peer);
    ports_[port].ready.push({index, std::uint16_t(rank), std::uint8_t(slice)});
    if (!std::exchange(ports_[port].due, true)) due_.push_back(port);
  }

  void propagate(Progress& own, Rank rank, int slice) {
    while (!finished_.empty()) {
      const int step = finished_.back();
      finished_.pop_back();
      for (const int successor : traffic_.successors(rank).of(step)) {
        if (--own.waits[successor] == 0) release(rank, slice, successor);
      }
      retire(own, rank, slice, now_);
    }
  }

  /// Counts one step as over at `time`, which may lie ahead.
  void retire(Progress& own, Rank rank, int slice, double time) {
    own.end = std::max(own.end, time);
    if (--own.unfinished > 0) return;
    ++closed_;
    own.waits = std::vector<int>();
    ends_[slice] = std::max(ends_[slice], own.end);
    if (slice + window_ < std::ssize(ends_)) post(own.end, Kind::slice_opens, rank, slice + window_, 0);
  }

  void start_sends() {
    for (const int index : due_) {
      Port& port = ports_[index];
      for (; !port.ready.empty() && model_.free_at(index) <= now_ + model_.tolerance(); port.ready.pop()) {
        const Send send = port.ready.top();
        started_.push_back(
            {send, traffic_.partner(send.rank, send.step), model_.leave(send.rank, send.step, now_)});
      }
      port.due = !port.ready.empty();
      if (port.due) post(model_.free_at(index), Kind::port_free, 0, 0, index);
    }
    due_.clear();
    // Of messages that set out together, a rank takes first the one that it wrote first.
    const auto place = [](const Started& one) { return std::pair(one.send.slice, one.receive); };
    if (!std::ranges::is_sorted(started_, {}, place)) std::ranges::sort(started_, {}, place);
    for (const auto& [send, receive, left] : started_) {
      const MessageTimes times = model_.enter(send.rank, send.step, now_, left);
      post(times.arrived, Kind::arrived, traffic_.flow(send.rank).steps[send.step].peer, send.slice, receive);
      if (traffic_.successors(send.rank).of(send.step).empty()) {
        retire(progress(send.rank, send.slice), send.rank, send.slice, times.sent);
      } else {
        post(times.sent, Kind::sent, send.rank, send.slice, send.step);
      }
    }
    started_.clear();
  }

  const Traffic& traffic_;
  Model& model_;
  int window_;
  std::vector<Progress> progress_;  ///< By slice and rank.
  std::vector<Port> ports_;
  std::vector<double> ends_;
  std::priority_queue<Event> events_;
  std::vector<int> due_;       ///< Ports to look at.
  std::vector<int> finished_;  ///< Steps whose successors are yet to be told.
  std::vector<Started> started_;
  std::size_t closed_ = 0;
  double now_ = 0;
};

}  // namespace tutti::core

#include "schedule/placement.hpp"

#include <algorithm>
#include <map>

namespace tutti::core {
namespace {

using Step = Schedule::Step;

Schedule renumbered(Schedule schedule, Grouping grouping, Rank rank) {
  for (Step& step : schedule.steps()) {
    if (step.peer >= 0) step.peer = grouping.member(rank, step.peer);
  }
  return schedule;
}

/// Reroutes one rank's schedule. All ranks are shown all messages in one order, so both ends of a hop give
/// each message the same ordinal.
class Forwarder {
 public:
  Forwarder(Schedule& own, Rank self, int reach) : own_(own), self_(self), reach_(reach) {
    for (std::size_t index = own.steps().size(); index-- > 0;) {
      if (own.steps()[index].verb == Schedule::Verb::receive)
        receives_[own.steps()[index].peer].push_back(index);
    }
  }

  /// `send` is step `index` of `source`.
  void route(Rank source, std::size_t index, const Step& send) {
    const Rank target = send.peer;
    const int direction = target > source ? 1 : -1;
    const int travelled = (self_ - source) * direction;
    if (travelled < 0 || (target - self_) * direction < 0 || (travelled % reach_ != 0 && self_ != target))
      return;
    const Rank from = source + direction * ((travelled - 1) / reach_ * reach_);
    const Rank to = self_ + direction * std::min(reach_, (target - self_) * direction);
    if (self_ == source) {
      redirect(own_.steps()[index], to, sent_);
    } else if (self_ == target) {
      std::vector<std::size_t>& waiting = receives_[source];
      if (waiting.empty())
        fail(Status::internal, "rank {} never receives a message of rank {}", self_, source);
      redirect(own_.steps()[waiting.back()], from, received_);
      waiting.pop_back();
    } else {
      const Block held = hold(send.block);
      const Schedule::Event arrived = own_.add({.verb = Schedule::Verb::receive,
                                                .peer = from,
                                                .block = held,
                                                .ordinal = received_[from]++,
                                                .relays = true});
      // A signal has no data to wait for.
      own_.add({.verb = Schedule::Verb::send,
                .peer = to,
                .block = held,
                .after = arrived,
                .ordinal = sent_[to]++,
                .relays = true});
    }
  }

 private:
  static void redirect(Step& step, Rank peer, std::map<Rank, int>& counts) {
    step.peer = peer;
    step.ordinal = counts[peer]++;
  }

  /// A temporary for each stretch, since a message may carry one place of several variables.
  Block hold(const Block& message) {
    Block held;
    for (const Stretch& stretch : message.stretches()) held += own_.temporary(Block(stretch));
    return held;
  }

  Schedule& own_;
  Rank self_;
  int reach_;
  std::map<Rank, std::vector<std::size_t>> receives_;  ///< By source, last first.
  std::map<Rank, int> sent_;
  std::map<Rank, int> received_;
};

}  // namespace

Schedule place(const ScheduleOf& schedule_of, Grouping grouping, Rank rank, int reach) {
  Schedule own = renumbered(schedule_of(rank), grouping, rank);
  if (reach <= 0 || reach >= (grouping.size - 1) * grouping.stride) return own;
  Forwarder forwarder(own, rank, reach);
  // Only the groups that are interleaved with this rank's send messages past it.
  const int run = grouping.size * grouping.stride;
  for (Rank source = rank / run * run; source < (rank / run + 1) * run; ++source) {
    Schedule theirs = renumbered(schedule_of(source), grouping, source);
    for (std::size_t index = 0; index < theirs.steps().size(); ++index) {
      if (theirs.steps()[index].verb == Schedule::Verb::send)
        forwarder.route(source, index, theirs.steps()[index]);
    }
  }
  return own;
}

}  // namespace tutti::core

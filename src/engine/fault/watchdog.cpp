#include "engine/fault/watchdog.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "engine/core/completion_queue.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_question = 100ms;
/// For members that are no blockers, and for a receive that only stands by.
constexpr Duration slow_interval = 1s;
/// Up to this size, a connection to every member costs next to nothing.
constexpr int small_communicator = 16;
/// A cycle must stand for this many rounds, so that all of its ranks see it before the first gives up.
constexpr int rounds_for_a_cycle = 3;
constexpr std::int64_t most_watched_at_any_time = 64;
constexpr Duration watch_interval_per_message = 2us;

bool from_anyone(const Request& request) {
  return request.call.shape.operation == Operation::receive && request.transfer.peer < 0;
}

/// A receive may stand by for a message that rarely comes, so it is overdue only while a thread blocks on it.
/// A send may ask for the same.
bool is_due(const Request& request) {
  return request.blocks_a_thread || !request.call.stands_by || request.transfer.accepted;
}

Duration timeout_of(const Request& request) { return request.call.binder->settings().timeout; }

}  // namespace

void Watchdog::watch(Clock::time_point now) {
  has_traced_ = round_begun_ = false;
  if (Request* head = collectives_.head()) {
    blockers_.clear();
    collectives_.add_blockers(blockers_);
    std::ranges::sort(blockers_);
    blockers_.erase(std::unique(blockers_.begin(), blockers_.end()), blockers_.end());
    watch(*head, now);
  }
  // Or each message of many would pay for a look at all the others.
  const auto open = static_cast<std::int64_t>(messages_.open_calls());
  if (open > most_watched_at_any_time && now - messages_watched_ < open * watch_interval_per_message) return;
  messages_watched_ = now;
  messages_.for_each([&](Request& request) {
    // A receive may be posted long before anyone needs it, and never be needed at all.
    if (!request.awaited) return;
    blockers_.clear();
    if (from_anyone(request)) {
      for (Rank rank = 0; rank < members_.size(); ++rank) {
        if (rank != members_.self() || members_.size() == 1) blockers_.push_back(rank);
      }
    } else if (!messages_.is_over(request)) {
      blockers_.push_back(request.transfer.peer);
    }
    watch(request, now);
  });
}

void Watchdog::watch(Request& request, Clock::time_point now) {
  check_blockers(request);
  const Duration timeout = timeout_of(request);
  Stall& stall = request.stall;
  if (stall.progress != request.progress) {
    end_stall(request, members_.peers());
    stall = {request.progress, now, now + std::min(first_question, timeout / 8)};
    stall.first_round = queries_.next_round();
  }
  if (is_due(request) && now - stall.since >= timeout + members_.peers().travel_time())
    throw Error(Status::timeout, diagnose(request, now));
  if (now < stall.next_question) return;
  if (is_collective(request.call.shape.operation)) check_others(request);
  if (blocks_a_thread(request)) check_shrink_request(request);
  if (is_due(request)) {
    // Of many stalled messages, one shows enough.
    if (is_collective(request.call.shape.operation) || request.blocks_a_thread ||
        !std::exchange(has_traced_, true))
      trace(request, now);
    check_cycle(request, now);
    warn(request, now);
  }
  ask(request, now);
}

bool Watchdog::blocks_a_thread(const Request& request) const {
  return is_collective(request.call.shape.operation) ? collectives_.blocks_a_thread()
                                                     : request.blocks_a_thread;
}

bool Watchdog::waits_for_itself(const Request& request) const {
  const Rank self = members_.self();
  return !is_collective(request.call.shape.operation) && request.blocks_a_thread && is_blocker(self) &&
         !request.transfer.accepted && !messages_.is_sending_to(self);
}

bool Watchdog::is_blocker(Rank rank) const { return std::ranges::binary_search(blockers_, rank); }

bool Watchdog::is_late(const Request& request, Rank rank) const {
  const Answer* answer = queries_.answer_of(rank, request.stall.first_round);
  if (answer == nullptr || queries_.has_departed(rank)) return false;
  // Frames arrive in order, so whatever the member had done for this message came before its answer.
  switch (request.call.shape.operation) {
    case Operation::send:
      return is_blocker(rank) && request.transfer.offered && !request.transfer.accepted;
    case Operation::receive:
      return is_blocker(rank) && !request.transfer.accepted && !answer->has_sends;
    default:
      return !answer->has_collectives && distance(answer->sequence, collectives_.history().sequence()) > 0;
  }
}

std::vector<Rank> Watchdog::needed_and_late(const Request& request) const {
  std::vector<Rank> ranks;
  if (from_anyone(request) && blockers_.size() > 1) return ranks;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if ((is_blocker(rank) || needs(request.call.shape, members_.self(), rank)) && is_late(request, rank))
      ranks.push_back(rank);
  }
  return ranks;
}

void Watchdog::check_blockers(const Request& request) const {
  const auto has_departed = [&](Rank rank) { return queries_.has_departed(rank); };
  const bool others_could_send = from_anyone(request) && !std::ranges::all_of(blockers_, has_departed);
  for (const Rank rank : blockers_) {
    if (!has_departed(rank)) continue;
    const bool may_be_harmless = members_[rank].has_destroyed || members_.link(rank) == nullptr ||
                                 members_.peers().said_goodbye(members_[rank].peer);
    if (!others_could_send || !may_be_harmless) fail_for_departure(request, rank);
  }
}

/// A member that has gone may have finished the call first. It has not, if one that it needs has yet to
/// begin.
void Watchdog::check_others(Request& request) const {
  std::vector<Rank> departed;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (queries_.has_departed(rank)) departed.push_back(rank);
  }
  Stall& stall = request.stall;
  if (std::exchange(stall.departures, departed.size()) != departed.size())
    stall.round_after_departure = queries_.next_round();
  for (Rank rank = 0; rank < members_.size() && !departed.empty(); ++rank) {
    const Answer* answer = queries_.answer_of(rank, stall.round_after_departure);
    if (answer == nullptr) continue;
    const std::uint32_t begun = answer->sequence + (answer->has_begun_second ? 1 : 0);
    if (distance(begun, collectives_.history().sequence()) <= 0) continue;
    for (const Rank gone : departed) {
      if (needs(request.call.shape, gone, rank)) fail_for_departure(request, gone);
    }
  }
}

/// Otherwise that rank would wait out the timeout, and then go on without this one.
void Watchdog::check_shrink_request(const Request& request) const {
  for (const Rank rank : needed_and_late(request)) {
    const auto left_out = shrink_.shrink_request_from(rank);
    if (!left_out) continue;
    fail(Status::peer, "{} needs {}, which is shrinking this communicator{}", describe(request),
         members_.describe(rank),
         left_out->empty()       ? ""
         : left_out->size() == 1 ? " without " + members_.describe(left_out->front())
                                 : " without " + ranks_text(*left_out));
  }
}

/// Publishes the call's chain: the call, and then the chain of a rank that it needs.
void Watchdog::trace(Request& request, Clock::time_point now) {
  Stall& stall = request.stall;
  if (stall.cycle_since && stall.cycle_blocking == Blocking::process) return;
  if (stall.id == 0) stall.id = new_wait_id();
  if (blocks_a_thread(request) && stall.blocking == Blocking::none)
    stall.blocking = has_idle_hook_ ? Blocking::thread : blocking_of_blocked_call();

  const std::vector<Rank> late = needed_and_late(request);
  std::vector<Rank> awaited = late.empty() ? blockers_ : late;
  std::vector<const WaitChain*> theirs;
  theirs.reserve(late.size());
  for (const Rank rank : late) theirs.push_back(&queries_.answer_of(rank)->chain);
  auto [chain, is_cycle] =
      follow({stall.id, stall.blocking,
              fmt::format("{} waits in {}{}", members_.describe(members_.self()), describe(request),
                          awaited.empty() ? "" : " for " + ranks_text(awaited))},
             theirs);

  const Blocking blocking = std::ranges::min(chain, {}, &Wait::blocking).blocking;
  if (!is_cycle && !waits_for_itself(request)) {
    stall.cycle_since.reset();
  } else if (!stall.cycle_since || blocking != stall.cycle_blocking) {
    stall.cycle_since = now;
  }
  stall.cycle_blocking = blocking;
  members_.show_wait(std::move(chain), now - stall.since, std::move(awaited));
}

void Watchdog::check_cycle(Request& request, Clock::time_point now) const {
  Stall& stall = request.stall;
  if (!stall.cycle_since || stall.cycle_blocking == Blocking::none ||
      now - *stall.cycle_since <
          rounds_for_a_cycle * question_interval(members_.size()) + members_.peers().travel_time()) {
    return;
  }
  const WaitChain chain = per_process<Waits>().chain_from(stall.id);
  if (stall.cycle_blocking == Blocking::process)
    fail(Status::mismatch, "a cycle of waits: {}{}", chain_text(chain), obstacle_to(request));
  // One rank speaks for the whole cycle.
  if (!std::exchange(stall.warned, true) && std::ranges::min(chain, {}, &Wait::id).id == stall.id) {
    log(LogLevel::warn, "a cycle of waits, which only a call from another thread can end: {}",
        chain_text(chain));
  }
}

void Watchdog::warn(Request& request, Clock::time_point now) const {
  Stall& stall = request.stall;
  if (stall.warned || stall.id == 0 || now - stall.since < warning_time(timeout_of(request))) return;
  // The lowest rank that waits in a collective speaks for all.
  const bool is_shared = is_collective(request.call.shape.operation) && request.call.shape.group_size == 0;
  for (Rank rank = 0; is_shared && rank < members_.self(); ++rank) {
    const Answer* answer = queries_.answer_of(rank, stall.first_round);
    if (answer != nullptr && answer->has_collectives &&
        answer->sequence == collectives_.history().sequence() &&
        queries_.silence_of(rank, now) < slow_interval) {
      return;
    }
  }
  stall.warned = true;
  log(LogLevel::warn, "{}", diagnose(request, now));
}

void Watchdog::ask(Request& request, Clock::time_point now) {
  const Shape& shape = request.call.shape;
  Stall& stall = request.stall;
  const Duration timeout = timeout_of(request);
  const Duration interval =
      is_due(request) ? std::min(question_interval(members_.size()), timeout / 8) : slow_interval;
  stall.next_question = now + interval;
  // The rank to blame need not be a neighbour. But to ask all is to connect to all, so in a large
  // communicator at first only the neighbours of a late rank do.
  const bool has_late_blocker =
      std::ranges::any_of(blockers_, [&](Rank rank) { return is_late(request, rank); });
  const Duration everyone_after = has_late_blocker || members_.size() <= small_communicator
                                      ? 3 * interval
                                      : std::min(warning_time(timeout) / 2, timeout / 8);
  const bool everyone =
      is_collective(shape.operation) && now - stall.since >= everyone_after && now >= stall.next_for_all;
  if (everyone) stall.next_for_all = now + std::min(slow_interval, timeout / 8);

  if (!std::exchange(round_begun_, true)) queries_.begin_round();
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (!everyone && !is_blocker(rank) && !is_late(request, rank)) continue;
    // Another group may rightly have another count, root or algorithm.
    const bool comparable = is_collective(shape.operation) && (is_blocker(rank) || shape.group_size == 0);
    queries_.ask(rank, collectives_.history().sequence(),
                 comparable ? std::optional(collectives_.history().signature()) : std::nullopt, now);
  }
}

}  // namespace tutti::core

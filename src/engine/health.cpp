#include "engine/health.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_question = 100ms;
constexpr Duration longest_interval = 1s;
/// From then on all members are asked: the one to blame need not be a neighbour.
constexpr Duration ask_everyone_after = 5s;
constexpr Duration warn_after = 60s;

/// In a question's or an answer's `call`.
constexpr auto about_no_collective = static_cast<std::uint32_t>(Operation::receive);
constexpr std::uint32_t destroyed = 1;

bool from_anyone(const Request& request) {
  return request.call.shape.operation == Operation::receive && request.transfer.peer < 0;
}

}  // namespace

void Health::watch(Clock::time_point now) {
  if (Request* head = collectives_.head()) {
    blockers_.clear();
    collectives_.add_blockers(blockers_);
    watch(*head, now);
  }
  messages_.for_each([&](Request& request) {
    blockers_.clear();
    if (from_anyone(request)) {
      for (Rank rank = 0; rank < members_.size(); ++rank) {
        if (rank != members_.self()) blockers_.push_back(rank);
      }
    } else if (request.call.shape.operation == Operation::receive || !messages_.is_over(request)) {
      blockers_.push_back(request.transfer.peer);
    }
    // A receive may be posted long before anyone needs it, and never be needed at all.
    if (request.awaited) watch(request, now);
  });
}

void Health::watch(Request& request, Clock::time_point now) {
  check_departures(request);
  const Duration timeout = request.call.binder->settings().timeout;
  Stall& stall = request.stall;
  if (stall.progress != request.progress)
    stall = {request.progress, now, std::min(first_question, timeout / 4), false};
  const Duration stalled = now - stall.since;
  // A receive may stand by for a message that rarely comes, so it is late only while a thread blocks on it.
  const bool is_due = request.blocks_a_thread || request.call.shape.operation != Operation::receive ||
                      request.transfer.accepted;
  if (is_due && stalled >= timeout) throw Error(Status::timeout, diagnose(request, now));
  if (is_due && stalled >= warn_after && !std::exchange(stall.warned, true))
    log(LogLevel::warn, "{}", diagnose(request, now));
  if (stalled < stall.next_question) return;
  ask(request, stalled >= std::min(ask_everyone_after, timeout / 4));
  stall.next_question = stalled + std::min({stalled, longest_interval, timeout / 4});
}

bool Health::has_departed(Rank rank) const {
  return members_[rank].has_destroyed || members_.peers().is_gone(members_[rank].job_rank);
}

void Health::check_departures(const Request& request) const {
  Peers& peers = members_.peers();
  const bool others_could_send =
      from_anyone(request) && !std::ranges::all_of(blockers_, [&](Rank rank) { return has_departed(rank); });
  for (const Rank rank : blockers_) {
    if (!has_departed(rank)) continue;
    const Rank peer = members_[rank].job_rank;
    const bool left = members_[rank].has_destroyed || peers.said_goodbye(peer);
    if (others_could_send && (left || members_.link(rank) == nullptr)) continue;
    fail(Status::peer, "{} needs {}, which {}", describe(request), members_.describe(rank),
         members_[rank].has_destroyed ? "has destroyed this communicator"
         : left                       ? "has left the job"
                                      : "has died, exited or been cut off: " + peers.network().fault(peer));
  }
}

void Health::ask(const Request& request, bool everyone) {
  const Shape& shape = request.call.shape;
  std::ranges::sort(blockers_);
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    const bool blocks = std::ranges::binary_search(blockers_, rank);
    if (rank == members_.self() || !(blocks || (everyone && is_collective(shape.operation)))) continue;
    // Another group may rightly have another count, root or algorithm.
    const bool comparable = is_collective(shape.operation) && (blocks || shape.group_size == 0);
    const Signature signature = comparable ? collectives_.signature() : Signature{about_no_collective};
    members_.post(rank, {kind_and_call(Kind::question, signature.call), signature.extent, 0,
                         collectives_.sequence(), channel_});
  }
}

void Health::deliver(Rank source, const Header& header) {
  if (header.kind() == Kind::question) {
    if (header.call() != about_no_collective)
      collectives_.compare(source, header.sequence, {header.call(), header.extent});
    members_.post(source,
                  {.kind_and_call = kind_and_call(Kind::answer), .sequence = collectives_.sequence()});
    return;
  }
  Member& member = members_[source];
  member.answered = Clock::now();
  member.calls_started = header.sequence;
  member.has_destroyed = header.call() == destroyed;
}

Header Health::answer_for_destroyed(const Header& question) {
  return {.kind_and_call = kind_and_call(Kind::answer, destroyed), .channel = question.tag};
}

std::string Health::describe(const Request& request) const {
  const Call& call = request.call;
  if (is_collective(call.shape.operation)) {
    return fmt::format("call {} on {} ({})", collectives_.number(), members_.name(),
                       collectives_.signature().text());
  }
  return fmt::format("a {} on {} ({} x {}, {})", name_of(call.shape.operation), members_.name(),
                     call.longest_share, name_of(call.shape.type),
                     call.tag < 0 ? "any tag" : fmt::format("tag {}", call.tag));
}

std::string Health::diagnose(const Request& request, Clock::time_point now) {
  const bool collective = is_collective(request.call.shape.operation);
  std::ranges::sort(blockers_);
  blockers_.erase(std::unique(blockers_.begin(), blockers_.end()), blockers_.end());
  std::vector<Rank> silent;
  std::vector<Rank> late;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (rank == members_.self() || has_departed(rank) ||
        (!collective && !std::ranges::binary_search(blockers_, rank)))
      continue;
    const Member& member = members_[rank];
    if (member.answered < std::max(request.stall.since, now - 3 * longest_interval)) {
      silent.push_back(rank);
    } else if (collective && static_cast<std::int32_t>(member.calls_started - collectives_.sequence()) < 0) {
      late.push_back(rank);
    }
  }
  std::string text = fmt::format("{} has made no progress for {}", describe(request),
                                 duration_text(now - request.stall.since));
  const auto add = [&](std::string_view what, const std::vector<Rank>& ranks) {
    if (!ranks.empty())
      text +=
          fmt::format("; {}: {}", what, ranks.size() == 1 ? members_.describe(ranks[0]) : ranks_text(ranks));
  };
  add("running, but not in this call yet", late);
  // Over such a transport only a thread that is inside a call can answer.
  add(members_.peers().network().thread_safe() ? "not answering, so stopped or cut off"
                                               : "not in this call yet, or stopped",
      silent);
  if (late.empty() && silent.empty()) add("waiting for", blockers_);
  return text;
}

}  // namespace tutti::core

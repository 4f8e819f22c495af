// The watchdog's findings, in words. docs/troubleshooting.md explains each.
#include <algorithm>

#include "base/text.hpp"
#include "engine/core/rank_status.hpp"
#include "engine/device/device_context.hpp"
#include "engine/fault/watchdog.hpp"

namespace tutti::core {
namespace {

enum class Finding : std::uint8_t { gone, cut_off, stopped, mute, late_or_stopped, late, busy };

/// For one rank, and for several.
constexpr std::array<std::array<std::string_view, 2>, 7> finding_texts{{
    {"has gone", "have gone"},
    {"is cut off: its host does not answer", "are cut off: their hosts do not answer"},
    {"is stopped: its host answers, but the process does not",
     "are stopped: their hosts answer, but the processes do not"},
    {"is stopped or cut off: it does not answer", "are stopped or cut off: they do not answer"},
    {"is late or stopped: over this transport only a rank in a call answers",
     "are late or stopped: over this transport only a rank in a call answers"},
    {"is late: it runs, but has not made this call", "are late: they run, but have not made this call"},
    {"is late: it is still in an earlier call", "are late: they are still in an earlier call"},
}};

constexpr std::string_view after_an_error = " after an error: ";

constexpr Duration longest_answer_time = std::chrono::seconds(3);

std::optional<RankStatus> status_of(Peers& peers, Rank peer) {
  return peers.shown_rank(peer) < 0 ? std::nullopt : rank_status_of(peers.recorder(), peers.shown_rank(peer));
}

Finding finding_for_silent(Peers& peers, Rank peer) {
  if (!peers.network().thread_safe()) {
    const auto rank_status = status_of(peers, peer);
    return !rank_status ? Finding::late_or_stopped : rank_status->stopped ? Finding::stopped : Finding::late;
  }
  const Reachability reachability = peers.network().reachability(peer);
  return reachability == Reachability::heard  ? Finding::stopped
         : reachability == Reachability::lost ? Finding::cut_off
                                              : Finding::mute;
}

}  // namespace

Error first_cause_of(const Error& error) {
  const std::string text = error.what();
  const std::size_t at = text.find(after_an_error);
  return {error.status(), at == std::string::npos ? text : text.substr(at + after_an_error.size())};
}

std::string Watchdog::describe(const Request& request) const {
  return request.call.recorder_entry(0, collectives_.history().number()).text(members_.name());
}

void Watchdog::fail_for_departure(const Request& request, Rank rank) const {
  Peers& peers = members_.peers();
  const Rank peer = members_[rank].peer;
  const std::string& fault = peers.network().fault(peer);
  const bool has_died =
      fault == closed_fault || fault.starts_with(absent_fault) || peers.network().is_refused(peer);
  const std::optional<Error>& cause = peers.last_error(peer);
  fail(cause ? cause->status() : Status::peer, "{} needs {}, which {}{}", describe(request),
       members_.describe(rank),
       members_[rank].has_destroyed ? "has destroyed this communicator"
       : peers.has_gone_on(peer)    ? "has gone on without this rank"
       : peers.said_goodbye(peer)   ? "has left the job"
       : has_died                   ? "has died or exited: " + (fault == reset_fault ? closed_fault : fault)
                                    : "is cut off: " + fault,
       cause ? std::string(after_an_error) + cause->what() : "");
}

std::string Watchdog::obstacle_to(const Request& request) const {
  if (request.call.device != nullptr && request.call.device->is_behind())
    return ". Its device has not finished the work that tutti gave it";
  if (request.order.earlier_work && !request.order.earlier_work->has_passed()) {
    return ". Earlier work on its stream has not finished. If that is a call which needs this one, start "
           "both detached";
  }
  if (is_collective(request.call.shape.operation)) return {};
  const Rank peer = request.transfer.peer;
  const bool sends = request.call.shape.operation == Operation::send;
  if (sends ? request.transfer.offered : request.transfer.accepted) return {};
  const Unexpected* unmatched = sends ? nullptr : messages_.unmatched_from(peer);
  if (unmatched == nullptr) return {};
  return fmt::format(". A message from rank {} with tag {} has come, but no receive matches it",
                     unmatched->source, std::uint32_t{unmatched->header.tag});
}

std::string Watchdog::last_call_of(Rank rank, bool is_silent) const {
  const auto last_call = [](const std::string& call) {
    return call.empty() ? "It has made no call yet" : "Its last call was " + call;
  };
  const Answer* answer = queries_.answer_of(rank);
  if (!is_silent && answer != nullptr)
    return answer->chain.empty() ? last_call(answer->last_call) : "In turn, " + chain_text(answer->chain);
  if (const auto rank_status = status_of(members_.peers(), members_[rank].peer))
    return last_call(rank_status->calls.empty() ? "" : rank_status->calls.back().text);
  // Another host's flight recorder is out of reach, so this is the latest call that the rank is known to have
  // begun.
  for (std::uint32_t sequence = collectives_.history().sequence();
       const CallHistory::Past* past = collectives_.history().past(sequence); --sequence) {
    if (sequence == members_[rank].heard_in || (answer != nullptr && sequence == answer->sequence) ||
        (past->needs_everyone &&
         !(sequence == collectives_.history().sequence() && collectives_.head() != nullptr))) {
      return fmt::format("It was last heard from in call {} ({})", past->number, past->signature.text());
    }
  }
  return answer != nullptr ? last_call(answer->last_call)
                           : "Nothing has come from it in the latest collectives";
}

std::string Watchdog::diagnose(const Request& request, Clock::time_point now) const {
  const bool collective = is_collective(request.call.shape.operation);
  const Duration stalled = now - request.stall.since;
  std::string text = fmt::format("{} has made no progress for {}", describe(request), duration_text(stalled));
  const std::string obstacle = obstacle_to(request);
  if (request.stall.cycle_since)
    return text + ", in a cycle of waits: " + chain_text(per_process<Waits>().chain_from(request.stall.id)) +
           obstacle;

  std::array<std::vector<Rank>, finding_texts.size()> found;
  const auto note = [&](Finding finding, Rank rank) { found[index_of(finding)].push_back(rank); };
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (rank == members_.self() || !(collective || is_blocker(rank))) continue;
    const Answer* answer = queries_.answer_of(rank, request.stall.first_round);
    if (queries_.has_departed(rank)) {
      if (!collective || needs_everyone(request.call.shape)) note(Finding::gone, rank);
    } else if (queries_.silence_of(rank, now) > std::min(longest_answer_time, stalled / 4)) {
      note(finding_for_silent(members_.peers(), members_[rank].peer), rank);
    } else if (is_late(request, rank)) {
      note(Finding::late, rank);
    } else if (collective && answer != nullptr &&
               distance(answer->sequence, collectives_.history().sequence()) > 0) {
      note(Finding::busy, rank);
    }
  }
  // Ranks that are behind in the same communicator are most likely held up by the others found.
  if (std::any_of(found.begin(), found.end() - 1, [](const auto& ranks) { return !ranks.empty(); }))
    found.back().clear();

  const std::size_t plain = text.size();
  for (std::size_t finding = 0; finding < found.size(); ++finding) {
    const std::vector<Rank>& ranks = found[finding];
    if (ranks.empty()) continue;
    text += text.size() == plain ? ": " : "; ";
    if (ranks.size() > 1)
      text += fmt::format("{} {}. The first is ", ranks_text(ranks), finding_texts[finding][1]);
    text += members_.describe(ranks.front());
    if (ranks.size() == 1) text += fmt::format(" {}", finding_texts[finding][0]);
    if (finding != index_of(Finding::gone))
      text += ". " + last_call_of(ranks.front(),
                                  queries_.answer_of(ranks.front(), request.stall.first_round) == nullptr ||
                                      finding < index_of(Finding::late));
  }
  if (found[index_of(Finding::cut_off)].size() > 1 &&
      std::ssize(found[index_of(Finding::cut_off)]) == members_.size() - 1)
    text += fmt::format(". No other rank is in reach of {}, so look at its own link first",
                        members_.describe(members_.self()));
  if (text.size() == plain && !blockers_.empty()) text += "; it waits for " + ranks_text(blockers_);
  return text + obstacle;
}

}  // namespace tutti::core

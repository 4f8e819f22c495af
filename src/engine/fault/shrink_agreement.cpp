#include "engine/fault/shrink_agreement.hpp"

#include <algorithm>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// A running rank answers at once, whatever its program is doing.
constexpr Duration usual_longest_silence = std::chrono::seconds(5);
/// Refusals must last this long, however short the timeout, or a passing fault would split the job.
constexpr Duration proof_of_death = std::chrono::seconds(3);

/// Of those that are worth showing.
constexpr Duration shortest_wait = std::chrono::milliseconds(100);

/// On the wire, a list is its runs of consecutive ranks with one liveness.
struct Run {
  std::uint16_t first;
  std::uint16_t last : 15;
  std::uint16_t is_gone : 1;
};
static_assert(sizeof(Run) == 4 && max_ranks <= 1 << 15);

}  // namespace

std::string ShrinkAgreement::encode(const Livenesses& livenesses) {
  std::vector<Run> runs;
  for (std::size_t rank = 0; rank < livenesses.size(); ++rank) {
    if (livenesses[rank] == Liveness::member) continue;
    if (rank == 0 || livenesses[rank - 1] != livenesses[rank])
      runs.push_back({static_cast<std::uint16_t>(rank), 0, livenesses[rank] == Liveness::gone});
    runs.back().last = rank & 0x7fff;
  }
  return {reinterpret_cast<const char*>(runs.data()), runs.size() * sizeof(Run)};
}

ShrinkAgreement::Livenesses ShrinkAgreement::decode(std::string_view runs) const {
  Livenesses livenesses(members_.size(), Liveness::member);
  for (Run run{}; runs.size() >= sizeof run; runs.remove_prefix(sizeof run)) {
    std::memcpy(&run, runs.data(), sizeof run);
    for (std::size_t rank = run.first; rank <= run.last && rank < livenesses.size(); ++rank)
      livenesses[rank] = run.is_gone != 0 ? Liveness::gone : Liveness::missing;
  }
  return livenesses;
}

std::vector<Rank> ShrinkAgreement::ranks_with(const Livenesses& livenesses, Liveness liveness) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < std::ssize(livenesses); ++rank) {
    if (livenesses[rank] == liveness) ranks.push_back(rank);
  }
  return ranks;
}

bool ShrinkAgreement::has_majority(const Livenesses& livenesses) {
  const std::vector<Rank> members = ranks_with(livenesses, Liveness::member);
  const std::vector<Rank> missing = ranks_with(livenesses, Liveness::missing);
  return members.size() > missing.size() || (members.size() == missing.size() && members < missing);
}

void ShrinkAgreement::deliver(Rank source, const Header& header, std::string_view payload) {
  ballots_.resize(members_.size());
  ballots_[source] = {true, header.call() != 0, header.tag, header.extent,
                      std::string(payload.substr(0, Peers::shortest_control_frame))};
}

std::optional<std::vector<Rank>> ShrinkAgreement::shrink_request_from(Rank rank) const {
  if (has_begun() || ballots_.empty() || !ballots_[rank].came || ballots_[rank].is_final) return std::nullopt;
  const Livenesses theirs = decode(ballots_[rank].left_out);
  if (theirs[members_.self()] != Liveness::member) return std::nullopt;
  std::vector<Rank> ranks;
  for (Rank other = 0; other < members_.size(); ++other) {
    if (theirs[other] != Liveness::member) ranks.push_back(other);
  }
  return ranks;
}

void ShrinkAgreement::begin(Terms terms, Clock::time_point now) {
  // A rank that was stopped may have resumed a moment ago.
  queries_.forgive_silence();
  first_round_ = queries_.next_round();
  ballots_.resize(members_.size());
  livenesses_.assign(members_.size(), Liveness::member);
  for (const Rank rank : terms.excluded) livenesses_[rank] = Liveness::gone;
  terms_ = std::move(terms);
  // First, or a rank that has been left out would make the others wait for nothing.
  take_in_ballots();
  if (!has_decided_) cast(false, now);
  since_ = now;
}

void ShrinkAgreement::take_in_ballots() {
  for (const bool finals : {true, false}) {
    for (Rank rank = 0; rank < members_.size() && !has_decided_; ++rank) {
      const Ballot& ballot = ballots_[rank];
      if (!ballot.came || ballot.is_final != finals) continue;
      if (finals ? livenesses_[rank] != Liveness::gone
                 : livenesses_[rank] == Liveness::member && ballot.left_out != cast_)
        take_in_ballot(rank);
    }
  }
}

void ShrinkAgreement::take_in_ballot(Rank rank) {
  const Livenesses theirs = decode(ballots_[rank].left_out);
  const Liveness own = theirs[members_.self()];
  if (own == Liveness::gone || (own == Liveness::missing && has_majority(theirs))) {
    fail(Status::peer, "{} has shrunk {} without rank {}, which was excluded, silent or too late",
         members_.describe(rank), members_.name(), members_.self());
  }
  if (own == Liveness::missing) {
    // A minority that comes back into reach must not take this rank down with it.
    livenesses_[rank] = Liveness::missing;
  } else if (!ballots_[rank].is_final) {
    std::ranges::transform(livenesses_, theirs, livenesses_.begin(),
                           [](Liveness a, Liveness b) { return std::max(a, b); });
  } else if (livenesses_[rank] == Liveness::member) {
    livenesses_ = theirs;
    has_decided_ = true;
  }
}

void ShrinkAgreement::cast(bool is_final, Clock::time_point now) {
  std::string runs = encode(livenesses_);
  if (runs.size() > Peers::shortest_control_frame) {
    fail(Status::peer, "cannot shrink {}: the ranks to leave out form over {} separate runs", members_.name(),
         Peers::shortest_control_frame / sizeof(Run));
  }
  cast_ = std::move(runs);
  cast_is_final_ = is_final;
  since_ = now;
  // Also to those left out, which may wake up later.
  for (Rank rank = 0; rank < members_.size(); ++rank) repeat_ballot(rank);
}

void ShrinkAgreement::repeat_ballot(Rank rank) {
  if (!cast_is_final_.has_value() || rank == members_.self()) return;
  members_.post(rank,
                {.kind_and_call = kind_and_call(Kind::ballot, *cast_is_final_ ? 1 : 0),
                 .extent = terms_->settings,
                 .tag = terms_->context_id},
                cast_);
}

/// Such a rank has not left, though it has destroyed this communicator.
bool ShrinkAgreement::has_gone_on(Rank rank) const {
  return members_[rank].has_shrunk || members_.peers().has_gone_on(members_[rank].peer);
}

bool ShrinkAgreement::has_ended(Rank rank) const {
  const Member& member = members_[rank];
  Peers& peers = members_.peers();
  if (has_gone_on(rank)) return false;
  return member.has_destroyed || peers.said_goodbye(member.peer) ||
         (peers.is_gone(member.peer) && peers.network().has_died(member.peer, proof_of_death));
}

std::vector<Rank> ShrinkAgreement::await(Clock::time_point now, auto&& is_awaited, bool& waits) {
  if (aborted_by_) throw Error(*aborted_by_);
  const Duration timeout = terms_->timeout;
  const Duration longest_silence = std::min(usual_longest_silence, timeout);
  const bool asks = now >= next_question_;
  if (asks) {
    queries_.begin_round();
    next_question_ = now + std::min(question_interval(members_.size()), longest_silence / 8);
  }
  Peers& peers = members_.peers();
  std::vector<Rank> lost;
  std::vector<Rank> awaited;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (rank == members_.self() || livenesses_[rank] != Liveness::member || !is_awaited(ballots_[rank]))
      continue;
    const Rank peer = members_[rank].peer;
    const bool would_answer = peers.network().thread_safe() || peers.is_gone(peer);
    const bool is_silent = queries_.silence_of(rank, now) >= (would_answer ? longest_silence : timeout);
    const bool may_prove_dead =
        peers.is_gone(peer) && peers.network().is_refused(peer) && now - since_ < usual_longest_silence;
    const bool is_lost = has_ended(rank) || has_gone_on(rank) ||
                         ((is_silent || now - since_ >= timeout + peers.travel_time()) && !may_prove_dead);
    (is_lost ? lost : awaited).push_back(rank);
    if (is_silent) peers.set_silent(peer, true);
    if (!asks || is_lost) continue;
    queries_.ask(rank, 0, std::nullopt, now);
    if (peers.is_gone(peer)) peers.network().probe(peer);
  }
  waits = !awaited.empty();
  if (waits && asks && now - since_ >= shortest_wait) trace(awaited, now);
  if (waits && now - since_ >= warning_time(timeout) && !std::exchange(has_warned_, true)) {
    log(LogLevel::warn, "shrinking {} has waited {} for {}", members_.name(), duration_text(now - since_),
        ranks_text(awaited));
  }
  return lost;
}

/// A rank that has not come may be in a call that waits for this one.
void ShrinkAgreement::trace(const std::vector<Rank>& awaited, Clock::time_point now) {
  if (wait_id_ == 0) wait_id_ = new_wait_id();
  std::vector<const WaitChain*> theirs;
  for (const Rank rank : awaited) {
    const Answer* answer = queries_.answer_of(rank, first_round_);
    if (answer != nullptr && !ballots_[rank].came) theirs.push_back(&answer->chain);
  }
  Wait own{wait_id_, has_idle_hook_ ? Blocking::thread : blocking_of_blocked_call(),
           fmt::format("{} waits in the shrinking of {} for {}", members_.describe(members_.self()),
                       members_.name(), ranks_text(awaited))};
  members_.show_wait(follow(std::move(own), theirs).chain, now - since_, awaited);
}

void ShrinkAgreement::end_wait() {
  if (wait_id_ != 0) members_.peers().hide_wait(std::exchange(wait_id_, 0));
}

void ShrinkAgreement::abort(const Error& error) {
  if (has_begun()) aborted_by_ = error;
}

bool ShrinkAgreement::decide(Clock::time_point now) {
  bool waits = false;
  take_in_ballots();
  while (!has_decided_) {
    for (const Rank rank : ranks_with(livenesses_, Liveness::missing)) {
      if (has_ended(rank)) livenesses_[rank] = Liveness::gone;
    }
    if (encode(livenesses_) != cast_) cast(false, now);
    const auto lost = await(
        now, [&](const Ballot& ballot) { return !ballot.came || ballot.left_out != cast_; }, waits);
    for (const Rank rank : lost) livenesses_[rank] = Liveness::missing;
    if (lost.empty() && waits) return false;
    has_decided_ = lost.empty();
  }
  if (!has_majority(livenesses_)) fail_as_minority(now);
  // After another's decision, a survivor's number for the communicator may still be on its way.
  await(
      now, [](const Ballot& ballot) { return !ballot.came; }, waits);
  return !waits;
}

void ShrinkAgreement::fail_as_minority(Clock::time_point now) {
  // The rest of this side would otherwise wait for this rank.
  cast(true, now);
  const std::vector<Rank> members = ranks_with(livenesses_, Liveness::member);
  const std::vector<Rank> missing = ranks_with(livenesses_, Liveness::missing);
  fail(Status::peer,
       "cannot shrink {}: this side has no majority. It has {}, but {} may be alive too, though cut off, "
       "stopped or late. To go on, a side needs over half of these {} ranks, or half with the lowest",
       members_.name(), ranks_text(members), ranks_text(missing), members.size() + missing.size());
}

ShrinkAgreement::Result ShrinkAgreement::result() const {
  Result result;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (livenesses_[rank] != Liveness::member) continue;
    const Ballot& ballot = ballots_[rank];
    result.survivors.push_back(rank);
    result.context_ids.push_back(rank == members_.self() ? terms_->context_id : ballot.context_id);
    if (ballot.came && ballot.settings != terms_->settings) result.other_settings = rank;
  }
  return result;
}

bool ShrinkAgreement::open(Clock::time_point now) {
  if (!std::exchange(is_open_, true)) cast(true, now);
  bool waits = false;
  await(
      now, [](const Ballot& ballot) { return !ballot.is_final; }, waits);
  return !waits;
}

}  // namespace tutti::core

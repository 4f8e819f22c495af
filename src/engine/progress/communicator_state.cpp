#include "engine/progress/communicator_state.hpp"

#include "base/log.hpp"

namespace tutti::core {

CommunicatorState::CommunicatorState(Owner& owner, const EngineServices& engine, Peers& peers,
                                     SpareSlices& spare_slices, const JobPeers& job,
                                     const Membership& membership, IdleHook idle)
    : owner_(owner),
      engine_(engine),
      members_(peers, job, membership),
      collectives_(engine, members_, spare_slices),
      messages_(engine, members_),
      queries_(members_, collectives_, messages_),
      shrink_(members_, queries_, idle.callback != nullptr),
      watchdog_(members_, collectives_, messages_, queries_, shrink_, idle.callback != nullptr),
      idle_(idle) {}

void CommunicatorState::guarded(auto&& work) {
  try {
    work();
  } catch (const Withdrawn& withdrawn) {
    Rank rank = 0;
    while (members_.link(rank) != withdrawn.link) ++rank;
    if (failure_) return;
    record({Status::peer, fmt::format("on {}, a call of {} failed while its buffer was being read",
                                      members_.name(), members_.describe(rank))});
    withdrawer_ = rank;
  } catch (const Disagreement& disagreement) {
    open_mismatch_report(disagreement);
  } catch (...) {
    fail(current_error());
  }
}

void CommunicatorState::submit(Request& request) {
  const bool may_begin = is_working();
  guarded([&] {
    is_collective(request.call.shape.operation) ? collectives_.submit(request, may_begin)
                                                : messages_.submit(request, may_begin);
  });
}

Attempt CommunicatorState::advance_flat() {
  Attempt attempt = Attempt::unusual;
  if (is_working()) guarded([&] { attempt = collectives_.advance_flat(); });
  return attempt;
}

Attempt CommunicatorState::receive_at_once(Request& request) {
  Attempt attempt = Attempt::unusual;
  if (is_working()) guarded([&] { attempt = messages_.receive_at_once(request); });
  return attempt;
}

bool CommunicatorState::uses_a_device() const {
  bool found = false;
  const auto look = [&](const Request& request) { found |= request.call.device != nullptr; };
  collectives_.for_each(look);
  messages_.for_each(look);
  return found;
}

bool CommunicatorState::advance() {
  if (is_unlocked()) return false;
  bool moved = false;
  if (is_working()) [[likely]] {
    guarded([&] {
      moved = collectives_.advance();
      if (!messages_.is_idle() && is_working()) moved |= messages_.advance();
    });
  }
  if (!failure_) [[likely]]
    return moved;
  if (withdrawer_ >= 0) hear_withdrawer();
  if (!is_idle()) {
    told_ = true;
    owner_.note_error(*failure_);
  }
  abandon(*failure_);
  return true;
}

/// It sends its reason before it withdraws, so that is on the link unless the link was full.
void CommunicatorState::hear_withdrawer() {
  guarded([&] {
    for (int frames = 0;
         frames < 1024 && withdrawer_ >= 0 && engine_.frames.poll(members_[withdrawer_].peer);)
      ++frames;
  });
  if (std::exchange(withdrawer_, -1) >= 0) tell_members(false);
}

void CommunicatorState::deliver(Rank peer, Arrival& arrival) {
  const Rank source = members_.rank_of(peer);
  const Header header = arrival.header();
  const Kind kind = header.kind();
  if (source < 0 || (!is_working() && kind < Kind::question)) [[unlikely]]
    return arrival.discard(members_.peers().pool());
  guarded([&] {
    if (kind == Kind::slice) [[likely]]
      return collectives_.deliver(source, arrival);
    if (kind <= Kind::accept) return messages_.deliver(source, arrival);
    if (kind == Kind::credit) {
      members_.take_credit(source, header);
      return arrival.finish();
    }
    const std::string text(reinterpret_cast<const char*>(arrival.bytes().data()), arrival.size());
    arrival.finish();
    deliver_control_frame(source, header, text);
  });
  // Or the frame that stopped the communicator would look like a link with nothing more to give.
  if (!is_working() && !arrival.moved()) arrival.discard(members_.peers().pool());
}

void CommunicatorState::deliver_control_frame(Rank source, const Header& header, std::string_view text) {
  members_.peers().set_silent(members_[source].peer, false);
  if (header.kind() == Kind::question) {
    // The rank that noticed may have died before it had told everyone.
    if (failure_ && !shrink_.has_begun()) tell(source);
    queries_.answer(source, header, text);
    if (is_working()) queries_.compare(source, header);
  } else if (header.kind() == Kind::answer) {
    queries_.take_answer(source, header, text);
  } else if (header.kind() == Kind::ballot) {
    shrink_.deliver(source, header, text);
  } else if (!failure_ || withdrawer_ >= 0) {
    withdrawer_ = -1;
    record(error_in(header, text), false);
    // Or a neighbour that the news has not reached yet would blame this rank when it leaves.
    tell_members(true);
  }
}

void CommunicatorState::watch(Clock::time_point now) {
  // Deferred frames would count as missing.
  if (is_working() && !is_unlocked() && !has_deferred_frames()) guarded([&] { watchdog_.watch(now); });
  guarded([&] {
    if (mismatch_report_ && mismatch_report_->advance(now)) conclude();
  });
}

bool CommunicatorState::peek(Rank rank, std::uint32_t round, std::optional<Signature>& next) {
  queries_.set_peeking(false);
  if (failure_) throw Error(*failure_);
  if (queries_.has_departed(rank)) core::fail(Status::peer, "{} has gone", members_.describe(rank));
  const std::uint32_t sequence = collectives_.history().sequence() + 1;
  if (const Unexpected* first = members_[rank].unexpected.front();
      first != nullptr && first->header.sequence == sequence) {
    next = {first->header.call(), first->header.extent};
    return true;
  }
  const Answer* answer = queries_.answer_of(rank, round);
  if (answer != nullptr && distance(sequence, answer->sequence) >= 0) {
    next = answer->signature;
    return true;
  }
  // Ranks may peek at each other in a circle, and in each circle one peeks at a higher rank.
  if (answer != nullptr && answer->is_peeking && answer->sequence + 1 == sequence && rank > members_.self())
    return true;
  queries_.set_peeking(true);
  queries_.begin_round();
  queries_.ask(rank, sequence, std::nullopt, engine_.clock.read());
  return false;
}

void CommunicatorState::open_mismatch_report(const Disagreement& cause) {
  if (!is_working()) return;
  const Clock::time_point now = engine_.clock.read();
  mismatch_report_.emplace(members_, queries_, cause, now);
  owner_.note_failure(*this);
  if (!cause.concerns_all || mismatch_report_->advance(now)) conclude();
}

void CommunicatorState::conclude() {
  if (mismatch_report_) fail(mismatch_report_->verdict());
}

void CommunicatorState::note_new_connection(Rank peer, std::string_view cause) {
  const Rank rank = members_.rank_of(peer);
  if (rank < 0) return;
  if (failure_ && !shrink_.has_begun()) tell(rank);
  if (!cause.empty()) {
    fail({Status::peer, fmt::format("on {}, the connection between {} and {} has failed: {}", members_.name(),
                                    members_.describe(members_.self()), members_.describe(rank), cause)});
  }
  shrink_.repeat_ballot(rank);
}

void CommunicatorState::note_exit() {
  queries_.note_silent(engine_.clock.read());
  const Request* first = nullptr;
  messages_.for_each([&](const Request& request) {
    if (first == nullptr && request.call.shape.operation == Operation::send) first = &request;
  });
  if (first == nullptr || failure_) return;
  log(LogLevel::warn, "rank {} exits before {} has finished, so it may be lost", members_.self(),
      first->call.recorder_entry(0, 0).text(members_.name()));
}

void CommunicatorState::warn_of_unreceived() {
  if (const Unexpected* first = messages_.unmatched_from(-1)) {
    has_warned_of_unreceived_ = true;
    log(LogLevel::warn, "rank {} leaves {}, and has never received a message from rank {} with tag {}{}",
        members_.self(), members_.name(), first->source, std::uint32_t{first->header.tag},
        messages_.unmatched() == 1 ? "" : fmt::format(", nor {} more", messages_.unmatched() - 1));
  }
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    const Unexpected* first = members_[rank].unexpected.front();
    if (first == nullptr) continue;
    has_warned_of_unreceived_ = true;
    log(LogLevel::warn,
        "rank {} leaves {}, and has never received the data of a further call of rank {} ({})",
        members_.self(), members_.name(), rank, Signature{first->header.call(), first->header.extent}.text());
    break;
  }
}

void CommunicatorState::tell_program() {
  conclude();
  if (!failure_ && !has_warned_of_unreceived_) warn_of_unreceived();
  if (!failure_ || std::exchange(told_, true) || shrink_.has_begun() ||
      is_one_of(failure_->status(), Status::aborted, Status::interrupted)) {
    return;
  }
  log(LogLevel::warn, "{} had failed, unknown to the calls of rank {}: {}", members_.name(), members_.self(),
      failure_->what());
}

void CommunicatorState::record(const Error& error, bool is_own) {
  failure_text_ =
      is_own ? fmt::format("{} [reported by rank {}]", error.what(), members_.self()) : error.what();
  failure_ = error;
  mismatch_report_.reset();
  queries_.note_silent(engine_.clock.read());
  log(LogLevel::info, "rank {}: {}", members_.self(), error.what());
  owner_.note_failure(*this);
}

void CommunicatorState::fail(const Error& error) {
  if (failure_) return;
  record(error);
  tell_members(false);
}

void CommunicatorState::tell(Rank rank) {
  if (!failure_) return;
  members_.post(
      rank,
      {.kind_and_call = kind_and_call(Kind::failure), .tag = static_cast<std::uint32_t>(failure_->status())},
      failure_text_);
}

void CommunicatorState::tell_members(bool only_if_linked) {
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (rank != members_.self() && (members_.link(rank) != nullptr || !only_if_linked)) tell(rank);
  }
}

void CommunicatorState::abandon(const Error& error) {
  collectives_.abandon(error);
  messages_.abandon(error);
}

}  // namespace tutti::core

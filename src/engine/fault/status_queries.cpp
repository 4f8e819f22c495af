#include "engine/fault/status_queries.hpp"

#include <algorithm>

#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// In a question's `call`.
constexpr auto nothing_to_compare = static_cast<std::uint32_t>(Operation::receive);
/// In an answer's `call`.
constexpr std::uint32_t destroyed = 1 << 0;
constexpr std::uint32_t with_collectives = 1 << 1;
constexpr std::uint32_t with_sends = 1 << 2;
constexpr std::uint32_t shrunk = 1 << 3;
constexpr std::uint32_t peeking = 1 << 4;
constexpr std::uint32_t with_second = 1 << 5;

/// The fields of an answer's payload. Three more follow for each wait of the chain.
enum AnswerField : std::uint8_t { signature_call, signature_extent, last_call, first_wait };

/// The waits' ids matter more than their texts, which are left out from the end until all fits.
std::string packed_within(Record fields, const WaitChain& chain, std::size_t room) {
  for (const Wait& wait : chain)
    fields.insert(fields.end(),
                  {std::to_string(wait.id), std::to_string(index_of(wait.blocking)), wait.text});
  for (std::size_t end = fields.size(); end > first_wait && pack(fields).size() > room; end -= 3)
    fields[end - 1].clear();
  while (fields.size() > first_wait && pack(fields).size() > room) fields.resize(fields.size() - 3);
  return pack(fields);
}

}  // namespace

Duration question_interval(int members) { return std::clamp<Duration>(members * 12ms, 100ms, 1s); }

Duration warning_time(Duration timeout) { return std::clamp<Duration>(timeout / 4, 1s, 60s); }

void StatusQueries::ask(Rank rank, std::uint32_t sequence, std::optional<Signature> own,
                        Clock::time_point now) {
  queries_.resize(members_.size());
  Query& query = queries_[rank];
  if (rank == members_.self() || std::exchange(query.asked_in_round, round_) == round_) return;
  if (!query.unanswered_since) query.unanswered_since = now;
  const Signature signature = own.value_or(Signature{nothing_to_compare});
  members_.post(rank,
                {kind_and_call(Kind::question, signature.call), signature.extent, 0, sequence,
                 members_[members_.self()].context_id},
                std::to_string(round_));
}

void StatusQueries::compare(Rank source, const Header& question) const {
  if (question.call() != nothing_to_compare)
    collectives_.history().compare(source, question.sequence, {question.call(), question.extent});
}

void StatusQueries::answer(Rank source, const Header& question, std::string_view payload) {
  Peers& peers = members_.peers();
  Record fields(first_wait);
  if (const CallHistory::Past* past = collectives_.history().past(question.sequence)) {
    fields[signature_call] = std::to_string(past->signature.call);
    fields[signature_extent] = std::to_string(past->signature.extent);
  }
  fields[last_call] = peers.recorder().last_call();
  const std::uint32_t state =
      (collectives_.is_idle() ? 0 : with_collectives) | (messages_.is_sending_to(source) ? with_sends : 0) |
      (is_peeking_ ? peeking : 0) | (collectives_.has_begun_second() ? with_second : 0);
  members_.post(source,
                {.kind_and_call = kind_and_call(Kind::answer, state),
                 .extent = parse_number(payload).value_or(0),
                 .sequence = collectives_.history().sequence()},
                packed_within(std::move(fields), per_process<Waits>().chain_of(peers.owner()),
                              peers.longest_control_frame(members_[source].peer)));
}

void StatusQueries::take_answer(Rank source, const Header& header, std::string_view payload) {
  if (queries_.empty()) return;
  queries_[source].unanswered_since.reset();
  members_[source].has_destroyed = (header.call() & destroyed) != 0;
  members_[source].has_shrunk = (header.call() & shrunk) != 0;
  if (members_[source].has_destroyed)
    return members_.peers().take_last_error(members_[source].peer, header, payload);
  const Record fields = unpack(payload).value_or(Record());
  if (fields.size() < first_wait) return;
  Answer& answer = queries_[source].answer;
  answer = {static_cast<std::uint32_t>(header.extent),
            header.sequence,
            (header.call() & with_collectives) != 0,
            (header.call() & with_sends) != 0,
            (header.call() & peeking) != 0,
            (header.call() & with_second) != 0,
            std::nullopt,
            printable(fields[last_call]),
            {}};
  if (const auto call = parse_number(fields[signature_call]))
    answer.signature = {static_cast<std::uint32_t>(*call),
                        parse_number(fields[signature_extent]).value_or(0)};
  for (std::size_t i = first_wait; i + 3 <= fields.size(); i += 3) {
    const std::uint64_t blocking =
        std::min(parse_number(fields[i + 1]).value_or(0), index_of(Blocking::process));
    answer.chain.push_back(
        {parse_number(fields[i]).value_or(0), static_cast<Blocking>(blocking), printable(fields[i + 2])});
  }
}

Header StatusQueries::answer_for_destroyed(const Header& question, bool was_shrunk) {
  return {.kind_and_call = kind_and_call(Kind::answer, destroyed | (was_shrunk ? shrunk : 0)),
          .context_id = question.tag};
}

const Answer* StatusQueries::answer_of(Rank rank, std::uint32_t round) const {
  return !queries_.empty() && queries_[rank].answer.question >= round ? &queries_[rank].answer : nullptr;
}

Duration StatusQueries::silence_of(Rank rank, Clock::time_point now) const {
  if (queries_.empty()) return Duration::zero();
  return std::max(now - queries_[rank].unanswered_since.value_or(now) - members_.peers().travel_time(),
                  Duration::zero());
}

void StatusQueries::forgive_silence() {
  for (Query& query : queries_) query.unanswered_since.reset();
}

void StatusQueries::note_silent(Clock::time_point now) const {
  for (Rank rank = 0; rank < std::ssize(queries_); ++rank) {
    if (silence_of(rank, now) >= 100ms) members_.peers().set_silent(members_[rank].peer, true);
  }
}

bool StatusQueries::has_departed(Rank rank) const {
  return members_[rank].has_destroyed || members_.peers().is_gone(members_[rank].peer);
}

}  // namespace tutti::core

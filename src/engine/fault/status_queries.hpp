// Questions to a communicator's members, and their answers. A running rank answers whatever it is doing.
#pragma once

#include <optional>

#include "engine/core/members.hpp"
#include "engine/core/pending_calls.hpp"

namespace tutti::core {

struct Answer {
  std::uint32_t question = 0;  ///< Its serial number, from 1.
  std::uint32_t sequence = 0;  ///< Of the member's latest collective.
  bool has_collectives = false;
  bool has_sends = false;  ///< For the asker, that can still move.
  bool is_peeking = false;
  bool has_begun_second = false;  ///< The collective after `sequence` is under way too.
  /// Of the collective asked about, if it has made that and remembers it.
  std::optional<Signature> signature;
  std::string last_call;
  WaitChain chain;
};

class StatusQueries {
 public:
  StatusQueries(Members& members, const PendingCollectives& collectives, const PendingMessages& messages)
      : members_(members), collectives_(collectives), messages_(messages) {}

  /// Begins a round, in which no member is asked twice. An answer to this or a later round has at least the
  /// serial number that `next_round` gave before.
  void begin_round() { ++round_; }
  [[nodiscard]] std::uint32_t next_round() const { return round_ + 1; }
  /// About the collective with this sequence number. The member compares `own`, if given, with its call.
  void ask(Rank rank, std::uint32_t sequence, std::optional<Signature> own, Clock::time_point now);

  /// Whether this rank waits to see which call another makes next. Its answers say so.
  void set_peeking(bool peeks) { is_peeking_ = peeks; }

  /// Throws if the asker's call differs from this rank's.
  void compare(Rank source, const Header& question) const;
  void answer(Rank source, const Header& question, std::string_view payload);
  void take_answer(Rank source, const Header& header, std::string_view payload);
  /// For a communicator that no longer exists here.
  static Header answer_for_destroyed(const Header& question, bool was_shrunk);

  /// Null unless the member has answered that round or a later one.
  [[nodiscard]] const Answer* answer_of(Rank rank, std::uint32_t round = 1) const;
  /// How long it has left a question unanswered, beyond the time on the way.
  [[nodiscard]] Duration silence_of(Rank rank, Clock::time_point now) const;
  /// Questions that are open now no longer count as unanswered.
  void forgive_silence();
  /// As the waiting ends: notes the members that have long owed an answer. See Peers::is_silent.
  void note_silent(Clock::time_point now) const;
  [[nodiscard]] bool has_departed(Rank rank) const;

 private:
  struct Query {
    Answer answer;
    std::uint32_t asked_in_round = 0;
    std::optional<Clock::time_point> unanswered_since;
  };

  Members& members_;
  const PendingCollectives& collectives_;
  const PendingMessages& messages_;
  std::uint32_t round_ = 0;
  bool is_peeking_ = false;
  std::vector<Query> queries_;  ///< Empty until the first question.
};

/// Between two questions to one member. It grows with their number, so that waiting stays cheap.
Duration question_interval(int members);
/// When a wait that may last for `timeout` deserves a warning.
Duration warning_time(Duration timeout);

}  // namespace tutti::core

// How the survivors of a communicator agree on who they are, even if more ranks fail meanwhile.
//
// Each sends all others a ballot: the ranks that it leaves out. That list only grows, takes in the lists of
// all ranks that are not on it, and is sent again whenever it has grown. A rank decides when all that it does
// not leave out have sent the same list, or when one of them has decided. So two ranks decide differently
// only if one has left the other out.
//
// The list also says which of those ranks have died, left or been excluded. Any other may be alive, and on
// the far side of a split network. So the survivors go on only if they are a majority of all that may be
// alive.
#pragma once

#include "engine/fault/status_queries.hpp"

namespace tutti::core {

class ShrinkAgreement {
 public:
  struct Terms {
    std::vector<Rank> excluded;
    std::uint32_t context_id;  ///< This rank's number for the new communicator.
    std::uint64_t settings;    ///< A hash of those that must agree.
    Duration timeout;
  };
  struct Result {
    std::vector<Rank> survivors;
    std::vector<std::uint32_t> context_ids;
    std::optional<Rank> other_settings;  ///< A survivor whose settings differ from this rank's.
  };

  ShrinkAgreement(Members& members, StatusQueries& queries, bool has_idle_hook)
      : members_(members), queries_(queries), has_idle_hook_(has_idle_hook) {}

  /// Ballots may come before this rank has begun.
  void deliver(Rank source, const Header& header, std::string_view payload);

  [[nodiscard]] bool has_begun() const { return terms_.has_value(); }
  /// If that rank is shrinking and waits for this one, which has not begun: the ranks that it leaves out.
  [[nodiscard]] std::optional<std::vector<Rank>> shrink_request_from(Rank rank) const;
  void begin(Terms terms, Clock::time_point now);
  /// For a member whose link is new, and which may have missed it.
  void repeat_ballot(Rank rank);
  /// True once the result stands. Throws if this rank has been left out, or its side is no majority.
  bool decide(Clock::time_point now);
  [[nodiscard]] Result result() const;
  /// Says that the new communicator is open here. True once it is open on all survivors that are still there.
  bool open(Clock::time_point now);
  [[nodiscard]] bool is_open() const { return is_open_; }
  /// After either of those two has been waited for, however that ended.
  void end_wait();
  /// If it has begun, it ends with this error.
  void abort(const Error& error);

 private:
  /// A rank's liveness only grows.
  enum class Liveness : std::uint8_t {
    member,
    missing,  ///< Left out, but it may be alive.
    gone,     ///< It has died, left or been excluded.
  };
  using Livenesses = std::vector<Liveness>;

  struct Ballot {
    bool came = false;
    bool is_final = false;
    std::uint32_t context_id = UINT32_MAX;  ///< No communicator has that number.
    std::uint64_t settings = 0;
    std::string left_out;
  };

  static std::string encode(const Livenesses& livenesses);
  [[nodiscard]] Livenesses decode(std::string_view runs) const;
  static std::vector<Rank> ranks_with(const Livenesses& livenesses, Liveness liveness);
  static bool has_majority(const Livenesses& livenesses);

  void take_in_ballots();
  void take_in_ballot(Rank rank);
  [[nodiscard]] bool has_gone_on(Rank rank) const;
  [[nodiscard]] bool has_ended(Rank rank) const;
  [[noreturn]] void fail_as_minority(Clock::time_point now);
  void cast(bool is_final, Clock::time_point now);
  /// Asks after the survivors for which `is_awaited` holds, and gives those that are lost. `waits` is
  /// set if any others are awaited.
  std::vector<Rank> await(Clock::time_point now, auto&& is_awaited, bool& waits);
  void trace(const std::vector<Rank>& awaited, Clock::time_point now);

  Members& members_;
  StatusQueries& queries_;
  const bool has_idle_hook_;
  std::vector<Ballot> ballots_;
  std::optional<Terms> terms_;
  Livenesses livenesses_;
  std::string cast_;                   ///< The list in this rank's latest ballot.
  std::optional<bool> cast_is_final_;  ///< Nothing before the first ballot.
  bool has_decided_ = false;
  bool is_open_ = false;
  bool has_warned_ = false;
  std::optional<Error> aborted_by_;
  std::uint64_t wait_id_ = 0;
  std::uint32_t first_round_ = 0;
  Clock::time_point since_;
  Clock::time_point next_question_;
};

}  // namespace tutti::core

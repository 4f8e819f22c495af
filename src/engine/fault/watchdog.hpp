// Finds out why a call is not moving, and ends it if it never will. diagnosis.cpp has the words.
#pragma once

#include "engine/fault/shrink_agreement.hpp"

namespace tutti::core {

class Watchdog {
 public:
  Watchdog(Members& members, const PendingCollectives& collectives, const PendingMessages& messages,
           StatusQueries& queries, const ShrinkAgreement& shrink, bool has_idle_hook)
      : members_(members),
        collectives_(collectives),
        messages_(messages),
        queries_(queries),
        shrink_(shrink),
        has_idle_hook_(has_idle_hook) {
    blockers_.reserve(4 * static_cast<std::size_t>(members.size()));
  }

  /// Asks questions and gives warnings as they fall due. Throws if a call needs a rank that has gone, is in a
  /// deadlock, or has stalled for its whole timeout.
  void watch(Clock::time_point now);

 private:
  void watch(Request& request, Clock::time_point now);
  void check_blockers(const Request& request) const;
  void check_others(Request& request) const;
  void check_shrink_request(const Request& request) const;
  void trace(Request& request, Clock::time_point now);
  void check_cycle(Request& request, Clock::time_point now) const;
  void warn(Request& request, Clock::time_point now) const;
  void ask(Request& request, Clock::time_point now);

  [[nodiscard]] bool blocks_a_thread(const Request& request) const;
  /// A message to or from this rank itself, whose other half has not been started.
  [[nodiscard]] bool waits_for_itself(const Request& request) const;
  [[nodiscard]] bool is_blocker(Rank rank) const;
  /// By its answer: it runs, and the call that `request` waits for is still to be made there.
  [[nodiscard]] bool is_late(const Request& request, Rank rank) const;
  /// The late ranks without which the call cannot end.
  [[nodiscard]] std::vector<Rank> needed_and_late(const Request& request) const;

  [[noreturn]] void fail_for_departure(const Request& request, Rank rank) const;
  [[nodiscard]] std::string describe(const Request& request) const;
  [[nodiscard]] std::string diagnose(const Request& request, Clock::time_point now) const;
  /// What else keeps a message from its match, as a sentence to append; often nothing.
  [[nodiscard]] std::string obstacle_to(const Request& request) const;
  [[nodiscard]] std::string last_call_of(Rank rank, bool is_silent) const;

  Members& members_;
  const PendingCollectives& collectives_;
  const PendingMessages& messages_;
  StatusQueries& queries_;
  const ShrinkAgreement& shrink_;
  const bool has_idle_hook_;
  std::vector<Rank> blockers_;  ///< Of the request being watched: ascending.
  bool has_traced_ = false;     ///< A message, in this watch.
  bool round_begun_ = false;
  Clock::time_point messages_watched_;
};

/// The failure behind an error that only tells of a rank which left because of it; otherwise that error.
Error first_cause_of(const Error& error);

}  // namespace tutti::core

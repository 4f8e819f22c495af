// Finds out why a call is not moving, and ends it if it never will.
#pragma once

#include "engine/collectives.hpp"
#include "engine/messages.hpp"

namespace tutti::core {

class Health {
 public:
  Health(Members& members, const Collectives& collectives, const Messages& messages, std::uint32_t channel)
      : members_(members), collectives_(collectives), messages_(messages), channel_(channel) {
    blockers_.reserve(4 * static_cast<std::size_t>(members.size()));
  }

  /// Asks questions and gives warnings as they fall due. Throws if a call needs a rank that has gone, or has
  /// stalled for its whole timeout.
  void watch(Clock::time_point now);
  /// A question or an answer.
  void deliver(Rank source, const Header& header);

  /// The answer to a question about a communicator that no longer exists here.
  static Header answer_for_destroyed(const Header& question);

 private:
  void watch(Request& request, Clock::time_point now);
  void check_departures(const Request& request) const;
  void ask(const Request& request, bool everyone);
  [[nodiscard]] bool has_departed(Rank rank) const;
  [[nodiscard]] std::string describe(const Request& request) const;
  [[nodiscard]] std::string diagnose(const Request& request, Clock::time_point now);

  Members& members_;
  const Collectives& collectives_;
  const Messages& messages_;
  std::uint32_t channel_;
  std::vector<Rank> blockers_;  ///< Of the request being watched.
};

}  // namespace tutti::core

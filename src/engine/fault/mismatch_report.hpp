// Once two ranks are found to disagree about a collective, asks all the others which call they made. So the
// error can show who is the odd one out.
#pragma once

#include "engine/fault/status_queries.hpp"

namespace tutti::core {

class MismatchReport {
 public:
  MismatchReport(const Members& members, StatusQueries& queries, const Disagreement& cause,
                 Clock::time_point now);

  /// True once there is no more to wait for.
  bool advance(Clock::time_point now);
  /// From what is known so far.
  [[nodiscard]] Error verdict() const;

 private:
  [[nodiscard]] std::optional<Signature> call_of(Rank rank) const;
  [[nodiscard]] bool is_awaited(Rank rank) const;

  const Members& members_;
  StatusQueries& queries_;
  Disagreement cause_;
  std::uint32_t first_round_;
  Clock::time_point end_;
  Clock::time_point next_question_;
};

}  // namespace tutti::core

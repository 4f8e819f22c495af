// The collectives that tutti makes for itself, before a call of the program's.
#pragma once

#include "dispatch/planner.hpp"
#include "tuning/survey.hpp"

namespace tutti::core {

/// One at a time. Each binding lasts until the next.
class InternalCollectives {
 public:
  explicit InternalCollectives(Planner& planner);

  /// Replaces each word with the largest that any rank has there.
  const Binding& agree(std::span<std::uint64_t> words, Signature cause);
  const Binding& probe(const Probe& probe, Signature cause);

  /// The ranks that probe: the first of each host, or on one host all.
  [[nodiscard]] int ends() const;
  /// Negative if this rank is none.
  [[nodiscard]] int own_end() const;
  /// Of the probe that has just run, which ended just now. It frees the probe's memory.
  Reading take_reading();

 private:
  [[nodiscard]] std::vector<Rank> end_ranks() const;
  const Binding& send_out(Signature cause, std::uint64_t what);

  Planner& planner_;
  Call call_;
  Binding binding_;
  std::vector<std::byte> buffer_;
  std::vector<Clock::time_point> arrivals_;  ///< By step.
};

}  // namespace tutti::core

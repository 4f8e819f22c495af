// What ranks tell each other at a tuning round: when their timed calls began and ended. A tuning round is one
// allreduce that takes the largest of each word.
//
// Times are on rank 0's clock. No rank can leave a tuning round before another has come to it, which bounds
// how far two clocks can be apart, so each tuning round also checks the clocks at the one before.
#pragma once

#include <span>
#include <vector>

#include "tuning/tuner.hpp"

namespace tutti::core {

/// Nanoseconds on a rank's own clock, above zero.
using Instant = std::int64_t;

class Measurements {
 public:
  /// A tuning round is due when this many calls are waiting for one.
  static constexpr std::size_t most_entries = 512;

  struct Entry {
    SizeClass* size_class;
    Tuner::Turn turn;
    std::uint64_t bytes;
    Instant arrived;  ///< At the head of the queue, before any tuning round or survey.
    Instant started;
    Instant ended;
    bool on_device = false;
    bool refused = false;
  };

  Measurements(Rank rank, bool one_clock)
      : rank_(rank), clock_checks_due_(one_clock ? 0 : 3), one_clock_(one_clock) {}

  void add(const Entry& entry) { entries_.push_back(entry); }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  /// This rank's words. `offer` is a number for all, and zero on all ranks but one.
  std::span<std::uint64_t> open(Instant now, std::uint64_t offer);
  /// Before `close`: how much of its tuning round this rank spent waiting for the last to come.
  [[nodiscard]] Instant wait_for_last(Instant started, Instant ended) const;
  /// When the words are the largest of all ranks'. False if this tuning round only checked the clocks, and
  /// another must follow.
  bool close(Instant started, Instant ended, Tuner& tuner);

  [[nodiscard]] std::uint64_t offer() const;
  /// How many calls may pass before the next tuning round, if tuning rounds are to take a hundredth of the
  /// calls' own time.
  [[nodiscard]] std::size_t affordable_wait() const { return affordable_wait_; }
  [[nodiscard]] Instant on_common_clock(Instant own) const { return own - ahead_; }

 private:
  void check_clock();
  void pace(double round_seconds, double calls_seconds);

  Rank rank_;
  int clock_checks_due_;
  bool one_clock_;
  Instant ahead_ = 0;  ///< Of rank 0's clock.
  Instant last_started_ = 0;
  Instant last_ended_ = 0;
  Instant last_check_ = 0;
  Instant last_call_ended_ = 0;
  std::size_t affordable_wait_ = 1;
  std::vector<Entry> entries_;
  std::vector<std::uint64_t> words_;
};

}  // namespace tutti::core

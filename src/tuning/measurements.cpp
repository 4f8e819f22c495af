#include "tuning/measurements.hpp"

namespace tutti::core {
namespace {

/// The first four are about the tuning round before.
enum Heading : std::uint8_t {
  first_rank_started,
  first_rank_ended,
  all_started,
  all_ended,
  last_came,
  offered,
  heading_words
};
enum Word : std::uint8_t {
  last_arrival,
  first_arrival,
  last_start,
  last_end,
  longest,
  most_bytes,
  any_on_host,
  any_refused,
  entry_words
};

constexpr int rank_bits = 15;
static_assert(max_ranks == 1 << rank_bits);
/// Arrivals are in units of 64 ns, to leave room for the rank. They wrap round once in over a year.
constexpr int coarse_bits = 6;
/// Clocks that nothing steers drift some tens of microseconds in this time.
constexpr Instant clock_check_interval = 2'000'000'000;
/// In seconds between tuning rounds, so that a report misses little of who was late.
constexpr double longest_pause = 0.25;

double seconds_between(std::uint64_t from, std::uint64_t to) {
  return to > from ? static_cast<double>(to - from) * 1e-9 : 0;
}

}  // namespace

std::span<std::uint64_t> Measurements::open(Instant now, std::uint64_t offer) {
  const auto common = [&](Instant own) {
    return own == 0 ? 0 : static_cast<std::uint64_t>(on_common_clock(own));
  };
  const auto if_first = [&](std::uint64_t word) { return rank_ == 0 ? word : 0; };
  words_ = {if_first(common(last_started_)),
            if_first(common(last_ended_)),
            common(last_started_),
            common(last_ended_),
            common(now),
            offer};
  for (const Entry& entry : clock_checks_due_ > 0 ? std::span<Entry>() : entries_) {
    const std::uint64_t arrival = common(entry.arrived) >> coarse_bits << rank_bits;
    words_.insert(words_.end(), {arrival | static_cast<std::uint64_t>(rank_), ~arrival, common(entry.started),
                                 common(entry.ended), static_cast<std::uint64_t>(entry.ended - entry.started),
                                 entry.bytes, entry.on_device ? 0U : 1U, entry.refused ? 1U : 0U});
  }
  return words_;
}

std::uint64_t Measurements::offer() const { return words_[offered]; }

Instant Measurements::wait_for_last(Instant started, Instant ended) const {
  return std::clamp<Instant>(static_cast<Instant>(words_[last_came]) - on_common_clock(started), 0,
                             ended - started);
}

void Measurements::check_clock() {
  const auto started = static_cast<Instant>(words_[first_rank_started]);
  const auto ended = static_cast<Instant>(words_[first_rank_ended]);
  // Ranks leave a tuning round at about the same time, however they came to it.
  if (on_common_clock(last_started_) > ended || on_common_clock(last_ended_) < started)
    ahead_ = last_ended_ - ended;
}

bool Measurements::close(Instant started, Instant ended, Tuner& tuner) {
  if (last_ended_ != 0 && !one_clock_) check_clock();
  last_started_ = started;
  last_ended_ = ended;
  const auto before = static_cast<Instant>(words_[first_rank_ended]);
  if (clock_checks_due_ > 0) {
    --clock_checks_due_;
    last_check_ = before;
    return false;
  }
  // Where ranks come to tuning rounds far apart the bounds are loose. They are tight at one that follows
  // another.
  if (!one_clock_ && before - last_check_ > clock_check_interval) clock_checks_due_ = 1;

  const std::uint64_t* words = words_.data() + heading_words;
  double calls_seconds = 0;
  for (const Entry& entry : entries_) {
    const Sample sample{seconds_between(words[last_start], words[last_end]),
                        seconds_between(0, words[longest]), words[any_refused] != 0};
    calls_seconds += sample.seconds;
    if (entry.turn.timed) tuner.record(*entry.size_class, entry.turn.candidate, sample, words[most_bytes]);
    const double apart =
        seconds_between(~words[first_arrival] >> rank_bits, words[last_arrival] >> rank_bits) *
        (1 << coarse_bits);
    // Ranks leave a call up to its own time apart, and come to the next so. That is nobody's fault.
    if (apart > sample.seconds) {
      Lateness& lateness = entry.size_class->late_of(static_cast<Rank>(words[last_arrival] % max_ranks));
      lateness.seconds += apart;
      ++lateness.calls;
    }
    ++entry.size_class->compared_calls;
    entry.size_class->set_on_devices(words[any_on_host] == 0);
    words += entry_words;
  }
  const double round_seconds = seconds_between(words_[all_started], words_[all_ended]);
  if (!entries_.empty()) pace(round_seconds, calls_seconds);
  entries_.clear();
  tuner.end_round(round_seconds);
  return true;
}

void Measurements::pace(double round_seconds, double calls_seconds) {
  const std::uint64_t* first = words_.data() + heading_words;
  const std::uint64_t* last = &words_.back() + 1 - entry_words;
  const double elapsed =
      seconds_between(last_call_ended_ == 0 ? first[last_start] : last_call_ended_, last[last_end]);
  last_call_ended_ = static_cast<Instant>(last[last_end]);
  // Not a hundredth of the run: between long computations, that would put a tuning round before every call.
  const double calls =
      static_cast<double>(entries_.size()) *
      std::min(100 * round_seconds / std::max(calls_seconds, 1e-9), longest_pause / std::max(elapsed, 1e-9));
  affordable_wait_ = static_cast<std::size_t>(
      std::clamp(calls, 1.0, static_cast<double>(std::min(2 * affordable_wait_, most_entries))));
}

}  // namespace tutti::core

// tuner=auto. It runs the leader, and tries others as far as an account allows: each call pays in a share of
// its time, and trials and meetings draw what they lose. Challengers race the leader and drop out as soon as
// they are clearly behind. The leader's own times show when the network has changed.
#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "select/cell.hpp"

namespace tutti::core {
namespace {

/// What the account is lent at the start and after a change: this many calls, and a little more for short
/// ones.
constexpr double calls_lent = 2;
constexpr double short_calls_lent = 150;
constexpr double short_time_lent = 20e-3;
/// Until then, only what may well win is tried.
constexpr std::uint64_t young_calls = 200;
constexpr double hopeless = 3;
/// Below this, waking and scheduling decide more than anything that the model knows.
constexpr double brief_call = 1e-3;

constexpr double least_gain = 0.03;
constexpr double clear_gain = 0.2;
constexpr double least_change = 0.2;
constexpr int rounds_to_believe_a_change = 3;
constexpr int samples_for_a_baseline = 5;
constexpr std::size_t most_challengers = 6;
constexpr std::size_t watched_calls = 4;
/// A loser may be tried again after this many calls.
constexpr std::uint64_t stale_calls = 48;

class Explorer final : public Method {
 public:
  explicit Explorer(double budget) : budget_(budget) {}

  void record(Cell& cell, int index, const Sample& sample) override {
    if (index == cell.leader) return fresh_.add(sample.seconds);
    Times& times = cell.candidates[index].times;
    const double seconds = cell.candidates[cell.leader].times.typical();
    // A stall, which may be nobody's fault, must not end all trials for thousands of calls.
    account_ -= std::clamp(sample.seconds - seconds, 0.0, hopeless * seconds);
    // Its old times belong to another network.
    if (index == retried_ && sample.seconds < (1 - least_change) * std::ranges::min(times.values()))
      times.clear();
    if (index == retried_) retried_ = Cell::untuned;
    times.add(sample.seconds);
  }

  void plan(Cell& cell, double meeting_seconds) override {
    const bool suspects = watch(cell);
    const Times& own = cell.candidates[cell.leader].times;
    if (own.count() == 0 || suspects) {
      cell.start_round(suspects ? watched_calls : 0);
      return cell.time(cell.leader, suspects ? watched_calls : 2);
    }
    keep_account(cell, own.typical(), meeting_seconds);
    judge(cell);
    schedule(cell, meeting_seconds);
  }

 private:
  /// Takes in the leader's latest times. True while they seem to show a change that has yet to last.
  bool watch(Cell& cell) {
    if (fresh_.count() == 0) return false;
    const double now = fresh_.typical();
    const int direction = baseline_ == 0                 ? 0
                          : now > baseline_ * tolerance_ ? +1
                          : now < baseline_ / tolerance_ ? -1
                                                         : 0;
    strikes_ = direction * strikes_ > 0 ? strikes_ + direction : direction;
    const bool suspects = strikes_ != 0 && std::abs(strikes_) < rounds_to_believe_a_change;
    if (strikes_ != 0 && !suspects) start_again(cell, now);
    Times& own = cell.candidates[cell.leader].times;
    for (const double seconds : suspects ? std::span<const double>() : fresh_.values()) own.add(seconds);
    fresh_.clear();
    if (baseline_ == 0 && own.count() >= samples_for_a_baseline) {
      baseline_ = own.typical();
      tolerance_ = 1 + least_change + std::min(2 * own.spread(), 0.3);
      if (!std::exchange(has_checked_model_, true) &&
          baseline_ > 1.7 * cell.candidates[cell.leader].predicted && baseline_ > 4 * brief_call)
        cell.wants_survey = true;
    }
    return suspects;
  }

  void start_again(Cell& cell, double now) {
    cause_ =
        fmt::format("; before, calls had gone from {} to {}", seconds_text(baseline_), seconds_text(now));
    for (Candidate& candidate : cell.candidates) {
      candidate.times.clear();
      candidate.expected = candidate.predicted;
    }
    // A network that keeps changing must not be lent to again and again.
    has_loan_ = has_loan_ && cell.calls - born_ < young_calls / 2;
    born_ = cell.calls;
    baseline_ = 0;
    strikes_ = wins_ = 0;
    nominee_ = retried_ = Cell::untuned;
    cell.wants_survey = true;
  }

  void keep_account(const Cell& cell, double seconds, double meeting_seconds) {
    if (paid_until_ == 0) born_ = paid_until_ = cell.calls;
    account_ += budget_ * seconds * static_cast<double>(cell.calls - std::exchange(paid_until_, cell.calls)) -
                meeting_seconds;
    const double loan = calls_lent * seconds + std::min(short_calls_lent * seconds, short_time_lent);
    if (!std::exchange(has_loan_, true)) account_ = std::max(account_, 0.0) + loan;
    account_ = std::min(account_, loan + 8 * hopeless * seconds + 8 * meeting_seconds);
  }

  /// How far ahead a challenger must be. Noise raises it, and so does each switch, so that none flaps.
  [[nodiscard]] double margin(const Times& own, const Times& theirs) const {
    const double noise = (own.spread() + theirs.spread()) / std::sqrt(theirs.count());
    const double evidence = theirs.count() >= 5 ? 0 : theirs.count() >= 3 ? 0.05 : 0.15;
    return std::min(least_gain * (1 + wins_) + noise + evidence, 0.4);
  }

  void judge(Cell& cell) {
    const Times& own = cell.candidates[cell.leader].times;
    int winner = cell.leader;
    for (const int index : cell.script) {
      const Times& theirs = cell.candidates[index].times;
      if (index == cell.leader || theirs.count() < 2) continue;
      const double worst_case = theirs.count() == 2 ? std::ranges::max(theirs.values()) : theirs.typical();
      if (worst_case < (1 - margin(own, theirs)) * own.typical() &&
          theirs.typical() < cell.candidates[winner].times.typical())
        winner = index;
    }
    if (winner == cell.leader) return;
    // The best of many equals is only the luckiest, so a narrow win must be repeated on fresh times.
    if (Times& theirs = cell.candidates[winner].times;
        std::exchange(nominee_, winner) != winner && theirs.typical() > (1 - clear_gain) * own.typical()) {
      return theirs.clear();
    }
    nominee_ = Cell::untuned;
    cell.lead_with(winner, "the fastest in trials on this communicator",
                   fmt::format("it took {} in trials, against {}{}",
                               seconds_text(cell.candidates[winner].times.typical()),
                               seconds_text(own.typical()), std::exchange(cause_, {})));
    ++wins_;
    baseline_ = 0;
  }

  static bool is_large(const Cell& cell) {
    return cell.problem.where.layout.hosts() > 1 && cell.problem.bytes > 256 * KiB;
  }

  /// A first call is cold, so it may be far behind. After that, less and less is forgiven.
  static bool is_racing(const Times& theirs, double seconds) {
    constexpr std::array<double, Times::most + 1> forgiven{0, 1.3, 1.08, 1.02, 0.99, 0.98, 0.97, 0.97, 0};
    return theirs.typical() < forgiven.at(theirs.count()) * seconds;
  }

  void schedule(Cell& cell, double meeting_seconds) {
    const Candidate& leader = cell.candidates[cell.leader];
    const double seconds = leader.times.typical();
    // Where a meeting is dear beside a call, a round must tell more.
    const std::size_t batch = meeting_seconds > seconds / 4 ? 3 : meeting_seconds > seconds / 40 ? 2 : 1;
    // Watching takes a part of the budget. On one host it can be small, since many calls pass in no time.
    const double watching = budget_ / (cell.problem.where.layout.hosts() == 1 ? 16 : 2);
    const auto period =
        static_cast<std::uint64_t>(std::clamp(meeting_seconds / (watching * seconds), 1.0, 1e6));

    challengers_.clear();
    double funds = account_ - meeting_seconds;
    bool urgent = false;
    const auto enter = [&](int index, double likely, bool promising) {
      const double stake =
          static_cast<double>(batch) * std::max(likely - seconds, 0.05 * seconds) * (promising ? 1 : 4);
      urgent |= promising;
      // One that may well win is tried with whatever is left, so that a wrong leader cannot last.
      if (challengers_.size() >= (batch == 1 ? 2 : most_challengers) || funds < (promising ? 0 : stake))
        return false;
      funds -= stake;
      challengers_.push_back(index);
      return true;
    };
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Times& theirs = cell.candidates[index].times;
      if (index == nominee_ && theirs.count() > 0 && !is_racing(theirs, seconds) &&
          theirs.typical() > (1 - least_gain) * seconds)
        nominee_ = Cell::untuned;
      if (index != cell.leader && (theirs.count() > 0 ? is_racing(theirs, seconds) : index == nominee_))
        enter(index, theirs.typical(), true);
    }
    enter_untried(cell, seconds, enter);
    if (!urgent && challengers_.empty()) retry_a_loser(cell, seconds, enter);
    cell.settled = !urgent;

    const bool hurries =
        (urgent && !challengers_.empty()) || baseline_ == 0 || (budget_ >= 1 && !challengers_.empty());
    cell.start_round(hurries && account_ > 0 ? 0 : period);
    for (const int index : challengers_) cell.time(index, batch);
    cell.time(cell.leader, challengers_.empty() ? watched_calls : batch);
  }

  void enter_untried(const Cell& cell, double seconds, auto&& enter) {
    double scale = std::numeric_limits<double>::infinity();
    order_.clear();
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Candidate& candidate = cell.candidates[index];
      if (candidate.times.count() == 0 && index != nominee_) order_.push_back(index);
      if (candidate.times.count() > 0)
        scale = std::min(scale, candidate.times.typical() / candidate.expected);
    }
    std::ranges::sort(order_, {},
                      [&](int index) { return std::pair(cell.candidates[index].expected, index); });
    // Where bytes decide, a leader that meets its prediction leaves nothing to gain.
    // Where they do not, or the leader is far behind it, the model says little.
    const double least_doubt = is_large(cell) ? 0 : seconds < brief_call ? 0.65 : 0.2;
    const double doubt = std::clamp(std::abs(1 - 1 / scale), least_doubt, 0.65);
    const bool mature = cell.calls - born_ >= young_calls || budget_ >= 1;
    for (const int index : order_) {
      const double likely = cell.candidates[index].expected * scale;
      const bool promising = likely * (1 - doubt) < (1 - least_gain) * seconds;
      if (!promising && (!mature || likely > hopeless * seconds)) return;
      if (!enter(index, likely, promising || budget_ >= 1)) return;
    }
  }

  /// The leader's times do not show that a bottleneck which it avoids has gone.
  void retry_a_loser(const Cell& cell, double seconds, auto&& enter) {
    int oldest = Cell::untuned;
    const double scale = seconds / cell.candidates[cell.leader].predicted;
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Candidate& candidate = cell.candidates[index];
      const bool could_win =
          candidate.unhindered * std::min(scale, 1.0) < (is_large(cell) ? 1 - least_gain : 1.3) * seconds;
      if (index != cell.leader && could_win &&
          cell.calls - std::max(candidate.last_call, born_) >= stale_calls &&
          (oldest == Cell::untuned || candidate.last_call < cell.candidates[oldest].last_call)) {
        oldest = index;
      }
    }
    if (oldest == Cell::untuned) return;
    const Candidate& loser = cell.candidates[oldest];
    const bool tried = loser.times.count() > 0;
    // One time may have been a stall.
    const double likely = !tried                     ? loser.expected * scale
                          : loser.times.count() == 1 ? std::min(loser.times.typical(), hopeless * seconds)
                                                     : loser.times.typical();
    if (enter(oldest, likely, false) && tried) retried_ = oldest;
  }

  double budget_;
  double account_ = 0;
  bool has_loan_ = false;
  std::uint64_t paid_until_ = 0;
  std::uint64_t born_ = 0;  ///< The call at which it began, or began again.

  Times fresh_;          ///< The leader's, in this round.
  double baseline_ = 0;  ///< The leader's time when it was new; zero until then.
  double tolerance_ = 0;
  int strikes_ = 0;  ///< Rounds on end above the baseline, or below it.
  bool has_checked_model_ = false;
  std::string cause_;
  int wins_ = 0;
  int nominee_ = Cell::untuned;
  int retried_ = Cell::untuned;
  std::vector<int> challengers_;
  std::vector<int> order_;
};

}  // namespace

std::unique_ptr<Method> make_explorer(double budget) { return std::make_unique<Explorer>(budget); }

}  // namespace tutti::core

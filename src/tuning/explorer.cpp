// tuner=auto. It runs the leader, and tries others as far as an account allows: each call pays in a share of
// its time, and trials and meetings draw what they lose. Challengers race the leader and drop out as soon as
// they are clearly behind. The leader's own times show when the network has changed.
//
// The constants were chosen on the test network and on simulated timings.
#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "tuning/cell.hpp"
#include "tuning/change_detector.hpp"

namespace tutti::core {
namespace {

/// What the account is lent at the start and after a change: calls, meetings, and more calls if they are
/// short.
constexpr double calls_lent = 2;
constexpr double meetings_lent = 6;
constexpr double short_calls_lent = 200;
constexpr double short_time_lent = 25e-3;
/// Until then, only what may well win is tried.
constexpr std::uint64_t young_calls = 200;
/// Nothing is tried that is expected to take this many times as long as the leader.
constexpr double hopeless = 3;
/// Below this, waking and scheduling decide more than anything that the model knows.
constexpr double brief_call = 1e-3;

constexpr double least_gain = 0.03;
constexpr double clear_gain = 0.2;
constexpr std::size_t watched_calls = 4;
/// A few brief calls pass as a burst that a link would not sustain. Of this many, only the last few count.
constexpr std::size_t final_calls = 3 * Times::most;
/// A loser may be tried again after this many calls.
constexpr std::uint64_t stale_calls = 48;
constexpr int nobody = Cell::untuned;

bool is_large(const Cell& cell) {
  return cell.problem.where.layout.hosts() > 1 && cell.problem.bytes > 256 * KiB;
}

/// A first call is cold, so it may be far behind. After that, less and less is forgiven.
bool is_racing(const Times& theirs, double seconds) {
  constexpr std::array<double, Times::most + 1> forgiven{0, 1.3, 1.08, 1.02, 0.99, 0.98, 0.97, 0.97, 0};
  const double for_noise = seconds < brief_call && theirs.count() > 0 && theirs.count() <= 4 ? 0.25 : 0;
  return theirs.typical() < (forgiven.at(theirs.count()) + for_noise) * seconds;
}

/// The challengers of one round.
struct Heat {
  /// `likely` is its expected time. False if there is no room or no money.
  bool enter(int candidate, double likely, bool promising) {
    const double stake =
        static_cast<double>(batch) * std::max(likely - seconds, 0.05 * seconds) * (promising ? 1 : 4);
    urgent |= promising;
    // One that may well win is tried with whatever is left, so that a wrong leader cannot last.
    if (count == (batch == 1 ? 2 : entrants.size()) || funds < (promising ? 0 : stake)) return false;
    funds -= stake;
    entrants.at(count++) = candidate;
    return true;
  }

  double seconds;     ///< The leader's.
  std::size_t batch;  ///< Calls of each.
  double funds;
  std::array<int, 6> entrants{};
  std::size_t count = 0;
  bool urgent = false;  ///< One that may well win has entered, or is waiting to.
};

class Explorer final : public Method {
 public:
  explicit Explorer(double budget) : budget_(budget) {}

  void record(Cell& cell, int index, const Sample& sample) override {
    if (index == cell.leader) return fresh_.add(sample.seconds);
    Times& times = cell.candidates[index].times;
    const double seconds = cell.candidates[cell.leader].times.typical();
    // A stall, which may be nobody's fault, must not end all trials for thousands of calls.
    account_ -= std::clamp(sample.seconds - seconds, 0.0, hopeless * seconds);
    if (index == retried_) {
      // Then its old times belong to another network.
      if (sample.seconds < (1 - Lookout::least_change) * times.typical() ||
          sample.seconds < (1 - least_gain) * seconds)
        times.clear();
      retried_ = nobody;
    }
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
  /// While the program's own candidate leads, tutti gains nothing, so it should cost next to nothing.
  [[nodiscard]] double budget_for(const Cell& cell) const {
    return cell.leading().algorithm == nullptr ? budget_ / 4 : budget_;
  }

  /// Takes in the leader's latest times. True while they seem to show a change that has yet to last.
  bool watch(Cell& cell) {
    const Times fresh = std::exchange(fresh_, {});
    if (fresh.count() == 0) return false;
    const Lookout::Verdict verdict = lookout_.judge(fresh.typical());
    if (verdict == Lookout::Verdict::suspect) return true;
    if (verdict == Lookout::Verdict::changed) start_again(cell, fresh.typical());
    Candidate& leader = cell.candidates[cell.leader];
    for (const double seconds : fresh.values()) leader.times.add(seconds);
    if (lookout_.take_baseline(leader.times) && !std::exchange(has_checked_model_, true)) {
      // The survey was misled, or the network has changed since.
      cell.wants_survey |= lookout_.baseline() > std::max(1.7 * leader.predicted, 4 * brief_call);
    }
    return false;
  }

  void start_again(Cell& cell, double now) {
    cause_ = fmt::format("; before, calls had gone from {} to {}", seconds_text(lookout_.baseline()),
                         seconds_text(now));
    for (Candidate& candidate : cell.candidates) {
      candidate.times.clear();
      candidate.expected = candidate.predicted;
      candidate.nominated = false;
    }
    // A network that keeps changing must not be lent to again and again.
    has_loan_ = has_loan_ && cell.calls - born_ < young_calls / 2;
    born_ = cell.calls;
    lookout_ = {};
    wins_ = 0;
    retried_ = nobody;
    cell.wants_survey = true;
  }

  void keep_account(const Cell& cell, double seconds, double meeting_seconds) {
    if (paid_until_ == 0) born_ = paid_until_ = cell.calls;
    account_ += budget_for(cell) * seconds *
                    static_cast<double>(cell.calls - std::exchange(paid_until_, cell.calls)) -
                meeting_seconds;
    // In shared memory the table is seldom far from the best, unless the program has a candidate of its own.
    const bool expects_little = cell.problem.where.shared_memory && cell.problem.candidate.empty();
    const double loan = calls_lent * seconds + meetings_lent * meeting_seconds +
                        (expects_little ? 0 : std::min(short_calls_lent * seconds, short_time_lent));
    if (!std::exchange(has_loan_, true)) account_ = std::max(account_, 0.0) + loan;
    // Enough for the dearest trial, and no more: savings must not be spent all at once.
    account_ = std::min(account_, loan + 16 * (hopeless - 1) * seconds);
  }

  /// How far ahead a challenger must be. Noise raises it, and so does each switch, so that none flaps.
  [[nodiscard]] double margin(const Cell& cell, const Times& own, const Times& theirs) const {
    const double noise = (own.spread() + theirs.spread()) / std::sqrt(theirs.count());
    const double evidence = theirs.count() >= 5 ? 0 : theirs.count() >= 3 ? 0.05 : 0.15;
    // In shared memory, timing a call disturbs it.
    const double bias = cell.problem.where.shared_memory ? 0.05 : 0;
    return std::min(least_gain * (1 + wins_) + noise + evidence + bias, 0.4);
  }

  void judge(Cell& cell) {
    const Times& own = cell.candidates[cell.leader].times;
    const bool is_brief = own.typical() < brief_call;
    // A run of bad luck must not unseat a leader.
    const double to_beat =
        lookout_.baseline() == 0 ? own.typical() : std::min(own.typical(), lookout_.usual());
    int winner = cell.leader;
    for (const int index : cell.script) {
      const Times& theirs = cell.candidates[index].times;
      if (index == cell.leader || theirs.count() < (!cell.candidates[index].nominated ? 2
                                                    : is_brief                        ? Times::most
                                                                                      : 5))
        continue;
      const double worst_case = theirs.count() == 2 ? std::ranges::max(theirs.values()) : theirs.typical();
      if (worst_case < (1 - margin(cell, own, theirs)) * to_beat &&
          theirs.typical() < cell.candidates[winner].times.typical())
        winner = index;
    }
    if (winner == cell.leader) return;
    Times& theirs = cell.candidates[winner].times;
    // The best of many equals is only the luckiest, so a narrow win must be repeated on fresh times.
    if ((is_brief || theirs.typical() > (1 - clear_gain) * own.typical()) &&
        !std::exchange(cell.candidates[winner].nominated, true))
      return theirs.clear();
    for (Candidate& candidate : cell.candidates) candidate.nominated = false;
    const char* reason = cell.candidates[winner].choice.algorithm != nullptr
                             ? "the fastest in trials on this communicator"
                             : "nothing was clearly faster in trials on this communicator";
    cell.lead_with(winner, reason,
                   fmt::format("it took {} in trials, against {}{}", seconds_text(cell.seconds_of(winner)),
                               seconds_text(cell.seconds_of(cell.leader)), std::exchange(cause_, {})));
    ++wins_;
    lookout_ = {};
  }

  void schedule(Cell& cell, double meeting_seconds) {
    const double seconds = cell.candidates[cell.leader].times.typical();
    // Where a meeting is dear beside a call, a round must tell more.
    const std::size_t batch = seconds < brief_call             ? 4
                              : meeting_seconds > seconds / 4  ? 3
                              : meeting_seconds > seconds / 40 ? 2
                                                               : 1;
    Heat heat{seconds, batch, account_ - meeting_seconds};
    enter_racers(cell, heat, true);
    enter_untried(cell, heat);
    enter_racers(cell, heat, false);
    if (!heat.urgent && heat.count == 0) retry_a_loser(cell, heat);
    cell.settled = !heat.urgent && cell.is_measured();

    // Watching takes a part of the budget. On one host it can be small, since many calls pass in no time.
    const double watching = budget_for(cell) / (cell.problem.where.layout.hosts() == 1 ? 16 : 2);
    // Private counts may change at any call, and only a meeting shows that.
    const double longest = has_private_counts(cell.problem.operation) ? 256 : 1e6;
    const double period = std::clamp(meeting_seconds / (watching * seconds), 1.0, longest);
    const bool hurries = account_ > 0 && ((heat.urgent && heat.count > 0) || lookout_.baseline() == 0);
    // A meeting's wake slows the brief calls after it.
    cell.start_round(!hurries ? static_cast<std::uint64_t>(period) : seconds < brief_call ? 3 : 0);
    std::size_t leaders_calls = heat.count == 0 ? watched_calls : batch;
    for (const int index : std::span(heat.entrants).first(heat.count)) {
      const bool is_final = cell.candidates[index].nominated && seconds < brief_call;
      cell.time(index, is_final ? final_calls : batch);
      if (is_final) leaders_calls = final_calls;
    }
    cell.time(cell.leader, leaders_calls);
  }

  /// Those that are `ahead` of the leader, or those that are not.
  void enter_racers(const Cell& cell, Heat& heat, bool ahead) const {
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Times& theirs = cell.candidates[index].times;
      const bool races =
          theirs.count() > 0 ? is_racing(theirs, heat.seconds) : cell.candidates[index].nominated;
      if (index != cell.leader && races && ahead == (theirs.typical() < (1 - least_gain) * heat.seconds))
        heat.enter(index, theirs.typical(), true);
    }
  }

  void enter_untried(const Cell& cell, Heat& heat) {
    double scale = std::numeric_limits<double>::infinity();
    order_.clear();
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Candidate& candidate = cell.candidates[index];
      if (candidate.times.count() == 0 && !candidate.nominated) order_.push_back(index);
      // The program's own candidate says nothing about the model, unless it leads.
      if (candidate.times.count() > 0 && (candidate.choice.algorithm != nullptr || index == cell.leader))
        scale = std::min(scale, candidate.times.typical() / candidate.expected);
    }
    // Where bytes decide, a leader that meets its prediction leaves nothing to gain. Where they do not, or it
    // is far from its prediction, the model says little.
    const double least_doubt = is_large(cell) ? 0 : heat.seconds < brief_call ? 0.65 : 0.2;
    const double doubt = std::clamp(std::abs(1 - 1 / scale), least_doubt, 0.65);
    // Then other algorithms tell more than other slices of one that has been tried.
    const auto place = [&](int index) {
      const Candidate& own = cell.candidates[index];
      const auto is_tried_twin = [&](const Candidate& other) {
        return other.times.count() > 0 && same_schedule(other.choice, own.choice);
      };
      return std::pair(
          own.expected * (scale > 1.25 && std::ranges::any_of(cell.candidates, is_tried_twin) ? scale : 1),
          index);
    };
    std::ranges::sort(order_, {}, place);
    const bool thorough = budget_ >= 1;
    for (const int index : order_) {
      const double likely = cell.candidates[index].expected * scale;
      const bool promising = cell.candidates[index].choice.algorithm == nullptr ||
                             likely * (1 - doubt) < (1 - least_gain) * heat.seconds;
      if (!promising && (likely > hopeless * heat.seconds || (!thorough && cell.calls - born_ < young_calls)))
        continue;
      if (!heat.enter(index, likely, promising || thorough)) return;
    }
  }

  /// The leader's times do not show that a bottleneck which it avoids has gone.
  void retry_a_loser(const Cell& cell, Heat& heat) {
    int oldest = nobody;
    const double scale = heat.seconds / cell.candidates[cell.leader].predicted;
    const double limit = (is_large(cell) ? 1 - least_gain : 1.3) * heat.seconds;
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Candidate& candidate = cell.candidates[index];
      if (index != cell.leader && candidate.unhindered * std::min(scale, 1.0) < limit &&
          cell.calls - std::max(candidate.last_call, born_) >= stale_calls &&
          (oldest == nobody || candidate.last_call < cell.candidates[oldest].last_call)) {
        oldest = index;
      }
    }
    if (oldest == nobody) return;
    const Candidate& loser = cell.candidates[oldest];
    const bool tried = loser.times.count() > 0;
    const double likely =
        std::min(tried ? loser.times.typical() : loser.expected * scale, hopeless * heat.seconds);
    if (heat.enter(oldest, likely, false) && tried) retried_ = oldest;
  }

  double budget_;
  double account_ = 0;
  bool has_loan_ = false;
  std::uint64_t paid_until_ = 0;
  std::uint64_t born_ = 0;  ///< The call at which it began, or began again.

  Times fresh_;  ///< The leader's, in this round.
  Lookout lookout_;
  bool has_checked_model_ = false;
  std::string cause_;  ///< Of the next switch.
  int wins_ = 0;
  int retried_ = nobody;
  std::vector<int> order_;
};

}  // namespace

std::unique_ptr<Method> make_explorer(double budget) { return std::make_unique<Explorer>(budget); }

}  // namespace tutti::core

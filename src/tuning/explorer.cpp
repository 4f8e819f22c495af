// tuner=auto. It runs the leader, and tries others as far as a token bucket allows: each call adds a share of
// its time, and trials and tuning rounds take out what they lose. Challengers race the leader and drop out as
// soon as they are clearly behind. The leader's own times show when the network has changed.
//
// The constants were chosen on the test network and on simulated timings.
#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "tuning/size_class.hpp"

namespace tutti::core {
namespace {

/// What the bucket holds at the start and after a change: calls, tuning rounds, and more calls if they are
/// short.
constexpr double burst_calls = 2;
constexpr double burst_rounds = 6;
constexpr double burst_short_calls = 200;
constexpr double burst_short_time = 25e-3;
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
constexpr int nobody = SizeClass::untuned;

/// A first call is cold, so it may be far behind. After that, less and less is forgiven.
bool is_racing(const Times& theirs, double seconds) {
  constexpr std::array<double, Times::most + 1> forgiven{0, 1.3, 1.08, 1.02, 0.99, 0.98, 0.97, 0.97, 0};
  const double for_noise = seconds < brief_call && theirs.count() > 0 && theirs.count() <= 4 ? 0.25 : 0;
  return theirs.typical() < (forgiven.at(theirs.count()) + for_noise) * seconds;
}

/// Tells a lasting change in the leader's times from noise and from a passing disturbance.
class ChangeDetector {
 public:
  enum class Verdict : std::uint8_t { as_before, suspect, changed };

  /// A smaller step counts as noise.
  static constexpr double least_change = 0.2;

  /// Of a cycle in which the leader typically took `seconds`.
  Verdict judge(double seconds) {
    const int direction = baseline_ == 0                     ? 0
                          : seconds > baseline_ * tolerance_ ? +1
                          : seconds < baseline_ / tolerance_ ? -1
                                                             : 0;
    if (direction == 0) usual_ += (seconds - usual_) / 8;
    strikes_ = direction * strikes_ > 0 ? strikes_ + direction : direction;
    return strikes_ == 0                            ? Verdict::as_before
           : std::abs(strikes_) < cycles_to_believe ? Verdict::suspect
                                                    : Verdict::changed;
  }

  /// True if the times are the first that are enough to go by.
  bool take_baseline(const Times& times) {
    if (baseline_ != 0 || times.count() < least_samples) return false;
    usual_ = baseline_ = times.typical();
    tolerance_ = 1 + least_change + std::min(2 * times.spread(), 0.3);
    return true;
  }

  /// Zero until there is one.
  [[nodiscard]] double baseline() const { return baseline_; }
  /// Over many more calls than a candidate keeps times of. Only if there is a baseline.
  [[nodiscard]] double usual() const { return usual_; }

 private:
  static constexpr int least_samples = 5;
  static constexpr int cycles_to_believe = 3;

  double baseline_ = 0;
  double usual_ = 0;
  double tolerance_ = 0;
  int strikes_ = 0;  ///< Cycles on end above the baseline, or below it.
};

/// The challengers of one cycle.
struct Trials {
  /// `likely` is its expected time, and `setup` what it takes once. False if there is no room or no budget.
  bool enter(int candidate, double likely, bool promising, double setup = 0) {
    const double stake =
        setup + static_cast<double>(batch) * std::max(likely - seconds, 0.05 * seconds) * (promising ? 1 : 4);
    urgent |= promising;
    // One that may well win is tried with whatever is left, so that a wrong leader cannot last.
    if (count == (batch == 1 ? 2 : challengers.size()) || funds < (promising ? setup : stake)) return false;
    funds -= stake;
    challengers.at(count++) = candidate;
    return true;
  }

  double seconds;     ///< The leader's.
  std::size_t batch;  ///< Calls of each.
  double funds;
  std::array<int, 6> challengers{};
  std::size_t count = 0;
  bool urgent = false;  ///< One that may well win has entered, or is waiting to.
};

class Explorer final : public TuningMethod {
 public:
  Explorer(SizeClass& size_class, double budget)
      : size_class_(size_class), candidates_(size_class.candidates), budget_(budget) {}

  void record(int index, const Sample& sample) override {
    if (index == size_class_.leader) return fresh_.add(sample.seconds);
    Times& times = candidates_[index].times;
    const double seconds = leader().times.typical();
    // A stall, which may be nobody's fault, must not end all trials for thousands of calls.
    bucket_ -= std::clamp(sample.seconds - seconds, 0.0, hopeless * seconds);
    if (candidates_[index].calls == 1) bucket_ -= candidates_[index].setup;
    if (index == retried_) {
      // Then its old times belong to another network.
      if (sample.seconds < (1 - ChangeDetector::least_change) * times.typical() ||
          sample.seconds < (1 - least_gain) * seconds)
        times.clear();
      retried_ = nobody;
    }
    times.add(sample.seconds);
  }

  void plan(double round_seconds) override {
    const bool suspects = watch();
    const Times& own = leader().times;
    if (own.count() == 0 || suspects) {
      size_class_.start_cycle(suspects ? watched_calls : 0);
      return size_class_.time(size_class_.leader, suspects ? watched_calls : 2);
    }
    refill_bucket(own.typical(), round_seconds);
    judge();
    schedule(round_seconds);
  }

 private:
  [[nodiscard]] Candidate& leader() const { return candidates_[size_class_.leader]; }
  [[nodiscard]] bool is_large() const {
    return size_class_.problem.where.layout.hosts() > 1 && size_class_.problem.bytes > 256 * KiB;
  }

  [[nodiscard]] double setup_of(int index) const {
    return candidates_[index].calls == 0 ? candidates_[index].setup : 0;
  }

  /// While the program's own candidate leads, tutti gains nothing, so it should cost next to nothing.
  [[nodiscard]] double budget() const {
    return size_class_.leading().algorithm == nullptr ? budget_ / 4 : budget_;
  }

  /// Takes in the leader's latest times. True while they seem to show a change that has yet to last.
  bool watch() {
    const Times fresh = std::exchange(fresh_, {});
    if (fresh.count() == 0) return false;
    const ChangeDetector::Verdict verdict = detector_.judge(fresh.typical());
    if (verdict == ChangeDetector::Verdict::suspect) return true;
    if (verdict == ChangeDetector::Verdict::changed) start_again(fresh.typical());
    for (const double seconds : fresh.values()) leader().times.add(seconds);
    if (detector_.take_baseline(leader().times) && !std::exchange(has_checked_model_, true)) {
      // The survey was misled, or the network has changed since.
      size_class_.wants_survey |= detector_.baseline() > std::max(1.7 * leader().predicted, 4 * brief_call);
    }
    return false;
  }

  void start_again(double now) {
    cause_ = fmt::format("; before, calls had gone from {} to {}", seconds_text(detector_.baseline()),
                         seconds_text(now));
    for (Candidate& candidate : candidates_) {
      candidate.times.clear();
      candidate.expected = candidate.predicted;
      candidate.nominated = false;
    }
    // A network that keeps changing must not get a full bucket again and again.
    has_had_burst_ = has_had_burst_ && size_class_.calls - born_ < young_calls / 2;
    born_ = size_class_.calls;
    detector_ = {};
    wins_ = 0;
    retried_ = nobody;
    size_class_.wants_survey = true;
  }

  void refill_bucket(double seconds, double round_seconds) {
    if (refilled_at_ == 0) born_ = refilled_at_ = size_class_.calls;
    bucket_ += budget() * seconds *
                   static_cast<double>(size_class_.calls - std::exchange(refilled_at_, size_class_.calls)) -
               round_seconds;
    // In shared memory the table is seldom far from the best, unless the program has a candidate of its own.
    const bool expects_little =
        size_class_.problem.where.shared_memory && size_class_.problem.candidate.empty();
    const double burst = burst_calls * seconds + burst_rounds * round_seconds +
                         (expects_little ? 0 : std::min(burst_short_calls * seconds, burst_short_time));
    if (!std::exchange(has_had_burst_, true)) bucket_ = std::max(bucket_, 0.0) + burst;
    // Enough for the dearest trial, and no more: savings must not be spent all at once.
    bucket_ = std::min(bucket_, burst + 16 * (hopeless - 1) * seconds +
                                    std::ranges::max_element(candidates_, {}, &Candidate::setup)->setup);
  }

  /// How far ahead a challenger must be. Noise raises it, and so does each switch, so that none flaps.
  [[nodiscard]] double margin(const Times& own, const Times& theirs) const {
    const double noise = (own.spread() + theirs.spread()) / std::sqrt(theirs.count());
    const double evidence = theirs.count() >= 5 ? 0 : theirs.count() >= 3 ? 0.05 : 0.15;
    // In shared memory, timing a call disturbs it.
    const double bias = size_class_.problem.where.shared_memory ? 0.05 : 0;
    return std::min(least_gain * (1 + wins_) + noise + evidence + bias, 0.4);
  }

  void judge() {
    const Times& own = leader().times;
    const bool is_brief = own.typical() < brief_call;
    // A run of bad luck must not unseat a leader.
    const double to_beat =
        detector_.baseline() == 0 ? own.typical() : std::min(own.typical(), detector_.usual());
    int winner = size_class_.leader;
    for (const int index : size_class_.script) {
      const Times& theirs = candidates_[index].times;
      const int needed = !candidates_[index].nominated ? 2 : is_brief ? Times::most : 5;
      if (index == size_class_.leader || theirs.count() < needed) continue;
      const double worst_case = theirs.count() == 2 ? std::ranges::max(theirs.values()) : theirs.typical();
      if (worst_case < (1 - margin(own, theirs)) * to_beat &&
          theirs.typical() < candidates_[winner].times.typical())
        winner = index;
    }
    if (winner == size_class_.leader) return;
    Times& theirs = candidates_[winner].times;
    // The best of many equals is only the luckiest, so a narrow win must be repeated on fresh times.
    if ((is_brief || theirs.typical() > (1 - clear_gain) * own.typical()) &&
        !std::exchange(candidates_[winner].nominated, true))
      return theirs.clear();
    for (Candidate& candidate : candidates_) candidate.nominated = false;
    const char* reason = candidates_[winner].choice.algorithm != nullptr
                             ? "the fastest in trials on this communicator"
                             : "nothing was clearly faster in trials on this communicator";
    size_class_.lead_with(
        winner, reason,
        fmt::format("it took {} in trials, against {}{}", seconds_text(size_class_.seconds_of(winner)),
                    seconds_text(size_class_.seconds_of(size_class_.leader)), std::exchange(cause_, {})));
    ++wins_;
    detector_ = {};
  }

  void schedule(double round_seconds) {
    const double seconds = leader().times.typical();
    // Where a tuning round is dear beside a call, a cycle must tell more.
    const std::size_t batch = seconds < brief_call           ? 4
                              : round_seconds > seconds / 4  ? 3
                              : round_seconds > seconds / 40 ? 2
                                                             : 1;
    Trials trials{seconds, batch, bucket_ - round_seconds};
    enter_racers(trials, true);
    enter_untried(trials);
    enter_racers(trials, false);
    if (!trials.urgent && trials.count == 0) retry_a_loser(trials);
    size_class_.settled = !trials.urgent && size_class_.is_measured();

    // Watching takes a part of the budget. On one host it can be small, since many calls pass in no time.
    const double watching = budget() / (size_class_.problem.where.layout.hosts() == 1 ? 16 : 2);
    const double period = std::clamp(round_seconds / (watching * seconds), 1.0, 1e6);
    const bool hurries = bucket_ > 0 && ((trials.urgent && trials.count > 0) || detector_.baseline() == 0);
    // A tuning round slows the brief calls after it.
    size_class_.start_cycle(!hurries ? static_cast<std::uint64_t>(period) : seconds < brief_call ? 3 : 0);
    std::size_t leaders_calls = trials.count == 0 ? watched_calls : batch;
    for (const int index : std::span(trials.challengers).first(trials.count)) {
      const bool is_final = candidates_[index].nominated && seconds < brief_call;
      size_class_.time(index, is_final ? final_calls : batch);
      if (is_final) leaders_calls = final_calls;
    }
    size_class_.time(size_class_.leader, leaders_calls);
  }

  /// Those that are `ahead` of the leader, or those that are not.
  void enter_racers(Trials& trials, bool ahead) const {
    for (int index = 0; index < std::ssize(candidates_); ++index) {
      const Times& theirs = candidates_[index].times;
      const bool races =
          theirs.count() > 0 ? is_racing(theirs, trials.seconds) : candidates_[index].nominated;
      if (index != size_class_.leader && races &&
          ahead == (theirs.typical() < (1 - least_gain) * trials.seconds))
        trials.enter(index, theirs.typical(), true);
    }
  }

  void enter_untried(Trials& trials) {
    double scale = std::numeric_limits<double>::infinity();
    order_.clear();
    for (int index = 0; index < std::ssize(candidates_); ++index) {
      const Candidate& candidate = candidates_[index];
      if (candidate.times.count() == 0 && !candidate.nominated)
        order_.emplace_back(candidate.expected, index);
      // The program's own candidate says nothing about the model, unless it leads.
      if (candidate.times.count() > 0 &&
          (candidate.choice.algorithm != nullptr || index == size_class_.leader))
        scale = std::min(scale, candidate.times.typical() / candidate.expected);
    }
    // Where bytes decide, a leader that meets its prediction leaves nothing to gain. Where they do not, or it
    // is far from its prediction, the model says little.
    const double least_doubt = is_large() ? 0 : trials.seconds < brief_call ? 0.65 : 0.2;
    const double doubt = std::clamp(std::abs(1 - 1 / scale), least_doubt, 0.65);
    // Then other algorithms tell more than other slices of one that has been tried.
    for (auto& [key, index] : order_) {
      const auto is_tried_alike = [&own = candidates_[index]](const Candidate& other) {
        return other.times.count() > 0 && same_schedule(other.choice, own.choice);
      };
      if (scale > 1.25 && std::ranges::any_of(candidates_, is_tried_alike)) key *= scale;
    }
    std::ranges::sort(order_);
    const bool thorough = budget_ >= 1;
    for (const auto& [key, index] : order_) {
      const double likely = candidates_[index].expected * scale;
      const bool promising = candidates_[index].choice.algorithm == nullptr ||
                             likely * (1 - doubt) < (1 - least_gain) * trials.seconds;
      if (!promising &&
          (likely > hopeless * trials.seconds || (!thorough && size_class_.calls - born_ < young_calls)))
        continue;
      if (!trials.enter(index, likely, promising || thorough, thorough ? 0 : setup_of(index))) return;
    }
  }

  /// The leader's times do not show that a bottleneck which it avoids has gone.
  void retry_a_loser(Trials& trials) {
    int oldest = nobody;
    const double scale = trials.seconds / leader().predicted;
    const double limit = (is_large() ? 1 - least_gain : 1.3) * trials.seconds;
    for (int index = 0; index < std::ssize(candidates_); ++index) {
      const Candidate& candidate = candidates_[index];
      if (index != size_class_.leader && candidate.unhindered * std::min(scale, 1.0) < limit &&
          size_class_.calls - std::max(candidate.last_call, born_) >= stale_calls &&
          (oldest == nobody || candidate.last_call < candidates_[oldest].last_call)) {
        oldest = index;
      }
    }
    if (oldest == nobody) return;
    const Candidate& loser = candidates_[oldest];
    const bool tried = loser.times.count() > 0;
    const double likely =
        std::min(tried ? loser.times.typical() : loser.expected * scale, hopeless * trials.seconds);
    if (trials.enter(oldest, likely, false, setup_of(oldest)) && tried) retried_ = oldest;
  }

  SizeClass& size_class_;
  std::vector<Candidate>& candidates_;
  double budget_;
  double bucket_ = 0;  ///< Seconds.
  bool has_had_burst_ = false;
  std::uint64_t refilled_at_ = 0;
  std::uint64_t born_ = 0;  ///< The call at which it began, or began again.

  Times fresh_;  ///< The leader's, in this cycle.
  ChangeDetector detector_;
  bool has_checked_model_ = false;
  std::string cause_;  ///< Of the next switch.
  int wins_ = 0;
  int retried_ = nobody;
  std::vector<std::pair<double, int>> order_;  ///< The untried, each after the key that sorts it.
};

}  // namespace

std::unique_ptr<TuningMethod> make_explorer(SizeClass& size_class, double budget) {
  return std::make_unique<Explorer>(size_class, budget);
}

}  // namespace tutti::core

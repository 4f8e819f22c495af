// STAR-MPI (Faraj, Yuan and Lowenthal), as in Faraj's port to Blue Gene/P, and with the pruning of Nanri and
// Kurokawa. Each algorithm takes part once, in the form that the model likes best.
#include <fmt/core.h>

#include <numeric>
#include <set>

#include "base/text.hpp"
#include "tuning/size_class.hpp"

namespace tutti::core {
namespace {

/// After a tuning round, these calls are not counted.
constexpr std::uint64_t unsettled_calls = 2;
constexpr double tolerance = 1.1;
/// The published window doubles without end. This one stops at a size that no job notices.
constexpr std::size_t longest_window = 1 << 16;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

class Star final : public TuningMethod {
 public:
  Star(SizeClass& size_class, int trials, double factor)
      : size_class_(size_class), trials_(trials), factor_(factor) {}

  void record(int candidate, const Sample& sample) override {
    size_class_.candidates[candidate].times.add(sample.slowest);
    seconds_.push_back(sample.slowest);
  }

  void plan(double /*round_seconds*/) override {
    if (scores_.empty()) return measure();
    size_class_.settled ? adapt() : select();
    seconds_.clear();
    size_class_.start_cycle(unsettled_calls);
    size_class_.time(size_class_.leader, window_);
  }

 private:
  struct Score {
    int candidate;
    double seconds;
  };

  void measure() {
    std::set<const Algorithm*> entered;
    size_class_.start_cycle(0);
    for (int index = 0; index < std::ssize(size_class_.candidates); ++index) {
      const Candidate& candidate = size_class_.candidates[index];
      // Monitoring needs a runner-up.
      const bool kept =
          scores_.size() < 2 || candidate.predicted <= factor_ * size_class_.candidates.front().predicted;
      if (!kept || !entered.insert(candidate.choice.algorithm).second) continue;
      scores_.push_back({index, 0});
      size_class_.time(index, trials_);
    }
    if (scores_.size() > 1) return;
    size_class_.settled = true;
    size_class_.start_cycle(SizeClass::never);
  }

  void select() {
    for (std::size_t i = 0; i < scores_.size(); ++i) {
      const std::span own = std::span(seconds_).subspan(i * trials_, trials_);
      std::ranges::sort(own);
      scores_[i].seconds = mean_of(own.first(trials_ / 2 + 1));
    }
    std::ranges::stable_sort(scores_, {}, &Score::seconds);
    size_class_.settled = true;
    lead(fmt::format("the fastest of {} in {} trials each: {}", scores_.size(), trials_,
                     seconds_text(scores_[0].seconds)));
  }

  void adapt() {
    const double limit = tolerance * scores_[1].seconds;
    const double mean = mean_of(seconds_);
    if (mean < limit) {
      window_ = std::min(2 * window_, longest_window);
      return;
    }
    scores_[0].seconds = mean;
    if (mean_of(std::span(seconds_).last(trials_)) < limit) return;
    std::ranges::stable_sort(scores_, {}, &Score::seconds);
    lead(fmt::format("the leader took {}, and the runner-up had taken {}", seconds_text(mean),
                     seconds_text(scores_[0].seconds)));
  }

  void lead(std::string why) {
    window_ = 2 * trials_;
    size_class_.lead_with(scores_[0].candidate, "the best score in STAR-MPI's trials", std::move(why));
  }

  SizeClass& size_class_;
  std::size_t trials_;
  double factor_;
  std::size_t window_ = 0;
  std::vector<Score> scores_;    ///< Best first, once measured.
  std::vector<double> seconds_;  ///< Of this cycle.
};

}  // namespace

std::unique_ptr<TuningMethod> make_star(SizeClass& size_class, int trials, double factor) {
  return std::make_unique<Star>(size_class, trials, factor);
}

}  // namespace tutti::core

// STAR-MPI (Faraj, Yuan and Lowenthal), as in Faraj's port to Blue Gene/P, and with the pruning of Nanri and
// Kurokawa. Each algorithm takes part once, in the form that the model likes best.
#include <fmt/core.h>

#include <numeric>
#include <set>

#include "base/text.hpp"
#include "tuning/cell.hpp"

namespace tutti::core {
namespace {

/// After a meeting, these calls are not counted.
constexpr std::uint64_t unsettled_calls = 2;
constexpr double tolerance = 1.1;
/// The published window doubles without end. This one stops at a size that no job notices.
constexpr std::size_t longest_window = 1 << 16;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

class Star final : public Method {
 public:
  Star(int trials, double factor) : trials_(trials), factor_(factor) {}

  void record(Cell& cell, int candidate, const Sample& sample) override {
    cell.candidates[candidate].times.add(sample.slowest);
    seconds_.push_back(sample.slowest);
  }

  void plan(Cell& cell, double /*meeting_seconds*/) override {
    if (scores_.empty()) return measure(cell);
    cell.settled ? adapt(cell) : select(cell);
    seconds_.clear();
    cell.start_round(unsettled_calls);
    cell.time(cell.leader, window_);
  }

 private:
  struct Score {
    int candidate;
    double seconds;
  };

  void measure(Cell& cell) {
    std::set<const Algorithm*> entered;
    cell.start_round(0);
    for (int index = 0; index < std::ssize(cell.candidates); ++index) {
      const Candidate& candidate = cell.candidates[index];
      // Monitoring needs a runner-up.
      const bool kept =
          scores_.size() < 2 || candidate.predicted <= factor_ * cell.candidates.front().predicted;
      if (!kept || !entered.insert(candidate.choice.algorithm).second) continue;
      scores_.push_back({index, 0});
      cell.time(index, trials_);
    }
    if (scores_.size() > 1) return;
    cell.settled = true;
    cell.start_round(Cell::never);
  }

  void select(Cell& cell) {
    for (std::size_t i = 0; i < scores_.size(); ++i) {
      const std::span own = std::span(seconds_).subspan(i * trials_, trials_);
      std::ranges::sort(own);
      scores_[i].seconds = mean_of(own.first(trials_ / 2 + 1));
    }
    std::ranges::stable_sort(scores_, {}, &Score::seconds);
    cell.settled = true;
    lead(cell, fmt::format("the fastest of {} in {} trials each: {}", scores_.size(), trials_,
                           seconds_text(scores_[0].seconds)));
  }

  void adapt(Cell& cell) {
    const double limit = tolerance * scores_[1].seconds;
    const double mean = mean_of(seconds_);
    if (mean < limit) {
      window_ = std::min(2 * window_, longest_window);
      return;
    }
    scores_[0].seconds = mean;
    if (mean_of(std::span(seconds_).last(trials_)) < limit) return;
    std::ranges::stable_sort(scores_, {}, &Score::seconds);
    lead(cell, fmt::format("the leader took {}, and the runner-up had taken {}", seconds_text(mean),
                           seconds_text(scores_[0].seconds)));
  }

  void lead(Cell& cell, std::string why) {
    window_ = 2 * trials_;
    cell.lead_with(scores_[0].candidate, "the best score in STAR-MPI's trials", std::move(why));
  }

  std::size_t trials_;
  double factor_;
  std::size_t window_ = 0;
  std::vector<Score> scores_;    ///< Best first, once measured.
  std::vector<double> seconds_;  ///< Of this round.
};

}  // namespace

std::unique_ptr<Method> make_star(int trials, double factor) {
  return std::make_unique<Star>(trials, factor);
}

}  // namespace tutti::core

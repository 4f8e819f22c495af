#include "explain/ranking.hpp"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>

#include "base/text.hpp"
#include "schedule/graph.hpp"
#include "topology/cores.hpp"

namespace tutti::cli {
namespace {

struct Prediction {
  core::Choice choice;
  core::Cost declared;
  std::optional<std::size_t> footprint;  ///< Nothing: too large to simulate.
  double seconds;
};

/// A step costs a latency, and bytes pass at one link's full rate.
double declared_seconds(const Query& query, const core::Cost& cost, bool one_host) {
  const core::LinkCost& link = one_host ? query.cluster.within_host : query.cluster.network;
  return cost.steps * (link.latency + link.overhead) +
         cost.bytes * cost.links * double(query.bytes) / link.bandwidth;
}

/// Hands the predictions to threads, largest first, as far as their traffics fit in memory together.
class SimulationQueue {
 public:
  explicit SimulationQueue(std::vector<Prediction>& predictions) {
    for (Prediction& prediction : predictions) {
      if (prediction.footprint) waiting_.push_back(&prediction);
    }
    std::ranges::sort(waiting_, std::greater(),
                      [](const Prediction* prediction) { return *prediction->footprint; });
  }

  void run(const Query& query) {
    while (Prediction* prediction = take()) {
      // Also after an error, or the other threads would wait for ever.
      const auto give_back = [this](const Prediction* done) {
        const std::scoped_lock lock(mutex_);
        room_ += *done->footprint;
        changed_.notify_all();
      };
      const std::unique_ptr<Prediction, decltype(give_back)> held(prediction, give_back);
      const core::Choice& choice = prediction->choice;
      prediction->seconds =
          simulate(query.spec(choice).traffic(query.cluster.layout()), query.cluster,
                   {query.share_bytes(), double(choice.slice_bytes), choice.slices_in_flight});
    }
  }

 private:
  Prediction* take() {
    std::unique_lock lock(mutex_);
    for (; !waiting_.empty(); changed_.wait(lock)) {
      const auto next =
          std::ranges::find_if(waiting_, [&](const Prediction* one) { return *one->footprint <= room_; });
      if (next == waiting_.end()) continue;
      Prediction* prediction = *next;
      waiting_.erase(next);
      room_ -= *prediction->footprint;
      return prediction;
    }
    return nullptr;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Prediction*> waiting_;
  std::size_t room_ = traffic_budget;
};

void simulate_all(const Query& query, std::vector<Prediction>& predictions) {
  SimulationQueue queue(predictions);
  std::vector<std::future<void>> threads(std::min(core::allowed_cpus().size(), predictions.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, [&] { queue.run(query); });
  for (auto& thread : threads) thread.get();
}

std::string network_text(const Cluster& cluster) {
  std::string text = fmt::format("{:g} us and {:g} GB/s within a host", cluster.within_host.latency * 1e6,
                                 cluster.within_host.bandwidth / 1e9);
  if (cluster.hosts > 1)
    text += fmt::format(", {:g} us and {:g} Gbit/s between hosts", cluster.network.latency * 1e6,
                        cluster.network.bandwidth * 8e-9);
  if (cluster.racks > 1) {
    text += fmt::format(", {} racks of {} hosts with {:g} Gbit/s each", cluster.racks,
                        cluster.alternating ? "alternating" : "consecutive", cluster.rack_bandwidth * 8e-9);
  }
  return text;
}

std::string table_of(std::span<const Prediction> predictions, const Query& query,
                     const core::Choice& chosen) {
  std::string text =
      fmt::format("  {:<32}{:>12}{:>9}{:>8}{:>12}\n", "algorithm", "time", "x best", "steps", "bytes");
  for (const auto& [choice, declared, footprint, seconds] : predictions) {
    const double best = predictions.front().seconds;
    text += fmt::format("  {:<32}{:>12}{:>9.2f}{:>8.0f}{:>12}{}\n", choice.algorithm->name,
                        core::seconds_text(seconds), best > 0 ? seconds / best : 1, declared.steps,
                        core::bytes_text(declared.bytes * double(query.bytes)),
                        choice.algorithm == chosen.algorithm ? "  <- runs" : "");
  }
  return text;
}

}  // namespace

std::string ranking_of(const Query& query, const core::Choice& chosen) {
  const core::Problem problem = query.problem();
  std::vector<Prediction> predictions;
  for (const core::Algorithm& algorithm : core::all_algorithms()) {
    if (algorithm.pattern != chosen.algorithm->pattern) continue;
    const core::Choice choice =
        &algorithm == chosen.algorithm ? chosen : core::tune(algorithm, problem, query.settings);
    if (!core::objection(algorithm, choice.parameters, problem, query.settings).empty()) continue;
    const core::Cost cost = algorithm.cost(problem.where.layout, choice.parameters);
    predictions.push_back({choice, cost, query.footprint(choice),
                           declared_seconds(query, cost, problem.where.layout.hosts() == 1)});
  }
  simulate_all(query, predictions);
  std::ranges::stable_sort(predictions, {},
                           [](const Prediction& one) { return std::pair(!one.footprint, one.seconds); });

  const auto first_declared =
      std::ranges::find(predictions, std::optional<std::size_t>(), &Prediction::footprint);
  std::string text = fmt::format("\nNetwork: {}\n", network_text(query.cluster));
  if (first_declared != predictions.begin())
    text += "\nSimulated:\n" + table_of({predictions.begin(), first_declared}, query, chosen);
  if (first_declared != predictions.end()) {
    text +=
        "\nToo large to simulate. From the declared costs, which leave out shared links, slices and "
        "forwarding:\n" +
        table_of({first_declared, predictions.end()}, query, chosen);
  }
  return text;
}

}  // namespace tutti::cli

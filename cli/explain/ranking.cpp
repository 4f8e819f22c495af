#include "explain/ranking.hpp"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>

#include "base/text.hpp"
#include "schedule/graph.hpp"
#include "schedule/simulator.hpp"
#include "topology/cores.hpp"

namespace tutti::cli {
namespace {

struct Entrant {
  core::Choice choice;
  core::Cost declared;
  std::optional<std::size_t> footprint;  ///< Nothing: too large to simulate.
  double seconds;
};

/// A step costs a latency, and bytes pass at one link's full rate.
double declared_seconds(const Question& question, const core::Cost& cost, bool one_host) {
  const core::Medium& medium = one_host ? question.cluster.within_host : question.cluster.network;
  return cost.steps * (medium.latency + medium.overhead) +
         cost.bytes * cost.links * double(question.bytes) / medium.bandwidth;
}

/// Hands the entrants to threads, largest first, as far as their traffics fit in memory together.
class Heats {
 public:
  explicit Heats(std::vector<Entrant>& entrants) {
    for (Entrant& entrant : entrants) {
      if (entrant.footprint) waiting_.push_back(&entrant);
    }
    std::ranges::sort(waiting_, std::greater(), [](const Entrant* entrant) { return *entrant->footprint; });
  }

  void run(const Question& question) {
    while (Entrant* entrant = take()) {
      // Also after an error, or the other threads would wait for ever.
      const auto give_back = [this](const Entrant* done) {
        const std::scoped_lock lock(mutex_);
        room_ += *done->footprint;
        changed_.notify_all();
      };
      const std::unique_ptr<Entrant, decltype(give_back)> held(entrant, give_back);
      const core::Choice& choice = entrant->choice;
      entrant->seconds =
          core::simulate(question.recipe(choice).traffic(question.cluster.layout()), question.cluster,
                         {question.share_bytes(), double(choice.slice_bytes), choice.slices_in_flight});
    }
  }

 private:
  Entrant* take() {
    std::unique_lock lock(mutex_);
    for (; !waiting_.empty(); changed_.wait(lock)) {
      const auto next =
          std::ranges::find_if(waiting_, [&](const Entrant* one) { return *one->footprint <= room_; });
      if (next == waiting_.end()) continue;
      Entrant* entrant = *next;
      waiting_.erase(next);
      room_ -= *entrant->footprint;
      return entrant;
    }
    return nullptr;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Entrant*> waiting_;
  std::size_t room_ = traffic_budget;
};

void simulate_all(const Question& question, std::vector<Entrant>& entrants) {
  Heats heats(entrants);
  std::vector<std::future<void>> threads(std::min(core::allowed_cpus().size(), entrants.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, [&] { heats.run(question); });
  for (auto& thread : threads) thread.get();
}

std::string network_text(const core::Cluster& cluster) {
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

std::string table_of(std::span<const Entrant> entrants, const Question& question,
                     const core::Choice& chosen) {
  std::string text =
      fmt::format("  {:<32}{:>12}{:>9}{:>8}{:>12}\n", "algorithm", "time", "x best", "steps", "bytes");
  for (const auto& [choice, declared, footprint, seconds] : entrants) {
    const double best = entrants.front().seconds;
    text += fmt::format("  {:<32}{:>12}{:>9.2f}{:>8.0f}{:>12}{}\n", choice.algorithm->name,
                        core::seconds_text(seconds), best > 0 ? seconds / best : 1, declared.steps,
                        core::bytes_text(declared.bytes * double(question.bytes)),
                        choice.algorithm == chosen.algorithm ? "  <- runs" : "");
  }
  return text;
}

}  // namespace

std::string ranking_of(const Question& question, const core::Choice& chosen) {
  const core::Problem problem = question.problem();
  std::vector<Entrant> entrants;
  for (const core::Algorithm& algorithm : core::all_algorithms()) {
    if (algorithm.pattern != chosen.algorithm->pattern) continue;
    const core::Choice choice =
        &algorithm == chosen.algorithm ? chosen : core::tune(algorithm, problem, question.settings);
    if (!core::objection(algorithm, choice.parameters, problem, question.settings).empty()) continue;
    const core::Cost cost = algorithm.cost(problem.where.layout, choice.parameters);
    entrants.push_back({choice, cost, question.footprint(choice),
                        declared_seconds(question, cost, problem.where.layout.hosts() == 1)});
  }
  simulate_all(question, entrants);
  std::ranges::stable_sort(entrants, {},
                           [](const Entrant& one) { return std::pair(!one.footprint, one.seconds); });

  const auto first_declared = std::ranges::find(entrants, std::optional<std::size_t>(), &Entrant::footprint);
  std::string text = fmt::format("\nNetwork: {}\n", network_text(question.cluster));
  if (first_declared != entrants.begin())
    text += "\nSimulated:\n" + table_of({entrants.begin(), first_declared}, question, chosen);
  if (first_declared != entrants.end()) {
    text +=
        "\nToo large to simulate. From the declared costs, which leave out shared links, slices and "
        "forwarding:\n" +
        table_of({first_declared, entrants.end()}, question, chosen);
  }
  return text;
}

}  // namespace tutti::cli

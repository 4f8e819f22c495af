// From a choice to what the engine runs, and a communicator's cache of plans.
#pragma once

#include <memory>
#include <set>

#include "algorithms/flow_spec.hpp"
#include "engine/core/call.hpp"
#include "select/select.hpp"

namespace tutti::core {

/// What all ranks know about their job.
struct JobInfo {
  Layout layout = Layout::even(1, 1);
  bool shared_memory = true;  ///< Within each host.
  int ranks_per_core = 1;     ///< On the most crowded host, rounded up.
  std::size_t buffer_size = 0;
  std::size_t pool_size = 0;
  bool watched = false;  ///< Some rank wants a report or a timeline, so all time every call.
  bool has_tuning_file = false;
  bool frozen = false;
  std::vector<std::uint64_t> hosts;   ///< Hashes of their names.
  std::string fabric = "tcp";         ///< What carries all that shared memory does not.
  Workers workers{};                  ///< This rank's own.
  std::vector<std::uint64_t> ages{};  ///< By rank, as on the cards.

  [[nodiscard]] std::uint64_t age_of(Rank rank) const { return ages.empty() ? 0 : ages[rank]; }
  [[nodiscard]] Locality locality_of(const Layout& ranks) const {
    return {ranks, shared_memory && ranks.hosts() == 1, ranks_per_core, buffer_size, pool_size};
  }
};

/// One for each communicator. The engine's lock guards it.
class Planner {
 public:
  Planner(Layout layout, Rank rank, const JobInfo& info)
      : layout_(std::move(layout)), rank_(rank), info_(info) {}

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Rank rank() const { return rank_; }

  [[nodiscard]] Problem problem_of(const Shape& shape, const Settings& settings) const;
  /// A choice with no algorithm gets no plan.
  Binding bind(const Shape& shape, const Problem& problem, const Choice& choice,
               std::shared_ptr<const RankMap> rank_map, const Settings& settings);

 private:
  struct Entry {
    FlowSpec spec;
    std::shared_ptr<const Plan> plan;
    std::uint64_t last_use;
  };

  [[nodiscard]] Grouping grouping_of(const Shape& shape) const;
  std::shared_ptr<const Plan> plan_for(const FlowSpec& spec);
  void write_graph(const FlowSpec& spec, const std::string& folder);
  void bind_flat(const Shape& shape, const Choice& choice, Binding& binding) const;
  void bind_data(const Shape& shape, const Problem& problem, const Choice& choice, const Settings& settings,
                 Binding& binding) const;

  Layout layout_;
  Rank rank_;
  const JobInfo& info_;
  std::vector<Entry> plans_;
  std::uint64_t uses_ = 0;
  std::set<std::string> graphs_;  ///< The files written.
};

}  // namespace tutti::core

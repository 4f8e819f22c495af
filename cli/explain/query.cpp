#include "explain/query.hpp"

#include "schedule/graph.hpp"
#include "select/sums.hpp"

namespace tutti::cli {

core::Problem Query::problem() const {
  const core::Layout layout = cluster.layout().of(grouping.members(0));
  return {.operation = operation,
          .type = type,
          .bytes = core::has_private_counts(operation) ? 0 : bytes,
          .where = {.layout = layout, .shared_memory = layout.hosts() == 1 && settings.shared_memory},
          .strided = grouping.stride > 1,
          .grouped = grouping.size < cluster.ranks(),
          .racks = grouping.size == cluster.ranks() && bytes > core::largest_small_sum &&
                           settings.tuner != core::TunerChoice::off
                       ? std::span<const int>(racks)
                       : std::span<const int>()};
}

core::FlowSpec Query::spec(const core::Choice& choice) const {
  return {choice.algorithm, choice.parameters,          grouping, root, choice.reach, false,
          nullptr,          core::nesting_of(problem())};
}

double Query::share_bytes() const {
  return double(bytes) / (core::has_blocks(core::pattern_of(operation)) ? grouping.size : 1);
}

std::string Query::text() const {
  const int ranks = cluster.ranks();
  std::string words(core::name_of(operation));
  if (operation != core::Operation::barrier) words += " of " + core::bytes_text(double(bytes));
  words += fmt::format(" on {} rank{}", ranks, ranks == 1 ? "" : "s");
  if (cluster.hosts > 1) words += fmt::format(" ({} hosts x {})", cluster.hosts, cluster.ranks_per_host);
  if (grouping.size != ranks)
    words += fmt::format(", in groups of {} with stride {}", grouping.size, grouping.stride);
  if (core::has_root(operation)) words += fmt::format(", root {}", root);
  return words;
}

std::optional<std::size_t> Query::footprint(const core::Choice& choice) const {
  constexpr int most_ranks = 64 * 12;
  // To find what it must pass on, each rank writes the schedules of all whose messages could pass it.
  constexpr int most_forwarded_schedules = 128 * 128;
  const int ranks = cluster.ranks();
  if (ranks > most_ranks ||
      (choice.reach > 0 && ranks * grouping.size * grouping.stride > most_forwarded_schedules))
    return std::nullopt;
  // Not the first rank: roots and leaders do more than most.
  const core::Flow flow = spec(choice).flow(cluster.layout(), (ranks / 2 + 1) % ranks);
  // A step also has its partner, successors and counts; an edge is kept twice.
  const std::size_t size = ranks * (flow.steps.size() * (sizeof(core::Flow::Step) + 28) +
                                    flow.values.size() * sizeof(core::Flow::Value) +
                                    flow.operands.size() * 4 + flow.edges.size() * 12);
  return size <= traffic_budget ? std::optional(size) : std::nullopt;
}

}  // namespace tutti::cli

#include "select/dialects.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tutti::core {
namespace {

std::uint64_t compared_bytes(Dialect dialect, const Problem& problem) {
  const std::uint64_t ranks = problem.where.layout.ranks();
  if (dialect == Dialect::oneccl && has_blocks(pattern_of(problem.operation))) return problem.bytes / ranks;
  if (dialect != Dialect::openmpi) return problem.bytes;
  if (is_scan(problem.operation)) return ranks * size_of(problem.type);
  return problem.operation == Operation::allgatherv ? problem.bytes / ranks : problem.bytes;
}

bool fits_spread(const Rule& rule, const Layout& layout) {
  return rule.spread == Spread::any ||
         layout.hosts() == (rule.spread == Spread::one_host ? 1 : layout.ranks());
}

std::optional<Fallback> if_fewer_elements(const Problem& problem, unsigned least,
                                          std::string_view algorithm) {
  if (problem.bytes / std::max<std::size_t>(size_of(problem.type), 1) >= least) return std::nullopt;
  return Fallback{algorithm, fmt::format("it needs at least {} elements there", least)};
}

std::optional<Fallback> openmpi_fallback(std::string_view name, const Problem& problem) {
  const Pattern pattern = pattern_of(problem.operation);
  const auto ranks = static_cast<unsigned>(problem.where.layout.ranks());
  if (pattern == Pattern::allgather && name == "recursive_doubling" && !std::has_single_bit(ranks))
    return Fallback{"bruck", fmt::format("{} ranks are not a power of two", ranks)};
  if (pattern == Pattern::allgather && name == "neighbor" && ranks % 2 != 0)
    return Fallback{"ring", fmt::format("{} ranks are an odd number", ranks)};
  if (pattern == Pattern::allreduce && is_one_of(name, "ring", "segmented_ring"))
    return if_fewer_elements(problem, ranks, "recursive_doubling");
  if (pattern == Pattern::allreduce && name == "rabenseifner")
    return if_fewer_elements(problem, std::bit_floor(ranks), "linear");
  return std::nullopt;
}

}  // namespace

const Rule* rule_for(std::span<const Rule> rules, const Problem& problem) {
  if (rules.empty()) return nullptr;
  // One setting's rules are all of one dialect.
  const std::uint64_t bytes = compared_bytes(rules.front().dialect, problem);
  const int ranks = problem.where.layout.ranks();
  const auto covers = [&](const auto& range) {
    return range.smallest <= bytes && bytes <= range.largest && range.least_ranks <= ranks &&
           ranks <= range.most_ranks;
  };
  for (std::size_t n = rules.size(); n > 0; n -= covers(rules[n - 1].bounds) ? 1 : lowest_bit(n)) {
    if (covers(rules[n - 1]) && fits_spread(rules[n - 1], problem.where.layout)) return &rules[n - 1];
  }
  return nullptr;
}

std::string_view oneccl_last_resort(const Problem& problem) {
  switch (pattern_of(problem.operation)) {
    case Pattern::allreduce:
      return problem.bytes <= 8 * KiB ? "recursive_doubling" : "ring";
    case Pattern::reduce:
      return "tree";
    case Pattern::barrier:
      return "ring";
    default:
      return "naive";
  }
}

std::optional<Fallback> fallback_for(const Rule& rule, const Problem& problem) {
  const auto ranks = static_cast<unsigned>(problem.where.layout.ranks());
  if (rule.dialect == Dialect::openmpi) return openmpi_fallback(rule.algorithm, problem);
  if (rule.dialect == Dialect::gcl && rule.algorithm == "meet_in_middle_ring" && ranks <= 2)
    return Fallback{"ring", "it needs over two ranks there"};
  if (rule.dialect != Dialect::oneccl) return std::nullopt;
  if (is_one_of(rule.algorithm, "rabenseifner", "nreduce"))
    return if_fewer_elements(problem, rule.algorithm == "nreduce" ? ranks : std::bit_floor(ranks),
                             oneccl_last_resort(problem));
  if (rule.algorithm == "topo" && has_private_counts(problem.operation))
    return Fallback{oneccl_last_resort(problem), "it needs every rank to know all counts"};
  return std::nullopt;
}

}  // namespace tutti::core

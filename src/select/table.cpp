// Thresholds within a host were measured with `tutti bench --algorithm` on a 2-core AMD EPYC (Zen 3). Those
// between hosts follow from the algorithms' costs.
#include "select/table.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

struct Entry {
  std::string_view name;
  std::string_view reason;
};

/// All are flat, so that sums on one host are the same bits whichever runs.
Entry reduction_on_one_host(Pattern pattern, const Problem& problem) {
  const auto others = static_cast<std::uint64_t>(problem.where.ranks - 1);
  if (pattern == Pattern::reduce_scatter)
    return {"one_shot", "on one host, each block goes straight to its owner"};
  if (pattern == Pattern::reduce) {
    if (others <= 1 || problem.where.crowded || problem.bytes <= 32 * KiB)
      return {"linear", "the root can sum this much alone"};
    return {"two_shot", "large: every rank sums a part"};
  }
  if (others > 2 && (problem.where.crowded || !problem.where.shared_memory) && problem.bytes <= 64 * KiB) {
    return {"linear", "small, and each message costs: it sends the fewest"};
  }
  if (problem.bytes * others * others <= (problem.where.shared_memory ? 16 * KiB : 128 * KiB)) {
    return {"one_shot", "small: one wait is worth more than fewer bytes"};
  }
  return {"two_shot", "large: every rank sums a part"};
}

Entry reduction_across_hosts(Pattern pattern, const Problem& problem) {
  const bool small = problem.bytes <= 32 * KiB;
  // A ring would have to round at each hop, or send twice the bytes.
  const bool needs_flat = !problem.commutative || is_float16(problem.type);
  if (pattern == Pattern::reduce_scatter) {
    if (small || needs_flat) return {"one_shot", "each block goes straight to its owner, in rank order"};
    return {"ring", "large, across hosts: each link carries one stream"};
  }
  if (pattern == Pattern::reduce) {
    if (small && problem.commutative) return {"binomial", "small, across hosts: the fewest steps"};
    return {"two_shot", "every rank sums a part, in rank order"};
  }
  if (small) return {"recursive_doubling", "small, across hosts: the fewest steps"};
  if (needs_flat) return {"two_shot", "large, and to be summed in rank order and rounded once"};
  return {"ring", "large, across hosts: the fewest bytes, one stream a link"};
}

Entry entry_for(Pattern pattern, const Problem& problem) {
  const Surroundings& where = problem.where;
  const bool small = problem.bytes <= 32 * KiB;
  switch (pattern) {
    case Pattern::allreduce:
    case Pattern::reduce:
    case Pattern::reduce_scatter:
      return where.hosts == 1 ? reduction_on_one_host(pattern, problem)
                              : reduction_across_hosts(pattern, problem);
    case Pattern::broadcast:
      if (where.shared_memory) return {"linear", "in shared memory the root writes once for all"};
      return {"binomial", "over a network: the fewest steps"};
    case Pattern::allgather:
      if (where.shared_memory || small) return {"one_shot", "each rank gives its block straight to all"};
      return {"ring", "large, over a network: each link carries one stream"};
    case Pattern::alltoall:
      if (where.hosts == 1 || small) return {"linear", "all messages at once"};
      return {"pairwise", "large, across hosts: each link carries one stream"};
    case Pattern::scan:
    case Pattern::exscan:
      if (small && !where.crowded) return {"recursive_doubling", "small: the fewest steps"};
      return {"linear", "the fewest bytes, and slices overlap along the ranks"};
    case Pattern::barrier:
      if (where.crowded && where.ranks > 3) return {"linear", "more ranks than cores: the fewest messages"};
      return {"dissemination", "the fewest steps"};
    default:
      return {"linear", "each block goes straight to where it is needed"};
  }
}

}  // namespace

Choice look_up(const Problem& problem) {
  const Pattern pattern = pattern_of(problem.operation);
  const Entry entry = entry_for(pattern, problem);
  return {.algorithm = find_algorithm(pattern, entry.name), .reason = entry.reason};
}

void choose_slices(const Problem& problem, Choice& choice) {
  const Surroundings& where = problem.where;
  const auto ranks = static_cast<std::uint64_t>(where.ranks);
  const Pattern pattern = pattern_of(problem.operation);
  // What one rank may have to hold of a slice, whatever the number of ranks.
  constexpr std::uint64_t budget = 4 * MiB;
  const std::uint64_t message = where.shared_memory ? where.cell_size : 512 * KiB;
  const std::uint64_t block = std::min(message, std::max(budget / ranks, 4 * KiB));
  const bool cuts = !has_blocks(pattern) && is_one_of(choice.algorithm->name, "two_shot", "ring");
  choice.slice_bytes = cuts ? block * ranks : block;
  choice.slices_in_flight = where.shared_memory && !where.crowded && ranks == 2 ? 1 : 2;
}

}  // namespace tutti::core

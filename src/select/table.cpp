// Thresholds within a host were measured with `tutti bench --algorithm` on a 2-core AMD EPYC (Zen 3). Those
// between hosts follow from the algorithms' costs.
#include "select/table.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/message_sizes.hpp"
#include "select/sums.hpp"

namespace tutti::core {
namespace {

struct Entry {
  std::string_view name;
  std::string_view reason;
};

/// Up to here, waiting for messages takes longer than moving their bytes.
constexpr std::uint64_t small_call = 32 * KiB;
constexpr std::string_view fewest_steps = "small, over a network: the fewest steps";

Entry large_across_hosts(const Problem& problem, std::string_view otherwise) {
  const Layout& layout = problem.where.layout;
  if (layout.hosts() == 1 || layout.hosts() == layout.ranks())
    return {otherwise, "large, over a network: the fewest bytes, one stream a link"};
  return {"topo", "large, with several ranks a host: data crosses the network once for each host"};
}

/// Messages that are summed stay in their senders' pools until all have come. Two slices must fit there.
std::uint64_t summed_in_pool(const Locality& where) { return where.pool_size * 3 / 8; }

/// All are flat, so that sums on one host are the same bits whichever runs.
Entry reduction_on_one_host(Pattern pattern, const Problem& problem) {
  const auto others = static_cast<std::uint64_t>(problem.where.layout.ranks() - 1);
  if (pattern == Pattern::reduce_scatter)
    return {"one_shot", "on one host, each block goes straight to its owner"};
  if (pattern == Pattern::reduce) {
    if (others <= 1 || problem.where.is_crowded() || problem.bytes <= small_call)
      return {"linear", "the root can sum this much alone"};
    return {"two_shot", "large: every rank sums a part"};
  }
  const Entry one_shot{"one_shot", "small: one wait is worth more than fewer bytes"};
  // On a shared core, each wait is a round of all the ranks.
  if (problem.where.shared_memory && problem.where.is_crowded() && others < 16 && problem.bytes <= 8 * KiB)
    return one_shot;
  if (others > 2 && (problem.where.is_crowded() || !problem.where.shared_memory) &&
      problem.bytes <= 64 * KiB) {
    return {"linear", "small, and each message costs: it sends the fewest"};
  }
  const std::uint64_t part = std::min(problem.bytes, summed_in_pool(problem.where)) / (others + 1);
  if (problem.where.shared_memory && problem.where.ranks_per_core >= 4 && others >= 8 && part <= 8 * KiB)
    return {"multi_leader", "many ranks share a core: a few sum for all, in fewer messages"};
  if (problem.bytes * others <= (problem.where.shared_memory ? 16 * KiB : 128 * KiB)) return one_shot;
  return {"two_shot", "large: every rank sums a part"};
}

Entry reduction_across_hosts(Pattern pattern, const Problem& problem) {
  const bool small = problem.bytes <= small_call;
  // Any other would have to round at each hop, or send twice the bytes.
  const bool needs_flat = !problem.commutative || is_float16(problem.type);
  if (pattern == Pattern::reduce_scatter && (small || needs_flat))
    return {"one_shot", "each block goes straight to its owner, in rank order"};
  if (pattern == Pattern::reduce && small)
    return {problem.commutative ? "binomial" : "in_order_binary", fewest_steps};
  if (small) return {"recursive_doubling", fewest_steps};
  if (needs_flat) return {"two_shot", "large, and to be summed in rank order and rounded once"};
  return large_across_hosts(problem, "ring");
}

/// These thresholds follow from the algorithms' costs, and have not been measured on such a host.
Entry reduction_on_divided_host(Pattern pattern, const Problem& problem) {
  const auto ranks = static_cast<std::uint64_t>(problem.where.layout.ranks());
  if (problem.bytes > 8 * KiB)
    return {"nested_topo", "large: each byte crosses between caches and sockets once each way"};
  if (pattern == Pattern::reduce_scatter)
    return {ranks <= 16 ? "nested_one_shot" : "nested_topo", "small: the fewest messages that cross caches"};
  if (pattern == Pattern::allreduce && ranks <= 16 && problem.bytes * ranks <= 16 * KiB)
    return {"nested_one_shot", "small: one wait is worth more than fewer bytes"};
  return {"nested_tree", "small: sums fan in through caches and sockets"};
}

Entry nested_reduction(Pattern pattern, const Problem& problem) {
  if (problem.where.layout.hosts() == 1) return reduction_on_divided_host(pattern, problem);
  if (problem.bytes > small_call)
    return {"nested_topo", "large: each sum crosses a link once, in the order that sums keep"};
  return {pattern == Pattern::allreduce ? "nested_doubling"
          : pattern == Pattern::reduce  ? "nested_tree"
                                        : "nested_one_shot",
          "small, over a network: the fewest steps, in the order that sums keep"};
}

Entry entry_for(Pattern pattern, const Problem& problem) {
  const Locality& where = problem.where;
  const int ranks = where.layout.ranks();
  const bool one_host = where.layout.hosts() == 1;
  const bool small = problem.bytes <= small_call;
  if (where.is_divided_host() && ranks > 16 && where.shared_memory && !where.is_crowded() &&
      is_one_of(pattern, Pattern::broadcast, Pattern::allgather, Pattern::barrier))
    return {"topo", "many ranks on a host: data enters each socket and cache once"};
  switch (pattern) {
    case Pattern::allreduce:
    case Pattern::reduce:
    case Pattern::reduce_scatter:
      return one_host ? reduction_on_one_host(pattern, problem) : reduction_across_hosts(pattern, problem);
    case Pattern::broadcast:
      if (where.shared_memory) return {"linear", "in shared memory the root writes once for all"};
      if (small || one_host || ranks == 2) return {"binomial", "over a network: the fewest steps"};
      return large_across_hosts(problem, "scatter_allgather_ring");
    case Pattern::allgather:
      if (where.shared_memory || (small && ranks <= 4))
        return {"one_shot", "each rank gives its block straight to all"};
      return small ? Entry{"bruck", fewest_steps} : large_across_hosts(problem, "ring");
    case Pattern::alltoall:
      if (!where.shared_memory && problem.operation == Operation::alltoall && ranks >= 8 &&
          problem.bytes / ranks <= 256) {
        return {"bruck", fewest_steps};
      }
      if (one_host || small) return {"linear", "all messages at once"};
      return {"pairwise", "large, across hosts: each link carries one stream"};
    case Pattern::scan:
    case Pattern::exscan:
      if (small) return {"recursive_doubling", "small: the fewest steps"};
      return {"linear", "the fewest bytes, and slices overlap along the ranks"};
    case Pattern::barrier:
      if (where.is_crowded() && where.layout.ranks() > 3)
        return {"linear", "more ranks than cores: the fewest messages"};
      return {"dissemination", "the fewest steps"};
    default:
      return {"linear", "each block goes straight to where it is needed"};
  }
}

}  // namespace

bool is_deterministic(const Algorithm& algorithm) {
  return is_scan(plain_operation(algorithm.pattern)) ? algorithm.name == "linear" : algorithm.is(flat);
}

Order order_for(const Problem& problem, const Settings& settings) {
  return settings.deterministic            ? Order::deterministic
         : needs_nested(problem, settings) ? Order::nested
                                           : Order::any;
}

bool must_be_linear(const Problem& problem) {
  const auto ranks = static_cast<std::uint64_t>(problem.where.layout.ranks());
  return problem.adds_no_waits && has_root(problem.operation) &&
         problem.bytes <=
             eager_limit * (has_blocks(pattern_of(problem.operation)) ? std::bit_ceil(ranks) : 1);
}

Choice look_up(const Problem& problem, Order order) {
  const Pattern pattern = pattern_of(problem.operation);
  Entry entry = order == Order::nested ? nested_reduction(pattern, problem) : entry_for(pattern, problem);
  if (must_be_linear(problem) && entry.name != "linear") {
    entry = {order == Order::nested ? "nested_linear" : "linear",
             "small: a rank waits only for those whose data it needs"};
  }
  if (order == Order::deterministic && reduces(problem.operation) &&
      !is_deterministic(*find_algorithm(pattern, entry.name))) {
    entry = {is_scan(problem.operation) ? "linear" : reduction_on_one_host(pattern, problem).name,
             "deterministic=true needs one fixed order"};
  }
  return {.algorithm = find_algorithm(pattern, entry.name), .reason = entry.reason};
}

bool uses_board(const Choice& choice, const Problem& problem) {
  if (choice.board != Switch::automatic) return choice.board == Switch::on;
  // The board's lines must be taken back from their readers. Ranks that exchange have warm buffers instead.
  const Layout& layout = problem.where.layout;
  return has_root(problem.operation) || layout.ranks() > 4 * layout.hosts();
}

bool prefers_single_copy(const Problem& problem) {
  const Locality& where = problem.where;
  const auto ranks = static_cast<std::uint64_t>(where.layout.ranks());
  // A reader's turn comes so late that a copy would have left the caches, and cost main memory twice more.
  return problem.operation == Operation::alltoall && where.shared_memory && where.is_crowded() && ranks > 8 &&
         problem.bytes / ranks > short_limit && problem.bytes * ranks >= 32 * MiB;
}

void choose_slices(const Problem& problem, Choice& choice) {
  const Locality& where = problem.where;
  const auto ranks = static_cast<std::uint64_t>(where.layout.ranks());
  const Pattern pattern = pattern_of(problem.operation);
  // About what one rank holds of a slice. In a large job, any less would make messages too small.
  std::uint64_t budget = std::max(4 * MiB, 32 * KiB * ranks);
  if (where.shared_memory && ranks > 8 && reduces(problem.operation))
    budget = std::max(summed_in_pool(where), 2 * KiB * ranks);
  const std::uint64_t message = where.shared_memory ? where.buffer_size : 512 * KiB;
  choice.slice_bytes = std::min(message, budget / ranks);
  if (where.shared_memory && pattern == Pattern::broadcast && choice.algorithm->is(root_only) &&
      uses_board(choice, problem)) {
    choice.slice_bytes = posting_limit;
  } else if (prefers_single_copy(problem) && choice.algorithm->name == "linear") {
    choice.slice_bytes = 256 * KiB;
  } else if (!has_blocks(pattern) && problem.bytes > choice.slice_bytes) {
    // An algorithm that cuts the vector up gets a slice whose average message has that size.
    const Cost cost = choice.algorithm->cost(where.layout, choice.parameters);
    const auto parts = static_cast<std::uint64_t>(std::lround(cost.steps / std::max(cost.bytes, 1e-3)));
    // Parts stay in their senders' pools, however many of them one rank sums.
    const bool holds_no_copies = where.shared_memory && choice.algorithm->is(shares_parts);
    const auto copies = static_cast<std::uint64_t>(holds_no_copies ? 1 : std::max(cost.bytes / 2, 1.0));
    choice.slice_bytes = std::max(choice.slice_bytes, std::min(message * parts, budget / copies));
  }
  choice.slices_in_flight = where.shared_memory && !where.is_crowded() && ranks == 2 ? 1 : 2;
}

}  // namespace tutti::core

// The one list of algorithms. Selection, the command, the manual and the tests all read it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "schedule/schedule.hpp"

namespace tutti::core {

using Body = std::variant<void (*)(Schedule&, const Group&),                      // barrier
                          void (*)(Schedule&, const Group&, const Block&),        // allreduce, scans
                          void (*)(Schedule&, const Group&, const Block&, Rank),  // reduce, broadcast
                          void (*)(Schedule&, const Group&, const Blocks&),       // allgather, reduce_scatter
                          void (*)(Schedule&, const Group&, const Blocks&, Rank),  // gather, scatter
                          void (*)(Schedule&, const Group&, const Blocks&, const Blocks&)>;  // alltoall

/// What an algorithm promises, which the tests have the verifier check, and what selection must know of it.
enum Trait : unsigned {
  plain = 0,
  ordered = 1,         ///< Combines in rank order, so the operator need not commute.
  flat = 2 | ordered,  ///< In one reduction of all inputs: rounded once, the same bits as any other flat one.
  private_counts = 4,  ///< Serves alltoallv, gatherv or scatterv.
  even_counts = 8,     ///< Moves data between shares, so it serves only calls whose blocks are all equal.
  takes_radix = 16,
  takes_max_transfers = 32,
  takes_scale_out = 64,
  hierarchical = 128,           ///< Follows the layout, so it cannot be another's scale-out algorithm.
  nested = 256 | hierarchical,  ///< Adds in the schedule's SumOrder: the same bits as any other nested one.
  redundant = 512,  ///< Where ranks have their own cores and links, it gains nothing. So it is not tried.
  takes_rank_map = 1024,       ///< Though nested, it has a phase that gains from another arrangement.
  radix_counts_chains = 2048,  ///< Its radix is a number of chains, not the size of a team.
  sends_whole_vectors = 4096,  ///< To all ranks, so one_shot_limit applies.
  shares_parts = 8192,  ///< Each rank sends one part of the vector to all others, as an allgather does.
  root_only = 16384,    ///< Every message is to or from the root, and none waits for another.
};

/// The longest chain of messages, where a rank sends one and receives one at a time on each of its `links`.
struct Cost {
  double steps = 0;
  /// In whole vectors: an allgather's output, a reduce_scatter's input, all that an alltoall sends.
  double bytes = 0;
  int links = 1;
  bool exact = true;  ///< Otherwise a bound from above.
};

struct Algorithm {
  Pattern pattern;
  std::string_view name;
  std::string_view aliases;  ///< Other names of the same schedule, with spaces between.
  Body body;
  unsigned traits;
  Cost (*cost)(const Layout& layout, const Parameters& parameters);
  std::string_view summary;  ///< One sentence, for the manual.
  /// What it needs of the ranks and does not get, such as "an even number of ranks"; empty if it can serve
  /// them.
  std::string_view (*needs)(int ranks) = nullptr;

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) == trait; }
};

std::span<const Algorithm> all_algorithms();

/// By name or alias; null if there is none.
const Algorithm* find_algorithm(Pattern pattern, std::string_view name);

/// What `topo` runs between hosts: the one that `parameters` name, else the pattern's default. Null if there
/// is none of that name.
const Algorithm* scale_out_of(Pattern pattern, const Parameters& parameters);

/// What `algorithm` needs of its scale-out algorithm and does not get; empty if it can serve, or takes none.
/// It completes "... needs ", and must be empty before a schedule or a cost is asked for.
std::string scale_out_needs(const Algorithm& algorithm, const Layout& layout, const Parameters& parameters);

/// One rank's steps. The algorithm sees the ranks in `order`, if there is one. A nested one needs
/// `sum_order`.
Schedule write_schedule(const Algorithm& algorithm, const Role& role, const Layout& layout,
                        const Parameters& parameters, std::span<const Rank> order = {},
                        std::shared_ptr<const SumOrder> sum_order = nullptr);

}  // namespace tutti::core

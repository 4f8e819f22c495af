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

/// What an algorithm promises. The tests have the verifier check each.
enum Trait : unsigned {
  plain = 0,
  ordered = 1,         ///< Combines in rank order, so the operator need not commute.
  flat = 2 | ordered,  ///< In one reduction of all inputs: rounded once, the same bits as any other flat one.
  private_counts = 4,  ///< Serves alltoallv, gatherv or scatterv.
};

struct Algorithm {
  Pattern pattern;
  std::string_view name;
  Body body;
  unsigned traits;

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) == trait; }
};

std::span<const Algorithm> all_algorithms();

/// Null if there is none.
const Algorithm* find_algorithm(Pattern pattern, std::string_view name);

/// One rank's steps.
Schedule write_schedule(const Algorithm& algorithm, const Role& role, const Layout& layout,
                        const Parameters& parameters);

}  // namespace tutti::core

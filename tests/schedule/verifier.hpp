// Runs all ranks' flows on symbols.
#pragma once

#include <optional>

#include "schedule/grouping.hpp"
#include "schedule/traffic.hpp"

namespace tutti::core {

/// What held of every result, beyond being right.
struct Findings {
  bool ordered = true;  ///< Inputs are combined in rank order, so the operator need not commute.
  bool flat = true;     ///< In one reduction of all inputs, so nothing is rounded on the way.
  /// A hash of the tree of additions, if all results have one and the same. Equal orders give equal bits.
  std::optional<std::uint64_t> order;
};

/// Throws, naming the fault, unless: every input reaches every output that needs it exactly once; ranks that
/// get the same result compute it in the same order; both ends of a message agree on its length, for any
/// counts that `operation` allows; and nothing deadlocks. A rank needs room for one slice's messages only,
/// since the engine takes a slice's messages in any order and lets no sender run far ahead.
Findings verify(const Traffic& traffic, Operation operation);
/// The same for groups that run at once.
Findings verify(const Traffic& traffic, Operation operation, Grouping grouping);

}  // namespace tutti::core

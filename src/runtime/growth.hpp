// A communicator admits newcomers. Members and newcomers start a new job within the old one, so the members
// keep their links to each other.
//
// The members relay that start-up over a copy of the communicator. It may end well for some and badly for
// others, so those for whom it has ended well then agree on who they are, as in a shrink. The job has grown
// only if that is all of them. tests/model/growing.pml is a model of this.
#pragma once

#include "runtime/communicator.hpp"

namespace tutti::core {

struct GrowthTerms {
  std::string_view addresses;
  int count;      ///< The most newcomers to admit.
  Duration time;  ///< How long to wait for that many.
};

/// Null if nobody has been admitted.
std::shared_ptr<Communicator> grow(const std::shared_ptr<Communicator>& comm, const GrowthTerms& terms,
                                   Config config);

/// A newcomer's side.
std::shared_ptr<Communicator> join_running(std::string_view addresses, std::optional<Rank> wish,
                                           Config config);

/// The ranks of the members, and then of the newcomers. A newcomer gets its wish if that is a rank of the new
/// job, and no earlier one has it. All others fill the gaps in their order.
std::vector<Rank> ranks_after_growth(int members, std::span<const std::optional<Rank>> wishes);

}  // namespace tutti::core

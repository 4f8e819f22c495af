// What a call on one host takes from the things that its ranks share: cores, memory, and the links between
// sockets or caches. The rest of the model gives each rank its own.
#pragma once

#include "schedule/flow.hpp"
#include "select/problem.hpp"
#include "topology/network_topology.hpp"

namespace tutti::core {

class HostLoad {
 public:
  explicit HostLoad(const Problem& problem) : where_(problem.where), bytes_(problem.bytes) {}

  /// A flow that stands for so many ranks.
  void add(const Flow& flow, Rank rank, double ranks);

  /// The call cannot take less.
  [[nodiscard]] double seconds(const LinkCost& link, double share_bytes, const Choice& sliced) const;
  /// What a first call takes more, for its plans and links.
  [[nodiscard]] double setup_seconds() const;

 private:
  Locality where_;
  std::uint64_t bytes_;
  // Of all ranks together, for one slice. Lengths are in shares.
  double steps_ = 0;
  double peers_ = 0;
  double messages_ = 0;
  double length_ = 0;
  double crossing_ = 0;  ///< Between the outermost domains.
  int waits_ = 0;        ///< The most receives of one rank that each need the one before.
};

}  // namespace tutti::core

// All ranks' flows, with each send paired to its receive.
#pragma once

#include <vector>

#include "schedule/flow.hpp"

namespace tutti::core {

class Traffic {
 public:
  /// Throws if a message has no partner.
  explicit Traffic(std::vector<Flow> flows);

  [[nodiscard]] int ranks() const { return static_cast<int>(flows_.size()); }
  [[nodiscard]] const Flow& flow(Rank rank) const { return flows_[rank]; }
  [[nodiscard]] const Successors& successors(Rank rank) const { return successors_[rank]; }
  /// For a send or a receive, the peer's step at the other end.
  [[nodiscard]] int partner(Rank rank, int step) const { return partners_[rank][step]; }

  /// A message's length, in shares.
  [[nodiscard]] double length(Rank rank, int step) const {
    return flow(rank).length_of(flow(rank).steps[step]);
  }

  struct Place {
    Rank rank;
    int step;
  };
  /// Every step, each after all that it waits for. Throws if they wait for each other.
  [[nodiscard]] std::vector<Place> in_order() const;

 private:
  std::vector<Flow> flows_;
  std::vector<Successors> successors_;
  std::vector<std::vector<int>> partners_;
};

}  // namespace tutti::core

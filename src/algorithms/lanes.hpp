// A group as a grid: the domains of one level, and lanes that cross them.
#pragma once

#include <vector>

#include "schedule/block.hpp"
#include "topology/layout.hpp"

namespace tutti::core {

/// Each lane has one rank, its carrier, in each domain. There are as many lanes as the largest domain has
/// ranks, so every rank carries at least one, and those of smaller domains may carry several.
class Lanes {
 public:
  Lanes(const Group& g, const Layout& layout, Level level);
  /// Any division of some of a call's `ranks`.
  Lanes(std::vector<Group> domains, int ranks);
  /// On the outermost level within a host that divides `g`; else on the innermost.
  static Lanes within_host(const Group& g, const Layout& layout);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] const std::vector<Group>& domains() const { return domains_; }
  [[nodiscard]] const Group& domain_of(Rank rank) const { return domains_[places_[rank].domain]; }
  /// This rank's domain.
  [[nodiscard]] const Group& own_domain() const { return domain_of(self_); }
  [[nodiscard]] bool even() const;
  /// Whether there are several domains, and several ranks in one.
  [[nodiscard]] bool divides() const { return domains_.size() > 1 && count_ > 1; }

  [[nodiscard]] Rank carrier(const Group& domain, int lane) const {
    return domain.at(lane * domain.size() / count_);
  }
  [[nodiscard]] Group lane(int lane) const;
  [[nodiscard]] std::vector<int> carried_by(Rank rank) const;
  /// The lane on which a rank's own block travels: the first that it carries.
  [[nodiscard]] int lane_of(Rank rank) const;
  /// The ranks whose blocks travel on the lanes that `rank` carries.
  [[nodiscard]] Group served_by(Rank rank) const;

  // These views refer to this object.

  /// With a vector cut into a part for each lane: each rank's parts.
  [[nodiscard]] Blocks parts(const Block& data) const;
  /// For each rank, the blocks of those that it serves.
  [[nodiscard]] Blocks served(const Blocks& data) const;
  /// For each carrier, its block if that travels on `lane`, and else nothing.
  [[nodiscard]] Blocks on(int lane, const Blocks& data) const;

 private:
  struct Place {
    int domain = 0;
    int index = 0;
  };

  Rank self_;
  int count_ = 0;
  std::vector<Group> domains_;
  std::vector<Place> places_;  ///< By rank.
};

}  // namespace tutti::core

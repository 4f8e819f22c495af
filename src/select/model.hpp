// The cost model: how long a choice takes on a communicator's wiring.
#pragma once

#include <memory>

#include "algorithms/recipe.hpp"
#include "select/select.hpp"

namespace tutti::core {

class Model {
 public:
  Model(Layout layout, Wiring wiring);

  [[nodiscard]] const Wiring& wiring() const { return wiring_; }
  /// Null where it would be the same as the given one.
  [[nodiscard]] const std::shared_ptr<const Seating>& seating(Arrangement arrangement) const {
    return seatings_.at(index_of(arrangement));
  }
  /// The layout that a hierarchy sees.
  [[nodiscard]] const Layout& layout(Arrangement arrangement) const {
    return seating(arrangement) ? seating(arrangement)->layout : layout_;
  }

  /// Times one algorithm, with its parameters and arrangement, for any slices.
  class Estimator {
   public:
    Estimator(const Model& model, const Problem& problem, const Choice& choice);

    [[nodiscard]] double seconds(const Choice& sliced) const { return on(model_.wiring_, sliced); }
    /// If no hosts shared a bottleneck.
    [[nodiscard]] double seconds_unhindered(const Choice& sliced) const;

   private:
    /// In shares: the most that a rank moves, and what an ordinary one moves off its host and its rack.
    struct Census {
      double busiest = 0;
      double off_host = 0;
      double off_rack = 0;
    };

    void take_census(const Recipe& recipe);
    [[nodiscard]] double on(const Wiring& wiring, const Choice& sliced) const;
    [[nodiscard]] double from_census(const Wiring& wiring, const Choice& sliced) const;

    const Model& model_;
    double shares_;
    double share_bytes_;
    /// For a few roots, with their weights. Only of a small job, since each grows with the square of the
    /// ranks.
    std::vector<std::pair<Traffic, double>> traffics_;
    Cost declared_;
    Census census_;
    double streams_ = 1;
  };

 private:
  Layout layout_;
  Wiring wiring_;
  std::array<std::shared_ptr<const Seating>, arrangement_names.size()> seatings_;
};

}  // namespace tutti::core

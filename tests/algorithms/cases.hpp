// What the tests of the algorithms iterate over.
#pragma once

#include <string>
#include <vector>

#include "algorithms/flow_spec.hpp"

namespace tutti::testing {

struct Case {
  core::FlowSpec spec;
  core::Layout layout;

  [[nodiscard]] core::Traffic traffic() const { return spec.traffic(layout); }
  [[nodiscard]] std::string text() const;
};

/// Such as "allreduce_ring".
std::string title_of(const core::Algorithm& algorithm);

bool serves(const core::Algorithm& algorithm, int ranks);

/// The operations that the algorithm's traits claim. The last asks the most of it.
std::vector<core::Operation> operations_of(const core::Algorithm& algorithm);

/// One host; even, unequal and interleaved hosts; and hosts with even and with uneven inner levels.
std::vector<core::Layout> layouts_of(int ranks);

/// The defaults first, then a spread of each parameter that the algorithm takes.
std::vector<core::Parameters> parameters_of(const core::Algorithm& algorithm);

/// The counted cost, in the units of a declared one.
core::Cost counted_cost(const core::Traffic& traffic, int links);

}  // namespace tutti::testing

#pragma once

#include <stdexcept>

#include "algorithms/flow_spec.hpp"

namespace tutti::core {

inline FlowSpec spec_of(Pattern pattern, std::string_view name) {
  const Algorithm* algorithm = find_algorithm(pattern, name);
  if (algorithm == nullptr) throw std::invalid_argument("no algorithm " + std::string(name));
  return {algorithm};
}

inline Traffic traffic_of(Pattern pattern, std::string_view name, int ranks) {
  return spec_of(pattern, name).traffic(Layout::even(ranks, 1));
}

}  // namespace tutti::core

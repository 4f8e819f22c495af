// tutti's own choice, by fixed thresholds.
#pragma once

#include "select/select.hpp"

namespace tutti::core {

/// Sets the algorithm and the reason.
Choice look_up(const Problem& problem);

/// Sets the slices for the algorithm that has been chosen.
void choose_slices(const Problem& problem, Choice& choice);

}  // namespace tutti::core

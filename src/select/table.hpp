// tutti's own choice, by fixed thresholds.
#pragma once

#include "select/select.hpp"

namespace tutti::core {

/// All flat algorithms give the same bits. No scan is flat, so there one is picked.
bool is_deterministic(const Algorithm& algorithm);

/// Sets the algorithm and the reason.
Choice look_up(const Problem& problem, bool deterministic);

/// Sets the slices for the algorithm that has been chosen.
void choose_slices(const Problem& problem, Choice& choice);

}  // namespace tutti::core

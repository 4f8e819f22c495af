// What `tutti explain` prints about one algorithm.
#pragma once

#include "explain/query.hpp"

namespace tutti::cli {

/// Which algorithm runs, why, and what it costs. Without a `traffic`, the costs are the declared ones.
std::string summary_of(const Query& query, const core::Choice& choice, const core::Traffic* traffic);

/// The steps of one rank, or of all.
std::string steps_of(const Query& query, const core::Traffic& traffic, std::optional<core::Rank> only);

}  // namespace tutti::cli

// All algorithms that can serve a call, timed on a described network.
#pragma once

#include "explain/query.hpp"

namespace tutti::cli {

/// A table, fastest first, which marks `chosen`.
std::string ranking_of(const Query& query, const core::Choice& chosen);

}  // namespace tutti::cli

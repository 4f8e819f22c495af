// All algorithms that can serve a call, timed on a described network.
#pragma once

#include "explain/question.hpp"

namespace tutti::cli {

/// A table, fastest first, which marks `chosen`.
std::string ranking_of(const Question& question, const core::Choice& chosen);

}  // namespace tutti::cli

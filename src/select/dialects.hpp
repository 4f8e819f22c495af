// How each library reads its own rules: which size they compare, and what replaces an unfit algorithm.
#pragma once

#include "select/problem.hpp"

namespace tutti::core {

/// The last that applies; null if none does.
const Rule* rule_for(std::span<const Rule> rules, const Problem& problem);

struct Fallback {
  std::string_view algorithm;
  std::string why;
};

/// What the rule's library would run in place of the algorithm that it names, if it finds that unfit.
std::optional<Fallback> fallback_for(const Rule& rule, const Problem& problem);

/// What oneCCL runs when nothing else can serve.
std::string_view oneccl_last_resort(const Problem& problem);

}  // namespace tutti::core

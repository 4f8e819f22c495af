#include "select/select.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "select/table.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view automatic = "auto";

/// Why the algorithm cannot serve the call; empty if it can.
std::string_view objection(const Algorithm& algorithm, const Problem& problem) {
  if (!problem.commutative && !algorithm.is(ordered))
    return "it does not keep the ranks' order, and the operator does not commute";
  if (has_private_counts(problem.operation) && !algorithm.is(private_counts))
    return "it needs every rank to know all counts";
  return {};
}

std::vector<std::string_view> names_of(Pattern pattern, auto&& wanted) {
  std::vector<std::string_view> names;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.pattern == pattern && wanted(algorithm)) names.push_back(algorithm.name);
  }
  return names;
}

std::string listed(std::span<const std::string_view> names) {
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

/// Where ranges overlap, the later wins.
std::string_view forced_name(const std::vector<Rule>& rules, std::uint64_t bytes) {
  const auto rule = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& one) {
    return one.smallest <= bytes && bytes <= one.largest;
  });
  return rule == rules.rend() ? automatic : rule->algorithm;
}

}  // namespace

void check_rules(const Settings& settings, std::string_view candidate) {
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto operation = static_cast<Operation>(index);
    for (const Rule& rule : settings.rules.at(index)) {
      if (is_one_of(rule.algorithm, automatic, candidate) ||
          find_algorithm(pattern_of(operation), rule.algorithm) != nullptr)
        continue;
      const auto names = names_of(pattern_of(operation), [](const Algorithm&) { return true; });
      fail(Status::setting, "{}: {} has no algorithm {}{}; it has {}", settings.as_given(name_of(operation)),
           name_of(operation), in_quotes(rule.algorithm), suggestion(rule.algorithm, names), listed(names));
    }
  }
}

Operation ruling_operation(Operation operation, const Settings& settings) {
  const bool has_own = forced_name(settings.rules.at(index_of(operation)), 0) != automatic ||
                       settings.rules.at(index_of(operation)).size() > 1;
  return is_reduce_scatter(operation) && !has_own ? Operation::reduce_scatter : operation;
}

Choice choose(const Problem& problem, const Settings& settings, std::string_view candidate) {
  const Operation ruling = ruling_operation(problem.operation, settings);
  const std::string_view name = forced_name(settings.rules.at(index_of(ruling)), problem.bytes);
  if (!candidate.empty() && name == candidate) return {.forced = true};
  Choice choice = look_up(problem);
  if (name != automatic) {
    const Pattern pattern = pattern_of(problem.operation);
    choice = {.algorithm = find_algorithm(pattern, name), .forced = true};
    const std::string_view why_not = choice.algorithm == nullptr ? "this communicator has no such algorithm"
                                                                 : objection(*choice.algorithm, problem);
    if (!why_not.empty()) {
      fail(Status::setting, "{}: {} cannot serve this {}, since {}; these can: {}",
           settings.as_given(name_of(ruling)), name, name_of(problem.operation), why_not,
           listed(
               names_of(pattern, [&](const Algorithm& other) { return objection(other, problem).empty(); })));
    }
  }
  choose_slices(problem, choice);
  if (settings.slice_size != 0) choice.slice_bytes = settings.slice_size;
  if (settings.slices_in_flight != 0) choice.slices_in_flight = settings.slices_in_flight;
  return choice;
}

}  // namespace tutti::core

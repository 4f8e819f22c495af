#include "select/select.hpp"

#include <algorithm>

#include "algorithms/openmpi_ids.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "select/table.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view automatic = "auto";

std::string names_where(Pattern pattern, auto&& wanted) {
  std::string text;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.pattern == pattern && wanted(algorithm))
      text.append(text.empty() ? "" : ", ").append(algorithm.name);
  }
  return text;
}

void check_name(std::string_view name, Operation operation, const std::string& as_given) {
  const Pattern pattern = pattern_of(operation);
  if (name == automatic || find_algorithm(pattern, name) != nullptr) return;
  const auto id = static_cast<int>(std::min<std::uint64_t>(parse_number(name).value_or(0), 100));
  for (const OpenMpiCollective& theirs : openmpi_collectives()) {
    if (const Algorithm* meant =
            theirs.operation == operation ? openmpi_algorithm(theirs.name, id) : nullptr) {
      fail(Status::setting, "{}: algorithms go by name; Open MPI's {} {} is {}", as_given, theirs.name, id,
           meant->name);
    }
  }
  std::vector<std::string_view> known;
  const std::string names = names_where(pattern, [&](const Algorithm& algorithm) {
    known.push_back(algorithm.name);
    for (const std::string_view alias : split(algorithm.aliases, " ")) known.push_back(alias);
    return true;
  });
  fail(Status::setting, "{}: {} has no algorithm {}{}; it has {}", as_given, name_of(operation),
       in_quotes(name), suggestion(name, known), names);
}

/// Where ranges overlap, the later wins.
std::string_view forced_name(const std::vector<Rule>& rules, std::uint64_t bytes) {
  const auto rule = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& one) {
    return one.smallest <= bytes && bytes <= one.largest;
  });
  return rule == rules.rend() ? automatic : rule->algorithm;
}

/// The operation whose setting applies.
Operation ruling_operation(Operation operation, const Settings& settings) {
  return is_reduce_scatter(operation) && settings.rules.at(index_of(operation)).empty()
             ? Operation::reduce_scatter
             : operation;
}

Parameters parameters_for(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  Parameters parameters{algorithm.is(takes_radix) ? settings.radix : 0,
                        algorithm.is(takes_max_transfers) ? settings.max_transfers : 0};
  if (!algorithm.is(takes_scale_out)) return parameters;
  const auto& rules = settings.scale_out_rules.at(index_of(plain_operation(algorithm.pattern)));
  // The registry's copy of the name outlives the settings.
  if (const Algorithm* between = find_algorithm(algorithm.pattern, forced_name(rules, problem.bytes)))
    parameters.scale_out = between->name;
  return parameters;
}

}  // namespace

void check_rules(const Settings& settings, std::string_view candidate) {
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto operation = static_cast<Operation>(index);
    for (const Rule& rule : settings.rules.at(index)) {
      if (candidate.empty() || rule.algorithm != candidate)
        check_name(rule.algorithm, operation, settings.as_given(name_of(operation)));
    }
    for (const Rule& rule : settings.scale_out_rules.at(index)) {
      check_name(rule.algorithm, operation,
                 settings.as_given(fmt::format("{}_scale_out", name_of(operation))));
    }
  }
}

int reach_of(const Settings& settings) {
  return settings.forwarding == Switch::off
             ? 0
             : std::max(settings.reach, settings.forwarding == Switch::on ? 1 : 0);
}

std::string_view need_for_rank_order(const Problem& problem, const Settings& settings) {
  if (reach_of(settings) > 0) return "forwarding goes by the ranks' numbers";
  if (is_scan(problem.operation)) return "a scan follows the ranks' order";
  if (!reduces(problem.operation)) return {};
  if (!problem.commutative) return "the operator does not commute";
  return settings.deterministic ? "deterministic=true sums in the ranks' order" : "";
}

std::string settings_for(const Choice& choice, Operation operation) {
  std::string text = fmt::format("{}={}", name_of(operation), choice.algorithm->name);
  const Parameters& parameters = choice.parameters;
  if (parameters.radix != 0) text += fmt::format(" radix={}", parameters.radix);
  if (parameters.max_transfers != 0) text += fmt::format(" max_transfers={}", parameters.max_transfers);
  if (!parameters.scale_out.empty()) {
    text += fmt::format(" {}_scale_out={}", name_of(plain_operation(pattern_of(operation))),
                        parameters.scale_out);
  }
  text += fmt::format(" slice_size={} slices_in_flight={}", choice.slice_bytes, choice.slices_in_flight);
  if (choice.arrangement != Arrangement::given)
    text += fmt::format(" arrangement={}", arrangement_names.at(index_of(choice.arrangement)));
  return text;
}

std::string objection(const Algorithm& algorithm, const Parameters& parameters, const Problem& problem,
                      const Settings& settings) {
  const Operation operation = problem.operation;
  const Layout& layout = problem.where.layout;
  if (const std::string_view need = algorithm.needs == nullptr ? "" : algorithm.needs(layout.ranks());
      !need.empty()) {
    return fmt::format("it needs {}, and there are {}", need, layout.ranks());
  }
  if (reduces(operation) && !problem.commutative && !algorithm.is(ordered)) {
    return "it does not keep the ranks' order, and the operator does not commute";
  }
  if (reduces(operation) && settings.deterministic && !is_deterministic(algorithm)) {
    return "its order of summing is not the one that deterministic=true fixes";
  }
  if (has_private_counts(operation) && !algorithm.is(private_counts))
    return "it needs every rank to know all counts";
  if (operation != plain_operation(algorithm.pattern) && algorithm.is(even_counts))
    return "it needs blocks of one size";
  const std::string need = scale_out_needs(algorithm, layout, parameters);
  return need.empty() ? need : "it needs " + need;
}

Choice unsliced(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  const bool arranged =
      settings.arrangement != Arrangement::automatic && need_for_rank_order(problem, settings).empty();
  return {.algorithm = &algorithm,
          .parameters = parameters_for(algorithm, problem, settings),
          .reach = reach_of(settings),
          .arrangement = arranged ? settings.arrangement : Arrangement::given,
          .forced = true};
}

void set_slices(const Problem& problem, const Settings& settings, const Layout& seen, Choice& choice) {
  Problem as_seen = problem;
  as_seen.where.layout = seen;
  choose_slices(as_seen, choice);
  if (settings.slice_size != 0) choice.slice_bytes = settings.slice_size;
  if (settings.slices_in_flight != 0) choice.slices_in_flight = settings.slices_in_flight;
}

Choice tune(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  Choice choice = unsliced(algorithm, problem, settings);
  set_slices(problem, settings, problem.where.layout, choice);
  return choice;
}

Choice choose(const Problem& problem, const Settings& settings, std::string_view candidate) {
  if (reach_of(settings) > 0 && has_private_counts(problem.operation)) {
    fail(
        Status::setting,
        "{} cannot be forwarded, since the ranks in between do not know its counts; give it forwarding=false",
        name_of(problem.operation));
  }
  const Operation ruling = ruling_operation(problem.operation, settings);
  const std::string_view name = forced_name(settings.rules.at(index_of(ruling)), problem.bytes);
  if (!candidate.empty() && name == candidate) return {.forced = true};

  const Pattern pattern = pattern_of(problem.operation);
  const Choice own = name == automatic ? look_up(problem, settings.deterministic)
                                       : Choice{.algorithm = find_algorithm(pattern, name), .forced = true};
  const auto objection_to = [&](const Algorithm& algorithm) {
    return objection(algorithm, parameters_for(algorithm, problem, settings), problem, settings);
  };
  const std::string why_not =
      own.algorithm == nullptr ? "this communicator has no such algorithm" : objection_to(*own.algorithm);
  if (!why_not.empty()) {
    fail(Status::setting, "{}{} cannot serve this {}: {}; these can: {}",
         own.forced ? settings.as_given(name_of(ruling)) + ": " : "", own.forced ? name : own.algorithm->name,
         name_of(problem.operation), why_not,
         names_where(pattern, [&](const Algorithm& other) { return objection_to(other).empty(); }));
  }
  Choice choice = tune(*own.algorithm, problem, settings);
  choice.forced = own.forced;
  choice.reason = own.reason;
  return choice;
}

std::string explain(const Choice& choice, const Problem& problem, const Settings& settings) {
  if (!choice.forced) return std::string(choice.reason);
  return "forced by " + settings.as_given(name_of(ruling_operation(problem.operation, settings)));
}

}  // namespace tutti::core

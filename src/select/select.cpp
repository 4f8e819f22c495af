#include "select/select.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "algorithms/openmpi_ids.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "select/dialects.hpp"
#include "select/sums.hpp"
#include "select/table.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view automatic = "auto";
constexpr std::uint64_t usual_min_slice = 64 * KiB;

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

/// The operation whose setting applies.
Operation ruling_operation(Operation operation, const Settings& settings) {
  if (!is_reduce_scatter(operation)) return operation;
  const auto& own = settings.rules.at(index_of(operation));
  const auto& plain = settings.rules.at(index_of(Operation::reduce_scatter));
  if (plain.empty()) return own.empty() ? Operation::reduce_scatter : operation;
  // Open MPI keeps the two apart.
  if (plain.front().dialect == Dialect::openmpi) return operation;
  const bool yields =
      own.empty() || (own.front().dialect != Dialect::tutti && plain.front().dialect == Dialect::tutti);
  return yields ? Operation::reduce_scatter : operation;
}

/// In oneCCL that is the MPI's algorithm, so without an MPI it is tutti's choice.
bool is_direct(const Rule& rule) { return rule.dialect == Dialect::oneccl && rule.algorithm == "direct"; }

std::string scale_out_setting(Operation operation) {
  return fmt::format("{}_scale_out", name_of(plain_operation(pattern_of(operation))));
}

const Rule* scale_out_rule(const Problem& problem, const Settings& settings) {
  return rule_for(settings.scale_out_rules.at(index_of(plain_operation(pattern_of(problem.operation)))),
                  problem);
}

/// Null for the default.
const Algorithm* scale_out_for(const Problem& problem, const Settings& settings) {
  const Rule* rule = scale_out_rule(problem, settings);
  if (rule == nullptr) return nullptr;
  const Pattern pattern = pattern_of(problem.operation);
  if (is_direct(*rule)) {
    Problem between = problem;
    between.where = {.layout = Layout::even(problem.where.layout.hosts(), 1), .shared_memory = false};
    // A bundle's blocks may differ in size.
    const Algorithm* own = look_up(between, Order::any).algorithm;
    return own->is(even_counts) ? nullptr : own;
  }
  const Algorithm* named = find_algorithm(pattern, rule->algorithm);
  return rule->falls_back && named->is(hierarchical) ? find_algorithm(pattern, oneccl_last_resort(problem))
                                                     : named;
}

Parameters parameters_for(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  Parameters parameters{algorithm.is(takes_radix) ? settings.radix : 0,
                        algorithm.is(takes_max_transfers) ? settings.max_transfers : 0};
  // The registry's copy of the name outlives the settings.
  if (const Algorithm* between = algorithm.is(takes_scale_out) ? scale_out_for(problem, settings) : nullptr)
    parameters.scale_out = between->name;
  return parameters;
}

std::string objection_to(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  return objection(algorithm, parameters_for(algorithm, problem, settings), problem, settings);
}

void cut_into(int count, std::uint64_t least, const Problem& problem, Choice& choice) {
  const std::uint64_t element = std::max<std::size_t>(size_of(problem.type), 1);
  const std::uint64_t elements =
      problem.bytes / element / (has_blocks(choice.algorithm->pattern) ? problem.where.layout.ranks() : 1);
  if (count < 2 || elements == 0) return;
  choice.slice_bytes = std::min(choice.slice_bytes, std::max((elements + count - 1) / count * element,
                                                             least != 0 ? least : usual_min_slice));
}

/// An inherited one is for all algorithms, and so does not beat a rule's.
bool beats_rules(std::string_view setting, const Settings& settings) {
  return settings.entry(setting).source > Source::inherited;
}

/// The algorithm with what the rule says of it, where the settings are silent.
Choice follow(const Rule& rule, const Algorithm& algorithm, const Problem& problem,
              const Settings& settings) {
  Choice choice = unsliced(algorithm, problem, settings);
  Parameters& parameters = choice.parameters;
  if (parameters.radix == 0) parameters.radix = rule.radix;
  if (parameters.max_transfers == 0) parameters.max_transfers = rule.max_transfers;
  set_slices(problem, settings, problem.where.layout, choice);
  if (settings.slice_size != 0 || (settings.slice_count != 0 && beats_rules("slice_count", settings)))
    return choice;
  // The segments of Open MPI's ring are of each rank's part of the vector.
  const std::uint64_t parts = problem.operation == Operation::allreduce ? problem.where.layout.ranks() : 1;
  if (rule.slice_size != 0) choice.slice_bytes = std::min<std::uint64_t>(rule.slice_size * parts, GiB);
  const bool has_least = settings.min_slice_size != 0 && beats_rules("min_slice_size", settings);
  cut_into(rule.slice_count, has_least ? settings.min_slice_size : rule.min_slice_size, problem, choice);
  return choice;
}

struct Verdict {
  Choice choice;
  std::string reason;  ///< Empty if it is the table's alone.
};

Verdict own_verdict(const Problem& problem, const Settings& settings) {
  Choice own = look_up(problem, order_for(problem, settings));
  std::string reason;
  // Only `topo` can heed such a rule, and with it comes the order of the algorithm that the rule names.
  if (own.algorithm->is(nested) && scale_out_for(problem, settings) != nullptr) {
    if (const Choice free = look_up(problem, Order::any); free.algorithm->is(takes_scale_out)) {
      own = free;
      own.forced = true;
      reason = free.reason;
    }
  }
  if (problem.operation == Operation::allreduce && settings.one_shot_limit) {
    const bool within = admits_one_shot(problem, settings);
    reason = problem.strided ? "the group has a stride"
                             : fmt::format("ranks x bytes is {} {}", within ? "within" : "over",
                                           size_text(*settings.one_shot_limit));
    reason = fmt::format("{} {}, since {}", within ? "forced by" : "one_shot is ruled out by",
                         settings.as_given("one_shot_limit"), reason);
    if (within || own.algorithm->is(sends_whole_vectors)) {
      const char* other = own.algorithm->is(nested) ? "nested_two_shot" : "two_shot";
      own = {.algorithm = find_algorithm(Pattern::allreduce, within ? "one_shot" : other),
             .forced = within,
             .reason = "one_shot_limit rules out one_shot"};
    }
  }
  if (const std::string why_not = objection_to(*own.algorithm, problem, settings); !why_not.empty())
    fail(Status::setting, "{} cannot serve this {}: {}", own.algorithm->name, name_of(problem.operation),
         why_not);
  Choice choice = tune(*own.algorithm, problem, settings);
  choice.forced = own.forced;
  choice.reason = own.reason;
  return {choice, reason};
}

std::string forced_reason(const std::string& given, const Rule& rule, std::span<const Rule> all) {
  std::string reason = "forced by " + given;
  // A file's name does not tell which rule it was.
  if (rule.dialect == Dialect::openmpi && all.size() > 1) reason += ", rule " + rules_text({&rule, 1});
  return reason;
}

/// Continues a reason. Empty if no rule chose the algorithm between hosts.
std::string scale_out_reason(const Choice& choice, const Problem& problem, const Settings& settings) {
  const Rule* between = choice.parameters.scale_out.empty() ? nullptr : scale_out_rule(problem, settings);
  if (between == nullptr) return {};
  const bool is_named = find_algorithm(choice.algorithm->pattern, between->algorithm) ==
                        find_algorithm(choice.algorithm->pattern, choice.parameters.scale_out);
  return fmt::format(", over {}{} by {}", choice.parameters.scale_out,
                     is_named ? "" : " in place of " + between->algorithm,
                     settings.as_given(scale_out_setting(problem.operation)));
}

/// Only direct sums between hosts round a number at most twice. `rule` is the call's, if it has one.
Verdict quantized_verdict(const Problem& problem, const Settings& settings, const Rule* rule,
                          std::string_view ruling) {
  const auto is_named = [](const Rule* one) { return one != nullptr && one->algorithm != automatic; };
  const std::string rival = is_named(rule) ? std::string(ruling)
                            : is_named(scale_out_rule(problem, settings))
                                ? scale_out_setting(problem.operation)
                            : settings.deterministic  ? "deterministic"
                            : reach_of(settings) == 0 ? ""
                            : settings.reach != 0     ? "reach"
                                                      : "forwarding";
  if (!rival.empty()) {
    fail(Status::setting, "{} has an algorithm of its own, so this {} cannot also follow {}",
         settings.as_given("quantize"), name_of(problem.operation), settings.as_given(rival));
  }
  const Pattern pattern = pattern_of(problem.operation);
  Choice choice = tune(*find_algorithm(pattern, "topo"), problem, settings);
  choice.parameters.scale_out = find_algorithm(pattern, "fixed_order")->name;
  choice.arrangement = Arrangement::given;
  // All hosts send to each other at once. Short messages keep their queues short: at 100 Mbit/s, that gains
  // 10%.
  if (settings.slice_size == 0) {
    const std::uint64_t parts = has_blocks(pattern) ? 1 : problem.where.layout.ranks();
    choice.slice_bytes = std::min(choice.slice_bytes, 64 * KiB * parts);
    if (settings.slices_in_flight == 0) choice.slices_in_flight = 4;
  }
  return {choice, "forced by " + settings.as_given("quantize")};
}

Verdict judge(const Problem& problem, const Settings& settings, std::string_view candidate) {
  const Operation ruling = ruling_operation(problem.operation, settings);
  const std::vector<Rule>& rules = settings.rules.at(index_of(ruling));
  const Rule* rule = rule_for(rules, problem);
  if (quantizes(problem, settings)) return quantized_verdict(problem, settings, rule, name_of(ruling));
  if (rules.empty()) return own_verdict(problem, settings);
  const std::string given = settings.as_given(name_of(ruling));
  if (rule != nullptr && rule->algorithm == candidate) return {{.forced = true}, "forced by " + given};
  if (rule == nullptr || rule->algorithm == automatic || is_direct(*rule)) {
    Verdict own = own_verdict(problem, settings);
    if (own.reason.empty()) own.reason = given + " leaves this call to tutti";
    return own;
  }

  const Pattern pattern = pattern_of(problem.operation);
  const std::optional<Fallback> fallback = fallback_for(*rule, problem);
  const Algorithm* algorithm = find_algorithm(pattern, fallback ? fallback->algorithm : rule->algorithm);
  const std::string why_not = algorithm == nullptr            ? "this communicator has no such algorithm"
                              : fallback && !rule->falls_back ? fallback->why
                                                              : objection_to(*algorithm, problem, settings);
  if (why_not.empty()) {
    const Choice choice = follow(fallback ? Rule() : *rule, *algorithm, problem, settings);
    if (!fallback) return {choice, forced_reason(given, *rule, rules)};
    return {choice, fmt::format("{} falls back from {}, as {} does: {}", given, rule->algorithm,
                                dialect_names.at(index_of(rule->dialect)), fallback->why)};
  }
  // Where the number of ranks is wrong and it has no fallback, the other library fails too.
  if (rule->falls_back &&
      (algorithm->needs == nullptr || algorithm->needs(problem.where.layout.ranks()).empty())) {
    Choice choice = own_verdict(problem, settings).choice;
    choice.forced = true;
    return {choice, fmt::format("{} falls back from {}: {}", given, rule->algorithm, why_not)};
  }
  const Algorithm* named = find_algorithm(pattern, rule->algorithm);
  fail(Status::setting, "{}: {} cannot serve this {}: {}; these can: {}", given, rule->algorithm,
       name_of(problem.operation), why_not, names_where(pattern, [&](const Algorithm& other) {
         Rule instead = *rule;
         instead.algorithm = other.name;
         return &other != named && objection_to(other, problem, settings).empty() &&
                (rule->falls_back || !fallback_for(instead, problem));
       }));
}

}  // namespace

void check_rules(const Settings& settings, std::string_view candidate) {
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto operation = static_cast<Operation>(index);
    const auto check = [&](std::span<const Rule> rules, std::string_view setting, std::string_view spared) {
      std::set<std::string_view> names;
      for (const Rule& rule : rules) {
        // The readers of other dialects check their own names.
        if (rule.dialect == Dialect::tutti && (spared.empty() || rule.algorithm != spared) &&
            names.insert(rule.algorithm).second)
          check_name(rule.algorithm, operation, settings.as_given(setting));
      }
    };
    check(settings.rules.at(index), name_of(operation), candidate);
    check(settings.scale_out_rules.at(index), scale_out_setting(operation), {});
  }
}

bool quantizes(const Problem& problem, const Settings& settings) {
  // Smaller calls wait for the latency, and often hold losses and norms.
  constexpr std::uint64_t most_exact_bytes = 64 * KiB;
  return settings.quantize == Quantization::int8 && problem.where.layout.hosts() > 1 &&
         problem.bytes > most_exact_bytes &&
         is_one_of(pattern_of(problem.operation), Pattern::allreduce, Pattern::reduce,
                   Pattern::reduce_scatter) &&
         (problem.type == Type::float32 || is_float16(problem.type)) &&
         is_one_of(problem.op, Operator::sum, Operator::mean, Operator::scaled_sum);
}

bool admits_one_shot(const Problem& problem, const Settings& settings) {
  return problem.operation != Operation::allreduce || !settings.one_shot_limit ||
         (!problem.strided && problem.bytes <= *settings.one_shot_limit / problem.where.layout.ranks());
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
  if (!parameters.scale_out.empty())
    text += fmt::format(" {}={}", scale_out_setting(operation), parameters.scale_out);
  text += fmt::format(" slice_size={} slices_in_flight={}", choice.slice_bytes, choice.slices_in_flight);
  if (choice.board != Switch::automatic) text += choice.board == Switch::on ? " board=on" : " board=off";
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
  if (reduces(operation) && !problem.commutative && !algorithm.is(ordered) && !algorithm.is(nested)) {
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
          .board = settings.board,
          .forced = true};
}

void set_slices(const Problem& problem, const Settings& settings, const Layout& seen, Choice& choice) {
  Problem as_seen = problem;
  as_seen.where.layout = seen;
  choose_slices(as_seen, choice);
  cut_into(settings.slice_count, settings.min_slice_size, problem, choice);
  if (settings.slice_size != 0) choice.slice_bytes = settings.slice_size;
  if (settings.slices_in_flight != 0) choice.slices_in_flight = settings.slices_in_flight;
}

void widen_for_devices(const Problem& problem, const Settings& settings, Choice& choice) {
  if (choice.algorithm == nullptr || settings.slice_size != 0 || settings.slice_count > 1) return;
  // Only a tuning round shows where the buffers are, and other slices would change the bits of a ring's sums.
  if (choice.forced && has_rounding(problem) && !choice.algorithm->is(flat) && !choice.algorithm->is(nested))
    return;
  // Between hosts, slices are also what overlaps the copies with the network.
  const std::uint64_t whole = problem.where.shared_memory ? 32 * MiB : 4 * MiB;
  const std::uint64_t shares = has_blocks(choice.algorithm->pattern) ? problem.where.layout.ranks() : 1;
  choice.slice_bytes = std::max(choice.slice_bytes, std::bit_floor(whole / shares));
}

Choice tune(const Algorithm& algorithm, const Problem& problem, const Settings& settings) {
  Choice choice = unsliced(algorithm, problem, settings);
  set_slices(problem, settings, problem.where.layout, choice);
  return choice;
}

bool has_rule(Operation operation, const Settings& settings) {
  return !settings.rules.at(index_of(ruling_operation(operation, settings))).empty() ||
         reach_of(settings) > 0 || settings.quantize != Quantization::off;
}

Choice choose(const Problem& problem, const Settings& settings, std::string_view candidate) {
  if (reach_of(settings) > 0 && has_private_counts(problem.operation)) {
    fail(
        Status::setting,
        "{} cannot be forwarded, since the ranks in between do not know its counts; give it forwarding=false",
        name_of(problem.operation));
  }
  return judge(problem, settings, candidate).choice;
}

std::string explain(const Problem& problem, const Settings& settings, std::string_view candidate) {
  const auto [choice, reason] = judge(problem, settings, candidate);
  const std::string between = scale_out_reason(choice, problem, settings);
  if (choice.forced) return reason + between;
  return fmt::format("{}{}{}", choice.reason, reason.empty() ? "" : " (" + reason + ")", between);
}

std::vector<std::string> overruled(const Problem& problem, const Settings& settings) {
  return settings.entry(name_of(ruling_operation(problem.operation, settings))).overruled;
}

}  // namespace tutti::core

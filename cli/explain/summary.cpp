#include "explain/summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "explain/counting.hpp"
#include "schedule/graph.hpp"
#include "select/candidates.hpp"

namespace tutti::cli {
namespace {

using core::bytes_text;
using core::Flow;

std::string row(std::string_view name, std::string_view text) {
  return fmt::format("  {:<12}{}\n", name, text);
}

std::string parameters_text(const core::Choice& choice) {
  const core::Parameters& parameters = choice.parameters;
  std::vector<std::string> parts;
  if (parameters.radix != 0) parts.push_back(fmt::format("radix {}", parameters.radix));
  if (parameters.max_transfers != 0)
    parts.push_back(fmt::format("at most {} transfers", parameters.max_transfers));
  if (!parameters.scale_out.empty()) parts.push_back(fmt::format("{} between hosts", parameters.scale_out));
  if (choice.reach != 0) parts.push_back(fmt::format("forwarded with reach {}", choice.reach));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string tuner_text(const Query& query) {
  const core::Problem problem = query.problem();
  const core::Settings& settings = query.settings;
  const bool is_auto = settings.tuner == core::TunerChoice::automatic;
  const bool frozen = is_auto && settings.tuning_mode == core::TuningMode::freeze;
  // Whether a file fits depends on a job's processor and measured network.
  if (is_auto && !settings.tuning_file.empty()) {
    return fmt::format(
        "a job that {} fits {}, not the one above; TUTTI_REPORT=on shows what a job ran",
        core::in_quotes(settings.tuning_file),
        frozen ? "makes no trials and runs that file's choice" : "starts from that file's choice");
  }
  if (query.cluster.hosts == 1) {
    if (settings.tuner == core::TunerChoice::model) return "a job runs its model's choice, with no trials";
    return frozen ? "tuning_mode=freeze makes no trials" : "trials on a job's calls may find a faster one";
  }
  const core::Model model(problem.where.layout, query.cluster.topology());
  const core::Candidate first = core::list_candidates(problem, query.settings, model, {}).front();
  return fmt::format("once a job has measured this network, its model's choice is: {}",
                     core::name_of(first.choice, problem));
}

/// Why each other rule and algorithm does not run.
std::string losers_text(const Query& query, const core::Choice& chosen) {
  const core::Problem problem = query.problem();
  const core::Settings& settings = query.settings;
  const core::Model model(problem.where.layout, query.cluster.topology());
  std::string text;
  for (const std::string& rule : core::overruled(problem, settings))
    text += row(text.empty() ? "overruled" : "", rule);

  std::vector<std::tuple<int, double, double, std::string>> losers;
  for (const core::Algorithm& algorithm : core::all_algorithms()) {
    if (algorithm.pattern != chosen.algorithm->pattern || &algorithm == chosen.algorithm) continue;
    const core::Choice other = core::unsliced(algorithm, problem, settings);
    if (const std::string why_not = core::objection(algorithm, other.parameters, problem, settings);
        !why_not.empty()) {
      losers.emplace_back(2, 0, 0, fmt::format("{:<25}unfit: {}", algorithm.name, why_not));
      continue;
    }
    const core::Cost cost = algorithm.cost(problem.where.layout, other.parameters);
    const bool is_tried = chosen.forced || core::is_eligible(other, problem, settings, model);
    const double vectors = cost.bytes * cost.links;
    std::string words =
        fmt::format("{:<25}{:g} step{}{}, {}", algorithm.name, cost.steps, cost.steps == 1 ? "" : "s",
                    cost.links == 1 ? "" : fmt::format(" of {} messages", cost.links),
                    bytes_text(vectors * double(query.bytes)));
    if (!is_tried)
      words += algorithm.is(core::sends_whole_vectors) && !core::admits_one_shot(problem, settings)
                   ? "; over one_shot_limit"
               : query.cluster.hosts == 1 ? "; not tried: sums on one host keep one order"
                                          : "; not tried without reorder=on";
    losers.emplace_back(is_tried ? 0 : 1, std::round(vectors * 1e6), cost.steps, words);
  }
  std::ranges::sort(losers);
  for (const auto& loser : losers)
    text += row(&loser == losers.data() ? "lost" : "", std::get<std::string>(loser));
  return text;
}

std::string messages_text(const Query& query, const core::Traffic& traffic) {
  std::size_t messages = 0;
  double all = 0;
  double between_hosts = 0;
  for (core::Rank rank = 0; rank < traffic.ranks(); ++rank) {
    const std::vector<Flow::Step>& steps = traffic.flow(rank).steps;
    for (int index = 0; index < std::ssize(steps); ++index) {
      if (steps[index].action != Flow::Action::send) continue;
      const double bytes = traffic.length(rank, index) * query.share_bytes();
      ++messages;
      all += bytes;
      if (rank / query.cluster.ranks_per_host != steps[index].peer / query.cluster.ranks_per_host)
        between_hosts += bytes;
    }
  }
  return fmt::format("{} a slice from all ranks; {} in all{}", messages, bytes_text(all),
                     query.cluster.hosts == 1 ? "" : ", " + bytes_text(between_hosts) + " between hosts");
}

/// Names the data by block, or by its place in the vector where there are no blocks.
std::string data_text(const Query& query, const Flow& flow, std::span<const int> values) {
  const double tick = query.share_bytes() / core::ticks_per_share;
  double bytes = 0;
  std::set<int> blocks;
  std::vector<std::pair<core::Tick, core::Tick>> stretches;
  for (const int index : values) {
    const Flow::Value& value = flow.values[index];
    bytes += (value.end - value.begin) * tick;
    blocks.insert(value.share % flow.role.ranks);
    if (!stretches.empty() && stretches.back().second == value.begin) {
      stretches.back().second = value.end;
    } else {
      stretches.emplace_back(value.begin, value.end);
    }
  }
  if (values.empty()) return "a signal";
  if (core::has_blocks(flow.role.pattern)) {
    const std::string numbers = core::ranks_text(std::vector(blocks.begin(), blocks.end()));
    return fmt::format("{}, block{}", bytes_text(bytes), numbers.substr(std::string_view("rank").size()));
  }
  if (stretches.size() > 1) return fmt::format("{} in {} pieces", bytes_text(bytes), stretches.size());
  if (stretches[0].second - stretches[0].first == core::ticks_per_share)
    return bytes_text(bytes) + ", the whole vector";
  return fmt::format("{} at offset {}", bytes_text(bytes), bytes_text(stretches[0].first * tick));
}

std::string action_text(const Flow::Step& step) {
  if (step.action == Flow::Action::send) return fmt::format("send to {}", step.peer);
  if (step.action == Flow::Action::receive) return fmt::format("receive from {}", step.peer);
  if (step.action == Flow::Action::reduce) return fmt::format("reduce {} inputs", step.operand_count);
  return step.action == Flow::Action::copy ? "copy to output" : "fence";
}

std::string steps_of_rank(const Query& query, const Flow& flow, std::span<const int> rounds) {
  std::string text;
  for (std::size_t index = 0; index < flow.steps.size(); ++index) {
    const Flow::Step& step = flow.steps[index];
    std::vector<int> values(flow.operands_of(step).begin(), flow.operands_of(step).end());
    if (step.result >= 0) values = {step.result};
    // A flow reduces and copies a block piece by piece.
    while (step.result >= 0 && index + 1 < flow.steps.size() && rounds[index + 1] == rounds[index] &&
           action_text(flow.steps[index + 1]) == action_text(step)) {
      values.push_back(flow.steps[++index].result);
    }
    text += fmt::format("  {:>5}  {:<19}{}\n", rounds[index], action_text(step),
                        step.action == Flow::Action::fence ? "later sends wait for all above"
                                                           : data_text(query, flow, values));
  }
  return text;
}

}  // namespace

std::string summary_of(const Query& query, const core::Choice& choice, const core::Traffic* traffic) {
  const core::Algorithm& algorithm = *choice.algorithm;
  const core::Problem problem = query.problem();
  std::string text = query.text() + "\n" + row("algorithm", algorithm.name) +
                     row("why", core::explain(problem, query.settings)) + row("method", algorithm.summary);
  if (const std::string parameters = parameters_text(choice); !parameters.empty())
    text += row("parameters", parameters);

  if (!choice.forced && choice.reach == 0 && query.grouping.size == query.cluster.ranks() &&
      query.settings.tuner != core::TunerChoice::off) {
    text += row("tuner", tuner_text(query));
  }

  const core::Cost declared = algorithm.cost(problem.where.layout, choice.parameters);
  double steps = declared.steps;
  double bytes = declared.bytes * double(query.bytes);
  std::string note = choice.reach > 0 ? " (declared, without forwarding)"
                     : declared.exact ? " (declared)"
                                      : " at most (declared)";
  if (traffic != nullptr) {
    const Counted counted = count(*traffic, declared.links);
    steps = counted.steps;
    bytes = counted.shares * query.share_bytes();
    note.clear();
  }
  text += row("steps",
              fmt::format("{}{}, if a rank sends and receives {} at a time", steps, note,
                          declared.links == 1 ? "one message" : fmt::format("{} messages", declared.links)));
  if (query.bytes != 0) {
    text += row("bytes", fmt::format("{}{} on the longest path, {:.3g} times the vector", bytes_text(bytes),
                                     note, bytes / double(query.bytes)));
  }
  if (traffic != nullptr) text += row("messages", messages_text(query, *traffic));
  if (query.share_bytes() > double(choice.slice_bytes)) {
    text += row("slices", fmt::format("{}, each {} of {}; {} in flight",
                                      std::ceil(query.share_bytes() / double(choice.slice_bytes)),
                                      bytes_text(double(choice.slice_bytes)),
                                      core::has_blocks(algorithm.pattern) ? "every block" : "the vector",
                                      choice.slices_in_flight));
  }
  return text + losers_text(query, choice);
}

std::string steps_of(const Query& query, const core::Traffic& traffic, std::optional<core::Rank> only) {
  const auto rounds = core::rounds_of(traffic);
  std::string text;
  for (core::Rank rank = 0; rank < traffic.ranks(); ++rank) {
    if (only.value_or(rank) != rank) continue;
    text += fmt::format(
        "\nrank {}{}\n  round  {:<19}data\n{}", rank,
        query.cluster.hosts > 1 ? fmt::format(", on host {}", rank / query.cluster.ranks_per_host) : "",
        "action", steps_of_rank(query, traffic.flow(rank), rounds[rank]));
  }
  return text;
}

}  // namespace tutti::cli

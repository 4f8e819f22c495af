#include "info/listing.hpp"

#include <fmt/ranges.h>

#include "algorithms/openmpi_ids.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

using core::Algorithm;
using Phrases = std::vector<std::string>;

/// The manual's costs are for this many ranks, on hosts of this many.
constexpr int manual_ranks = 16;
constexpr int manual_ranks_per_host = 4;

std::string joined(const Phrases& phrases) { return fmt::format("{}", fmt::join(phrases, ", ")); }

std::string aliases_of(const Algorithm& algorithm, std::string_view quote) {
  Phrases aliases;
  for (const std::string_view alias : core::split(algorithm.aliases, " "))
    aliases.push_back(fmt::format("{0}{1}{0}", quote, alias));
  return joined(aliases);
}

/// With the collective's name, since Open MPI numbers the algorithms of allgather and allgatherv apart.
std::string openmpi_ids_of(const Algorithm& algorithm) {
  Phrases ids;
  for (const core::OpenMpiCollective& collective : core::openmpi_collectives()) {
    for (int id = 1; id <= std::ssize(collective.algorithms); ++id) {
      if (core::openmpi_algorithm(collective.name, id) == &algorithm)
        ids.push_back(fmt::format("{} {}", collective.name, id));
    }
  }
  return joined(ids);
}

std::string restrictions_of(const Algorithm& algorithm) {
  const core::Operation operation = core::plain_operation(algorithm.pattern);
  const auto with_counts = static_cast<core::Operation>(core::index_of(operation) + 1);
  Phrases needs;
  // The registry says what is needed only where it is lacking.
  for (int ranks = 1; algorithm.needs != nullptr && needs.empty() && ranks <= manual_ranks; ++ranks) {
    if (!algorithm.needs(ranks).empty()) needs.emplace_back(algorithm.needs(ranks));
  }
  if (core::reduces(operation) && !algorithm.is(core::ordered))
    needs.emplace_back("an operator that commutes");
  if (algorithm.is(core::even_counts) ||
      (core::has_private_counts(with_counts) && !algorithm.is(core::private_counts)))
    needs.emplace_back("equal blocks");
  return joined(needs);
}

std::string parameters_of(const Algorithm& algorithm) {
  Phrases names;
  if (algorithm.is(core::takes_radix)) names.emplace_back("`radix`");
  if (algorithm.is(core::takes_max_transfers)) names.emplace_back("`max_transfers`");
  if (algorithm.is(core::takes_scale_out))
    names.push_back(fmt::format("`{}_scale_out`", core::name_of(core::plain_operation(algorithm.pattern))));
  return joined(names);
}

std::string manual_costs(const Algorithm& algorithm) {
  int ranks = manual_ranks;
  while (ranks > 1 && algorithm.needs != nullptr && !algorithm.needs(ranks).empty()) --ranks;
  const core::Cost cost = algorithm.cost(core::Layout::even(ranks, manual_ranks_per_host), {});
  return fmt::format("{0}{1:g}{2}{3} | {0}{4:.3g}", cost.exact ? "" : "≤ ", cost.steps,
                     cost.links == 1 ? "" : fmt::format(" on {} links", cost.links),
                     ranks == manual_ranks ? "" : fmt::format(" at {} ranks", ranks), cost.bytes);
}

}  // namespace

std::string list_settings(const core::Settings& settings) {
  std::string text = "Settings, with their values here and where those came from:\n";
  for (std::size_t index = 0; index < core::all_settings().size(); ++index) {
    const core::Setting& setting = core::all_settings()[index];
    const auto& [value, source] = settings.entries()[index];
    const std::string quoted = core::in_quotes(value);
    const bool is_plain = quoted.size() == value.size() + 2;
    const std::string shown = value.empty()               ? ""
                              : setting.name == "job_key" ? "(hidden)"
                              : is_plain                  ? value
                                                          : quoted;
    text += fmt::format("  {:<36} {:<13} {} Takes {}.\n", setting.variable() + "=" + shown,
                        fmt::format("[{}]", core::source_names.at(core::index_of(source))), setting.reason,
                        setting.form);
  }
  return text;
}

std::string list_algorithms() {
  std::string text = "Algorithms:\n";
  for (const Algorithm& algorithm : core::all_algorithms()) {
    text += fmt::format("  {:<15}{:<30} {}", core::name_of(core::plain_operation(algorithm.pattern)),
                        algorithm.name, algorithm.summary);
    for (const auto& [label, words] : {std::pair{"Needs", restrictions_of(algorithm)},
                                       {"Also called", aliases_of(algorithm, "")},
                                       {"In Open MPI:", openmpi_ids_of(algorithm)}}) {
      if (!words.empty()) text += fmt::format(" {} {}.", label, words);
    }
    text += '\n';
  }
  return text;
}

std::string settings_markdown() {
  std::string text =
      "| Setting | Takes | Default | Per call | Must agree | Meaning |\n|---|---|---|---|---|---|\n";
  for (const core::Setting& setting : core::all_settings()) {
    text += fmt::format("| `{}` | {} | {} | {} | {} | {} |\n", setting.name, setting.form, setting.standard,
                        setting.scope == core::Scope::call ? "yes" : "", setting.agreed ? "yes" : "",
                        setting.reason);
  }
  return text;
}

std::string algorithms_markdown() {
  std::string text = fmt::format("Steps and bytes are for {} ranks, {} on each host.\n", manual_ranks,
                                 manual_ranks_per_host);
  for (std::size_t index = 0; index <= core::index_of(core::Pattern::barrier); ++index) {
    const auto pattern = static_cast<core::Pattern>(index);
    text += fmt::format(
        "\n### {}\n\n| Name | Other names | Open MPI id | What it does | Needs | Parameters | Steps | Bytes "
        "|\n"
        "|---|---|---|---|---|---|---|---|\n",
        core::name_of(core::plain_operation(pattern)));
    for (const Algorithm& algorithm : core::all_algorithms()) {
      if (algorithm.pattern != pattern) continue;
      text += fmt::format(
          "| `{}` | {} | {} | {}{} | {} | {} | {} |\n", algorithm.name, aliases_of(algorithm, "`"),
          openmpi_ids_of(algorithm), algorithm.summary,
          core::reduces(core::plain_operation(pattern)) && algorithm.is(core::flat) ? " Rounds once." : "",
          restrictions_of(algorithm), parameters_of(algorithm), manual_costs(algorithm));
    }
  }
  return text;
}

}  // namespace tutti::cli

#include "info/listing.hpp"

#include <fmt/ranges.h>

#include "algorithms/openmpi_ids.hpp"
#include "base/text.hpp"
#include "tuning/json.hpp"

namespace tutti::cli {
namespace {

using core::Algorithm;
using Phrases = std::vector<std::string>;

/// The manual's costs are for this many ranks, on hosts of this many.
constexpr int manual_ranks = 16;
constexpr int manual_ranks_per_host = 4;

std::string joined(const Phrases& phrases) { return fmt::format("{}", fmt::join(phrases, ", ")); }

Phrases words_of(std::string_view text) {
  const auto words = core::split(text, " ");
  return {words.begin(), words.end()};
}

std::string_view library_of(const core::ForeignName& name) {
  return core::dialect_names.at(core::index_of(name.library));
}

Phrases spellings_of(const core::Setting& setting) {
  Phrases names;
  for (const core::ForeignName& foreign : core::foreign_names()) {
    if (std::ranges::count(words_of(foreign.settings), setting.name) != 0) names.push_back(foreign.name);
  }
  return names;
}

/// The algorithms that the setting can name, if it is a collective's.
Phrases algorithms_for(const core::Setting& setting) {
  Phrases names;
  for (std::size_t index = 0; index < core::collective_count; ++index) {
    const auto operation = static_cast<core::Operation>(index);
    const bool scales_out = setting.name == fmt::format("{}_scale_out", core::name_of(operation));
    if (setting.name != core::name_of(operation) && !scales_out) continue;
    for (const Algorithm& algorithm : core::all_algorithms()) {
      const bool fits = scales_out
                            ? !algorithm.is(core::hierarchical)
                            : !core::has_private_counts(operation) || algorithm.is(core::private_counts);
      if (algorithm.pattern == core::pattern_of(operation) && fits) names.emplace_back(algorithm.name);
    }
  }
  return names;
}

/// Its algorithms, or the words of its form that are values.
Phrases choices_of(const core::Setting& setting) {
  Phrases choices = algorithms_for(setting);
  if (!choices.empty()) {
    choices.emplace(choices.begin(), "auto");
    return choices;
  }
  core::Values scratch;
  if (setting.read(scratch, "any text")) return {};
  for (std::string word : words_of(setting.form)) {
    if (word.ends_with(',') || word.ends_with(';')) word.pop_back();
    if (word.find_first_of("0123456789") == std::string::npos && setting.read(scratch, word))
      choices.push_back(word);
  }
  return choices;
}

std::string value_of(const core::Setting& setting, const core::Settings::Entry& entry) {
  return setting.name == "job_key" && !entry.text.empty() ? "(hidden)" : entry.text;
}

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
    const core::Settings::Entry& entry = settings.entries()[index];
    const std::string value = value_of(setting, entry);
    const std::string quoted = core::in_quotes(value);
    const std::string source = entry.origin.empty()
                                   ? std::string(core::source_names.at(core::index_of(entry.source)))
                                   : entry.origin;
    text += fmt::format("  {:<36} {:<13} {} Takes {}.",
                        setting.variable() + "=" + (quoted.size() == value.size() + 2 ? value : quoted),
                        "[" + source + "]", setting.reason, setting.form);
    for (const auto& [label, words] :
         {std::pair{"Algorithms", algorithms_for(setting)}, {"Elsewhere", spellings_of(setting)}}) {
      if (!words.empty()) text += fmt::format(" {}: {}.", label, joined(words));
    }
    text += '\n';
  }
  return text;
}

std::string list_imported(const core::ImportResult& imported) {
  std::string text = "Given here for other libraries:\n";
  for (const auto& [given, outcome] : imported.findings) text += fmt::format("  {} {}\n", given, outcome);
  for (const core::Error& fault : imported.faults)
    text += fmt::format("  refused: {}\n", core::printable(fault.what()));
  return imported.findings.empty() && imported.faults.empty() ? text + "  nothing\n" : text;
}

std::string list_foreign_names() {
  std::string text = "Other libraries' names (Open MPI's also as OMPI_MCA_NAME):\n";
  for (const core::ForeignName& name : core::foreign_names()) {
    text += fmt::format(
        "  {:<9}{:<55} {}: {}.{}\n", library_of(name), name.name,
        name.settings.empty() ? "No meaning here" : "For " + joined(words_of(name.settings)), name.remark,
        name.choices.empty() ? "" : fmt::format(" Takes {}.", joined(words_of(name.choices))));
  }
  return text;
}

std::string info_json(std::string_view version, const core::Settings& settings,
                      const core::ImportResult& imported) {
  using core::Json;
  Json info{{"version", version},
            {"settings", Json::array()},
            {"inherited", Json::array()},
            {"refused", Json::array()},
            {"warnings", imported.warnings}};
  for (const core::Error& fault : imported.faults) info["refused"].push_back(fault.what());
  for (std::size_t index = 0; index < core::all_settings().size(); ++index) {
    const core::Setting& setting = core::all_settings()[index];
    const core::Settings::Entry& entry = settings.entries()[index];
    info["settings"].push_back({{"name", setting.name},
                                {"variable", setting.variable()},
                                {"value", value_of(setting, entry)},
                                {"source", core::source_names.at(core::index_of(entry.source))},
                                {"given_as", entry.origin.empty() ? Json() : Json(entry.origin)},
                                {"overruled", setting.name == "job_key" ? Phrases() : entry.overruled},
                                {"default", setting.standard},
                                {"takes", setting.form},
                                {"choices", choices_of(setting)},
                                {"per_call", setting.scope == core::Scope::call},
                                {"must_agree", setting.agreed},
                                {"meaning", setting.reason},
                                {"foreign_spellings", spellings_of(setting)}});
  }
  for (const auto& [given, outcome] : imported.findings)
    info["inherited"].push_back({{"given", given}, {"outcome", outcome}});
  for (const core::ForeignName& name : core::foreign_names()) {
    info["foreign_names"].push_back({{"library", library_of(name)},
                                     {"name", name.name},
                                     {"settings", words_of(name.settings)},
                                     {"choices", words_of(name.choices)},
                                     {"remark", name.remark}});
  }
  for (const Algorithm& algorithm : core::all_algorithms()) {
    info["algorithms"].push_back({{"operation", core::name_of(core::plain_operation(algorithm.pattern))},
                                  {"name", algorithm.name},
                                  {"aliases", words_of(algorithm.aliases)},
                                  {"openmpi_ids", core::split(openmpi_ids_of(algorithm), ",")},
                                  {"needs", restrictions_of(algorithm)},
                                  {"summary", algorithm.summary}});
  }
  return core::json_text(info, 2) + "\n";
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

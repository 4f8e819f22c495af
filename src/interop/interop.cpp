#include "interop/interop.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "interop/gcl/gcl.hpp"
#include "interop/oneccl/oneccl.hpp"
#include "interop/openmpi/openmpi.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t longest_foreign_file = 16 * MiB;

bool is_wanted(std::string_view name) {
  return name.starts_with("GCL_") || name.starts_with("CCL_") || name.starts_with("OMPI_MCA_") ||
         is_one_of(name, "HOME", "OMPI_COMM_WORLD_SIZE", "MPI_LOCALRANKID", "LOCAL_RANK");
}

bool is_json_object(std::string_view text) { return trimmed(text).starts_with('{'); }

/// Empty if no foreign variable takes a choice away from the tuner.
std::string tuner_warning(const Settings& settings) {
  std::vector<std::string> origins;
  const auto forces = [](const Rule& rule) { return !is_one_of(rule.algorithm, "auto", "direct"); };
  for (std::size_t index = 0; index < collective_count; ++index) {
    if (std::ranges::none_of(settings.rules.at(index), forces)) continue;
    const Settings::Entry& entry = settings.entry(operation_names.at(index));
    if (is_one_of(entry.source, Source::inherited, Source::gcl_options) &&
        std::ranges::count(origins, entry.origin) == 0)
      origins.push_back(entry.origin);
  }
  // The limit that method=auto starts counts as a default, so only its origin tells.
  if (const std::string& limit = settings.entry("one_shot_limit").origin;
      limit.ends_with(in_gcl_options) &&
      std::ranges::none_of(settings.rules.at(index_of(Operation::allreduce)), forces))
    origins.push_back(limit);
  if (origins.empty() || settings.tuner == TunerChoice::off) return {};
  return fmt::format(
      "{} override{} the tuner; TUTTI_FOREIGN_SETTINGS=false ignores other libraries' variables",
      listed(origins), origins.size() == 1 ? "s" : "");
}

}  // namespace

Environment process_environment() {
  Environment environment;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view text(*variable);
    const std::size_t equals = text.find('=');
    // An empty variable is how a shell script unsets one.
    if (equals != text.npos && equals + 1 < text.size() && is_wanted(text.substr(0, equals)))
      environment.variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  environment.file = [](const std::string& path, std::string_view kind) -> std::optional<std::string> {
    if (access(path.c_str(), F_OK) != 0) return std::nullopt;
    return read_text_file(path, longest_foreign_file, kind);
  };
  return environment;
}

std::span<const ForeignName> foreign_names() {
  static const auto* const table = [] {
    auto* names = new std::vector<ForeignName>;
    for (const auto list : {gcl_names, oneccl_names, openmpi_names})
      std::ranges::move(list(), std::back_inserter(*names));
    return names;
  }();
  return *table;
}

Settings load_with_options(std::string_view text, std::string_view defaults) {
  Settings settings = Settings::load(is_json_object(text) ? "" : text, defaults, translate_gcl_option);
  if (is_json_object(text)) apply_gcl_object(settings, text, {Source::program});
  return settings;
}

Settings with_options(const Settings& settings, std::string_view text) {
  if (!is_json_object(text)) return settings.with(text, translate_gcl_option);
  Settings result = settings;
  apply_gcl_object(result, text, {.source = Source::program, .scope = Scope::call});
  return result;
}

ImportResult inherit(Settings& settings, const Environment& environment) {
  ImportResult imported = inherit_despite_faults(settings, environment);
  if (!imported.faults.empty()) throw Error(imported.faults.front());
  return imported;
}

ImportResult inherit_despite_faults(Settings& settings, const Environment& environment) {
  if (!settings.foreign_settings) return {};
  Importer importer(settings);
  // Where two give one setting, the later wins.
  for (const auto read : {read_openmpi, read_oneccl, read_gcl}) {
    importer.attempt([&] { read(importer, environment); });
    // Open MPI starts whatever its parameters and files hold. The other two throw.
    if (read == read_openmpi) importer.demote_faults();
  }
  ImportResult imported = importer.finish();
  if (std::string warning = tuner_warning(settings); !warning.empty())
    imported.warnings.push_back(std::move(warning));
  return imported;
}

}  // namespace tutti::core

#include <fmt/core.h>
#include <tutti/tutti.h>

#include <memory>

#include "base/error.hpp"
#include "commands/commands.hpp"
#include "commands/values.hpp"
#include "info/listing.hpp"
#include "select/select.hpp"

namespace tutti::cli {
namespace {

constexpr auto manual_tables = std::to_array<std::string_view>({"settings", "algorithms"});

}  // namespace

Action declare_info(CLI::App& command) {
  const auto table = std::make_shared<std::optional<std::string>>();
  command.add_option("--markdown", *table, "Print only a table of the manual: settings or algorithms")
      ->type_name("TABLE");
  const auto json = std::make_shared<bool>();
  command.add_flag("--json", *json, "Print the lists as one JSON object")->excludes("--markdown");
  command.footer(
      "Examples:\n  tutti info | grep -i allreduce\n  tutti info | grep coll_tuned_allgather_algorithm");

  return [table, json](const Words& /*words*/) {
    if (*table) {
      fmt::print("{}", name_value("--markdown", **table, manual_tables) == 0 ? settings_markdown()
                                                                             : algorithms_markdown());
      return 0;
    }
    // The message about a bad setting sends its reader here, so the list must come even then.
    core::Settings settings;
    std::exception_ptr fault;
    try {
      settings = core::load_with_options("");
      core::check_rules(settings, {});
    } catch (const core::Error&) {
      fault = std::current_exception();
    }
    const core::ImportResult imported = core::inherit_despite_faults(settings);
    if (*json) {
      fmt::print("{}", info_json(tutti_version(), settings, imported));
    } else {
      fmt::print("tutti {}\n\n{}\n{}\n{}\n{}", tutti_version(), list_settings(settings),
                 list_imported(imported), list_foreign_names(), list_algorithms());
    }
    std::fflush(stdout);
    for (const std::string& warning : imported.warnings) fmt::print(stderr, "tutti: {}\n", warning);
    if (fault) std::rethrow_exception(fault);
    if (!imported.faults.empty()) throw core::Error(imported.faults.front());
    return 0;
  };
}

}  // namespace tutti::cli

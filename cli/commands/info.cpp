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
  command.footer("Example:\n  tutti info | grep -i allreduce");

  return [table](const Words& /*words*/) {
    if (*table) {
      fmt::print("{}", name_value("--markdown", **table, manual_tables) == 0 ? settings_markdown()
                                                                             : algorithms_markdown());
      return 0;
    }
    // The message about a bad setting sends its reader here, so the list must come even then.
    core::Settings settings;
    std::exception_ptr fault;
    try {
      settings = core::Settings::load("");
      core::check_rules(settings, {});
    } catch (const core::Error&) {
      fault = std::current_exception();
    }
    fmt::print("tutti {}\n\n{}\n{}", tutti_version(), list_settings(settings), list_algorithms());
    std::fflush(stdout);
    if (fault) std::rethrow_exception(fault);
    return 0;
  };
}

}  // namespace tutti::cli

#include <memory>

#include "base/text.hpp"
#include "commands/commands.hpp"
#include "commands/values.hpp"
#include "launch/launch.hpp"

namespace tutti::cli {
namespace {

constexpr auto bindings = std::to_array<std::string_view>({"cores", "none"});

struct TypedRun {
  std::string ranks;
  std::string bind = "cores";
  std::string grace = core::duration_text(Job().grace);
  bool label = false;
};

}  // namespace

Action declare_run(CLI::App& command) {
  const auto typed = std::make_shared<TypedRun>();
  command.add_option("-n,--ranks", typed->ranks, "How many ranks to start")->type_name("N")->required();
  command
      .add_option("--bind", typed->bind,
                  "cores: each rank gets its own, if they fit; none: leave it to the kernel")
      ->type_name("HOW")
      ->capture_default_str();
  command.add_flag("--label", typed->label, "Put [RANK] before each line of output");
  command.add_option("--grace", typed->grace, "How long the other ranks may run after one has failed")
      ->type_name("TIME")
      ->capture_default_str();
  // Not a positional option: CLI11 would read lists into the program's arguments.
  command.prefix_command();
  command.footer(
      "The options are followed by PROGRAM [ARGUMENT...]. Rank 0 reads standard input. Signals are passed "
      "on,\n"
      "the exit status is the first failure's, and a failure ends all that the ranks have started.\n\n"
      "Example:\n"
      "  tutti run -n 4 --label ./train --epochs 3");

  return [typed, &command](const Words& /*words*/) {
    const Job job{.command = program_from(command.remaining(), "tutti run -n 2 ./program"),
                  .ranks = number_value("-n", typed->ranks, 1, core::max_ranks),
                  .bind = bindings[name_value("--bind", typed->bind, bindings)] == "cores",
                  .label = typed->label,
                  .grace = duration_value("--grace", typed->grace)};
    return launch(job);
  };
}

}  // namespace tutti::cli

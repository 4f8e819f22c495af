#include <fmt/format.h>

#include <cstdlib>

#include "base/text.hpp"
#include "commands/commands.hpp"
#include "commands/ranks.hpp"
#include "commands/values.hpp"
#include "interop/interop.hpp"
#include "settings/settings.hpp"
#include "tune/exploration.hpp"
#include "tuning/tuning_file.hpp"

namespace tutti::cli {
namespace {

struct TypedTune {
  std::vector<std::string> operations{"allreduce", "reduce_scatter", "allgather", "alltoall", "broadcast"};
  std::optional<std::string> file;
  std::optional<std::string> ranks;
  std::string sizes = "64:16M:4";
  std::string type = "float32";
  std::string time = "10s";
  std::string settings;
};

/// The environment beats the program's settings, so that is where the command's own go.
void impose(const char* variable, const std::string& value) {
  setenv(variable, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

int tune(const TypedTune& typed, const Words& words) {
  Exploration exploration{.sizes = sizes_value("--sizes", typed.sizes),
                          .type = static_cast<core::Type>(name_value("--type", typed.type, sized_type_names)),
                          .limit = duration_value("--time", typed.time)};
  for (const std::string& name : typed.operations) {
    exploration.operations.push_back(static_cast<core::Operation>(
        name_value("OPERATION", name, std::span(core::operation_names).first<core::collective_count>())));
  }
  const std::string file = typed.file.value_or(core::load_with_options(typed.settings).tuning_file);
  if (file.empty()) throw UsageError("say where to save what is learnt, as in: --file tuning.json");
  // Before the long part, so that its results cannot be lost.
  core::check_can_save(file);
  impose("TUTTI_TUNING_FILE", file);
  impose("TUTTI_TUNING_MODE", "save");
  impose("TUTTI_TUNER", "auto");
  impose("TUTTI_TUNER_BUDGET", "100");
  if (!in_job()) return launch_self(words, ranks_to_start(typed.ranks));

  std::optional world = join_as_asked(typed.settings, typed.ranks);
  if (world->size() == 1) throw UsageError("one rank has nothing to choose between: start two or more");
  const bool prints = world->rank() == 0;
  const int tuned = explore(*world, exploration);
  world.reset();
  if (!prints) return 0;
  if (tuned == 0 || core::read_tuning_file(file).value_or(core::LessonSet()).platforms().empty())
    throw std::runtime_error(fmt::format("nothing was saved in {}", core::in_quotes(file)));
  fmt::print("Saved. A job starts from it with the setting tuning_file, or TUTTI_TUNING_FILE: {}\n", file);
  return 0;
}

}  // namespace

Action declare_tune(CLI::App& command) {
  const auto typed = std::make_shared<TypedTune>();
  command
      .add_option("OPERATION", typed->operations,
                  "Collectives (allreduce reduce_scatter allgather alltoall broadcast)")
      ->type_name("");
  command.add_option("--file", typed->file, "The tuning file to make or add to (TUTTI_TUNING_FILE)")
      ->type_name("PATH");
  command.add_option("-n,--ranks", typed->ranks, "Ranks to start, when not inside a job (2)")->type_name("N");
  for (const auto& [name, value, target, help] :
       {std::tuple{"--sizes", "LIST", &typed->sizes,
                   "Sizes and FIRST:LAST[:FACTOR] ranges, as for tutti bench"},
        {"--type", "NAME", &typed->type, "The type of the elements; only 16-bit floats are tuned apart"},
        {"--time", "TIME", &typed->time, "When to stop exploring an operation and size that has not settled"},
        {"--settings", "TEXT", &typed->settings, "The communicator's settings: \"name=value name=value\""}}) {
    command.add_option(name, *target, help)->type_name(value)->capture_default_str();
  }
  command.footer(
      "Examples:\n"
      "  tutti tune -n 8 --file tuning.json\n"
      "  tutti tune allreduce alltoall --sizes 1K:64M --file tuning.json   (as each rank of a job)");
  return [typed](const Words& words) { return tune(*typed, words); };
}

}  // namespace tutti::cli

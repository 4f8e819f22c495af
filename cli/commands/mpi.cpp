#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "bootstrap/launchers.hpp"
#include "commands/commands.hpp"
#include "commands/values.hpp"
#include "interop/interop.hpp"
#include "launch/rank.hpp"
#include "mpi/monitor.hpp"
#include "mpi/preload.hpp"
#include "select/select.hpp"

namespace tutti::cli {
namespace {

constexpr std::string_view mpi_example = "mpirun -n 8 tutti mpi ./app";
constexpr auto mpi_launchers = std::to_array<std::string_view>(
    {"mpirun", "mpiexec", "prterun", "orterun", "srun", "aprun", "jsrun", "horovodrun"});

/// Open MPI would pass LD_PRELOAD to the ranks of this host only, which would then wait for the others.
void refuse_launcher(const std::string& program) {
  // Debian has mpirun.openmpi and mpiexec.mpich.
  const std::string name = std::filesystem::path(program).filename();
  const std::filesystem::path path = name;
  if (path.extension() == ".sh" || std::ranges::count(mpi_launchers, path.stem().string()) == 0) return;
  throw UsageError(fmt::format(
      "put `tutti mpi` after the launcher, so that it reaches every rank: {} [OPTIONS] tutti mpi PROGRAM",
      name));
}

void demand_determinism() {
  constexpr const char* name = "TUTTI_DETERMINISTIC";
  if (const std::string given = core::variable(name);
      !given.empty() && !core::load_with_options("").deterministic)
    throw UsageError(fmt::format("--deterministic contradicts {}={}", name, given));
  set_variable(name, "true");
}

}  // namespace

Action declare_mpi(CLI::App& command) {
  const auto deterministic = std::make_shared<bool>();
  command.add_flag("--deterministic", *deterministic,
                   "Sum in one order, so that runs with as many ranks agree bit for bit");
  command.prefix_command();
  command.footer(fmt::format(
      "The options are followed by PROGRAM [ARGUMENT...], which may be a wrapper script. It takes the place "
      "of\n"
      "this process, with libtutti_mpi.so preloaded. TUTTI_REPORT=1 shows what tutti took over.\n\n"
      "Example:\n  {}",
      mpi_example));

  return [deterministic, &command](const Words& /*words*/) -> int {
    const Words typed = command.remaining();
    if (!typed.empty() && typed.front() == "-n")
      throw UsageError(fmt::format("the MPI's launcher starts the ranks, as in: {}", mpi_example));
    const Words program = program_from(typed, mpi_example);
    refuse_launcher(program.front());
    if (*deterministic) demand_determinism();
    core::check_rules(core::load_with_options(""), "direct");
    add_preload();
    try {
      const InterceptionMonitor monitor(program.front(), core::rank_in_mpi_job());
      execute(program);
    } catch (const StartError& error) {
      fmt::print(stderr, "tutti: {}\n", error.what());
      return error.status;
    }
  };
}

}  // namespace tutti::cli

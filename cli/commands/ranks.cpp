#include "commands/ranks.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "bootstrap/launchers.hpp"
#include "commands/values.hpp"
#include "launch/launch.hpp"

namespace tutti::cli {

/// Joining to find out would start a thread, too early to fork.
bool in_job() { return core::is_launched(); }

int ranks_to_start(const std::optional<std::string>& typed) {
  return typed ? number_value("-n", *typed, 1, core::max_ranks) : 2;
}

int launch_self(const Words& words, int ranks) {
  Job job{.command = {std::filesystem::read_symlink("/proc/self/exe")}, .ranks = ranks};
  job.command.insert(job.command.end(), words.begin(), words.end());
  return launch(job);
}

Communicator join_as_asked(const std::string& settings, const std::optional<std::string>& ranks) {
  const int wanted = ranks_to_start(ranks);
  // The commands' own data would shrink far more than any real data.
  const tutti_config config{.size = sizeof config, .settings = settings.c_str(), .defaults = "compress=off"};
  tutti_comm* handle = nullptr;
  check(tutti_join(&config, &handle));
  Communicator world(handle);
  if (ranks && wanted != world.size())
    throw UsageError(fmt::format("-n {} was given inside a job of {} ranks", wanted, world.size()));
  return world;
}

}  // namespace tutti::cli

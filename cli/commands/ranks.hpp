// For commands that are one rank inside a job, and otherwise start their own ranks.
#pragma once

#include <tutti/tutti.hpp>

#include <optional>

#include "commands/commands.hpp"

namespace tutti::cli {

bool in_job();
/// From the value of -n.
int ranks_to_start(const std::optional<std::string>& typed);
/// Runs this command line as a job, and returns its exit status.
int launch_self(const Words& words, int ranks);
/// Throws if -n was given, and is not the job's size.
Communicator join_as_asked(const std::string& settings, const std::optional<std::string>& ranks);

}  // namespace tutti::cli

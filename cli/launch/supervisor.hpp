// The supervisor (`rank-keeper` in ps): the process between the launcher and the ranks. It outlives a
// launcher that is killed, which is the only way to end the ranks' own children then.
#pragma once

#include <string>
#include <vector>

#include "base/types.hpp"
#include "launch/rank.hpp"

namespace tutti::cli {

struct Outcome {
  int status = 0;
  std::vector<std::string> failures;
};

/// The exit status that a shell gives for a result of waitpid.
int shell_status(int wait_status);
/// "exited with status 3", "died of signal 11 (Segmentation fault)".
std::string ending_text(int wait_status);

/// Runs the ranks. Unless all succeed, it kills whatever they have started. Each byte from the `launcher`
/// pipe is a signal for the ranks; its end means that the launcher has died.
Outcome supervise(const std::vector<std::string>& command, std::vector<RankSetup> setups,
                  core::Duration grace, const Signals& signals, const Descriptor& launcher);

}  // namespace tutti::cli

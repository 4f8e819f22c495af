// Starting the process of one rank.
#pragma once

#include <sys/types.h>

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "launch/pipe.hpp"
#include "launch/signals.hpp"
#include "topology/cores.hpp"

namespace tutti::cli {

/// How a rank differs from the launcher. Whatever is left empty is inherited.
struct RankSetup {
  std::map<std::string, std::string> variables;
  core::Cpus cpus;
  bool reads_input = false;
  Descriptor output;
  Descriptor errors;
};

struct StartError : std::runtime_error {
  StartError(int status, const std::string& message) : std::runtime_error(message), status(status) {}
  /// As a shell's: 127 if the program does not exist, else 126.
  int status;
};

/// This process becomes the program, or it throws a StartError.
[[noreturn]] void execute(std::vector<std::string> command);

/// Returns once the program runs. The caller must have one thread; the rank dies with it.
pid_t start_rank(const std::vector<std::string>& command, const RankSetup& setup, const Signals& signals);

}  // namespace tutti::cli

// Running a job on this host.
#pragma once

#include <string>
#include <vector>

#include "base/types.hpp"

namespace tutti::cli {

struct Job {
  std::vector<std::string> command;
  int ranks = 1;
  bool bind = true;
  bool label = false;
  /// How long the other ranks may run after a failure, to print their own errors.
  core::Duration grace = std::chrono::seconds(2);
};

/// Returns the first failure's status, after saying what failed, or 0. The caller must have one thread.
int launch(const Job& job);

}  // namespace tutti::cli

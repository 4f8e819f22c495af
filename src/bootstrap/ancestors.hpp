// What a process can tell about who started it: its variables, and its ancestors.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/process.hpp"

namespace tutti::core {

/// Nothing if it is not set. Throws if it is not a number up to `most`.
std::optional<int> number_variable(const char* name, int most);

struct Ancestor {
  pid_t pid;
  std::string name;

  /// A file of /proc/PID; empty if it cannot be read.
  [[nodiscard]] std::string file(const char* leaf) const;
  /// Whether it started with this process's values of all these variables.
  [[nodiscard]] bool shares(std::span<const char* const> variables) const;
  [[nodiscard]] bool shares_network() const;
};

/// The parent first, as far as /proc shows them.
std::vector<Ancestor> ancestors();

}  // namespace tutti::core

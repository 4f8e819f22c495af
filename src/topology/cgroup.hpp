// Control groups, read from any tree of files so that tests can supply their own.
#pragma once

#include <optional>
#include <string>

namespace tutti::core {

/// As cpu_quota(), with `root` put before every path.
std::optional<double> cpu_quota_under(const std::string& root);

}  // namespace tutti::core

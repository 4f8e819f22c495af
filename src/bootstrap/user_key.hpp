// The key that a user gives to ranks, as opposed to the one that each job makes for itself.
#pragma once

#include <string>

#include "base/settings.hpp"

namespace tutti::core {

inline constexpr const char* key_advice =
    "give every rank the same TUTTI_JOB_KEY, or copy ~/.config/tutti/job_key to every host";

/// In the user's configuration folder, whether or not it exists.
std::string key_file_path();
/// Makes the file if there is none. Throws if others could read or change it.
std::string read_key_file();

/// What ranks must have on every way in: `job_key`, or with `require_key` the file's. Empty if nothing.
std::string required_key(const Settings& settings);

}  // namespace tutti::core

// The key that a user gives to ranks, as opposed to the one that each job makes for itself.
#pragma once

#include <string>

#include "settings/settings.hpp"

namespace tutti::core {

/// The first digits of any `job_key` that `tutti run` has made for its own job.
inline constexpr std::string_view launchers_key_prefix = "7077177a";

struct UserKey {
  /// What to do if another rank has a different one.
  [[nodiscard]] std::string advice() const;

  std::string secret;  ///< Empty if there is none.
  std::string file{};  ///< Empty unless it is from there.
};

/// In the user's configuration folder, whether or not it exists.
std::string key_file_path();
/// Makes the file if there is none. Throws if others could read or change it.
UserKey read_key_file();

/// What ranks must have on every way in: `job_key`, or with `require_key` the file's.
UserKey required_key(const Settings& settings);
/// Where outsiders may record a handshake.
void warn_if_guessable(const UserKey& key);

}  // namespace tutti::core

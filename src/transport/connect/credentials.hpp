// What a rank needs in order to make links.
#pragma once

#include <string>

#include "settings/settings.hpp"

namespace tutti::core {

inline constexpr std::size_t job_id_length = 16;
inline constexpr std::size_t key_length = 64;

struct Credentials {
  /// Tells the job from all others. It is no secret.
  std::string job;
  /// Empty only if the job has no link over a network. Then the user alone decides who gets in.
  std::string key;
  Rank rank = 0;
  std::size_t buffer_size = 0;
  bool single_copy = false;
  Switch encrypt = Switch::automatic;
};

}  // namespace tutti::core

// Which launcher started this process, and what it offers for finding the other ranks.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "bootstrap/launcher_store.hpp"
#include "bootstrap/user_key.hpp"

namespace tutti::core {

/// The ways to meet are tried in the order of these fields. Every rank must arrive at the same one.
struct Launch {
  Place place;
  /// What gave the size, for messages.
  std::string origin;
  /// From the settings, unless they are an outer job's.
  std::string address;
  UserKey key;
  /// No other job on these hosts has it. It is no secret, and is empty if the launcher gives none.
  std::string job;
  bool one_host = false;
  std::function<std::unique_ptr<LauncherStore>(const Deadline&)> store;
  /// A host that all ranks know by name, and whether this is the one rank there that opens the hub.
  std::string host;
  std::optional<bool> opens_hub;
  /// What else would have led to the others, for messages.
  std::string sought;
};

/// Whether a launcher's variables make this process a rank. It starts no thread.
bool is_launched();

/// As the innermost launcher describes it. A process that has none is a job of one.
Launch find_launch(const Settings& settings, const Deadline& deadline);

}  // namespace tutti::core

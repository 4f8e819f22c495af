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
  std::string_view launcher;  ///< Its name in the table.
};

/// Whether a launcher's variables make this process a rank. It starts no thread.
bool is_launched();

/// What an MPI would take for this process's rank; nothing if no launcher of MPI jobs has given one.
std::optional<std::uint64_t> rank_in_mpi_job();

/// What the innermost launcher says without being asked, and no key. The size is zero if it gives none.
Launch describe_launch();

/// The hub on `launch.host` takes the first free one of these. They lie in `allowed`, unless that is empty.
PortRange hub_ports(const Launch& launch, PortRange allowed = {});

/// As the innermost launcher describes it. A process that has none is a job of one.
Launch find_launch(const Settings& settings, const Deadline& deadline);

}  // namespace tutti::core

// Judging where a job's ranks have been put.
#pragma once

#include "doctor/findings.hpp"
#include "settings/settings.hpp"
#include "topology/cores.hpp"
#include "topology/layout.hpp"

namespace tutti::cli {

/// Where one rank runs.
struct RankPlacement {
  std::string machine;  ///< As core::machine_identity.
  std::string host;
  std::string process_scope;  ///< Ranks for which it differs cannot read each other through the kernel.
  core::Cpus cpus;
  std::optional<double> quota;
};

std::string pack_own_placement(const core::Settings& settings);
RankPlacement unpack_placement(const std::string& text);

/// As the library groups them.
core::Layout hosts_of(const std::vector<RankPlacement>& placements);

Findings check_placement(const std::vector<RankPlacement>& placements);

}  // namespace tutti::cli

// Judging where a job's ranks have been put.
#pragma once

#include "doctor/findings.hpp"
#include "settings/settings.hpp"
#include "topology/cores.hpp"
#include "topology/layout.hpp"

namespace tutti::cli {

struct Seat {
  std::string machine;  ///< As core::machine_identity.
  std::string host;
  std::string fence;  ///< Ranks for which it differs cannot read each other through the kernel.
  core::Cpus cpus;
  std::optional<double> quota;
};

std::string pack_own_seat(const core::Settings& settings);
Seat unpack_seat(const std::string& text);

/// As the library groups them.
core::Layout hosts_of(const std::vector<Seat>& seats);

Findings check_placement(const std::vector<Seat>& seats);

}  // namespace tutti::cli

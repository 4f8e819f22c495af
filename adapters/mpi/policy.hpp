// What the settings and the surroundings say about which calls tutti takes. Written only as it starts.
#pragma once

#include <tutti/tutti.h>

#include "pass_through.hpp"

namespace tutti::mpi {

/// Under this, the MPIs send over TCP without waiting for the receiver.
inline constexpr std::uint64_t eager_limit = 65536;

/// Up to the limit itself, tutti would run a broadcast or reduce as `linear`, which loses to a tree between
/// hosts.
constexpr bool is_small(std::uint64_t bytes) { return bytes <= eager_limit; }

struct Policy {
  /// A receive count of a gather or scatter may be an upper bound, so no choice may depend on it.
  static constexpr const char* defaults = "timeout=none busy_wait=1000h gather=linear scatter=linear";

  void read_settings(const tutti_config& config);
  /// Whether the user has chosen its algorithm, in tutti's own settings.
  [[nodiscard]] bool is_named(Call call) const { return named[static_cast<std::size_t>(call)]; }
  /// Whether another library's setting has. In tutti that algorithm may wait, or forward, where MPI's does
  /// not.
  [[nodiscard]] bool is_inherited(Call call) const { return inherited[static_cast<std::size_t>(call)]; }
  /// For tutti_candidate.
  [[nodiscard]] std::uint32_t direct_operations() const;

  std::array<Reason, collective_count> always_passed{};
  std::array<bool, collective_count> named{};
  std::array<bool, collective_count> inherited{};
  bool deterministic = false;
  bool host_buffers = false;
  bool has_rdma = false;        ///< This rank's host.
  bool has_any_thread = false;  ///< All ranks have MPI_THREAD_MULTIPLE.
  bool has_one_thread = false;  ///< This rank is known not to.
  bool uses_mpi_between_hosts = false;
  bool uses_mpi_within_hosts = false;
  bool advances_over_mpi = false;  ///< tutti's own thread may use the transport `mpi`.
};

inline constinit Policy policy;

// Each speaks only for this rank.

/// tutti would read a GPU's memory as the host's, and one rank cannot pass a call on alone.
bool takes_device_buffers();
/// Whether ranks are to outlive a death. Only MPI can then say which calls fail on which ranks.
bool tolerates_faults();
bool has_rdma_device();

}  // namespace tutti::mpi

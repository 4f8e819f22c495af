// A mirror: the tutti communicator that serves one of MPI's, or one persistent request.
#pragma once

#include <tutti/tutti.h>

#include <optional>
#include <vector>

#include "topology.hpp"
#include "translation.hpp"

namespace tutti::mpi {

/// Calls in a row that MPI has refused on this rank: see refusals.hpp.
struct Refusal {
  tutti_operation operation;
  int root;                             ///< Negative if the root was what MPI refused.
  int sender;                           ///< Whose next call shows whether the others have made this one.
  std::vector<std::uint64_t> has_data;  ///< By rank: zero if its block was said to be empty, else one.
  std::uint64_t times = 0;
};

/// MPI lets one thread at a time make collectives on a communicator, so that thread owns all but `handle`.
struct Mirror {
  /// MPI's own collective, which runs `blocking.current`.
  [[nodiscard]] tutti_candidate direct();

  /// Whether tutti's own thread can do all of a call, while the program is elsewhere.
  [[nodiscard]] bool advances_in_background() const;

  std::atomic<Handle> handle = 0;  ///< Zero while it serves no communicator.
  Reason passes = Reason::none;    ///< Why it has no `comm`.
  tutti_comm* comm = nullptr;
  /// For non-blocking calls. MPIs match those apart from blocking ones, and programs such as mpi4py rely on
  /// that. Null if tutti's thread could not advance any.
  tutti_comm* nonblocking_comm = nullptr;
  int rank = 0;
  int size = 0;
  bool spans_hosts = false;
  bool has_rdma = false;       ///< All of its hosts.
  bool outlives_job = false;   ///< Its communicator is of a session, and MPI_Finalize ends the job.
  bool leaves_floats = false;  ///< MPI has reduced floats, in a call that need not wait for all ranks.
  std::vector<int> members;    ///< Their ranks in the world.
  std::int64_t id = 0;  ///< The same on all members, and on no other mirror. Zero if it must not serve again.

  std::array<std::uint8_t, TUTTI_BARRIER + 1> first_calls_left{};  ///< By operation: see first_calls.hpp.

  std::vector<Refusal> refusals;
  std::optional<Topology> topology;  ///< Read on first use.
  Translation blocking;              ///< Of its latest blocking call.
};

}  // namespace tutti::mpi

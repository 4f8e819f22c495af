// The tutti communicator behind each of MPI's, made at its first collective.
#pragma once

#include <tutti/tutti.h>

#include <vector>

#include "buffer.hpp"
#include "voice.hpp"

namespace tutti::mpi {

/// MPI lets one thread at a time make collectives on a communicator, so that thread owns all but `handle`.
struct Twin {
  /// MPI's own collective, which runs `current`.
  [[nodiscard]] tutti_candidate direct();

  std::atomic<Handle> handle = 0;  ///< Zero while it stands behind none.
  Reason passes = Reason::none;    ///< Why it has no `comm`.
  tutti_comm* comm = nullptr;
  int rank = 0;
  int size = 0;
  std::vector<int> members;  ///< Their ranks in the world.
  std::int64_t id = 0;  ///< The same on all members, and on no other twin. Zero if it must not serve again.

  const Invocation* current = nullptr;
  std::size_t reduced_bytes = 0;  ///< Of the input of `current`, if that reduces.
  bool ran_direct = false;
  int direct_code = 0;
  Blocks sent;
  Blocks received;
};

/// The twin of MPI_COMM_WORLD, whose `comm` is the job.
Twin& world_twin();
/// Once the world's twin has its `comm`.
void start_twins();
void destroy_twins();

/// MPI_Comm_free or MPI_Comm_disconnect. The program's attributes may make collectives as they are deleted,
/// and a twin that began then would never learn of the end.
int free_communicator(const Invocation& call);

/// Collective at the first call on a communicator. Null after an error, whose code is then in `code`; or if
/// the handle is invalid, which leaves `code` alone.
Twin* twin_of(Handle comm, int& code);

}  // namespace tutti::mpi

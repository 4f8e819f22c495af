// Finds the mirror of each MPI communicator, and sets it up where all ranks wait for each other anyway.
#pragma once

#include "mirror.hpp"

namespace tutti::mpi {

/// The mirror of MPI_COMM_WORLD, whose `comm` is the job.
Mirror& world_mirror();
/// Once the world's mirror has its `comm`.
void start_mirrors();
void destroy_mirrors();

/// MPI_Comm_free or MPI_Comm_disconnect. The program's attributes may make collectives as they are deleted,
/// and a mirror that began then would never learn of the end.
int free_communicator(const Invocation& call);

/// Local. A new one passes calls on until it has been set up. Null after an error, whose code is then in
/// `code`; or if the handle is null, which leaves `code` alone.
Mirror* mirror_of(Handle comm, int& code);

/// Collective, for a mirror that is not set up. Returns the one that takes its place, or itself. Unless it is
/// `needed`, ranks that have many already may leave it as it is. On an error, `code` is set.
Mirror& set_up(Mirror& mirror, bool needed, int& code);

}  // namespace tutti::mpi

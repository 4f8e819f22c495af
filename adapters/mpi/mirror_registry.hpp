// Finds the mirror of each MPI communicator, and sets it up where all ranks wait for each other anyway.
#pragma once

#include "mirror.hpp"

namespace tutti::mpi {

/// The mirror whose `comm` is the job: that of MPI_COMM_WORLD, or of the first communicator of a session.
Mirror& world_mirror();
/// Once that has its `comm`. It serves the program's `comm`, of which the other is a copy.
void start_mirrors(Handle comm, Handle private_comm);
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

/// Collective on the model's communicator. A mirror of the same ranks for one persistent request, since ranks
/// may start those in different orders. Null on all ranks if one `declines`, or has many mirrors already.
Mirror* make_request_mirror(const Mirror& model, bool declines, int& code);
void release_request_mirror(Mirror& mirror);

}  // namespace tutti::mpi

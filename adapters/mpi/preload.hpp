// The preload's life: from MPI_Init to MPI_Finalize, or from a session's first communicator to the end of the
// process. Each function that takes a call passes it on, and returns MPI's error code.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

/// Set once all else is in place, and cleared as MPI ends.
inline constinit std::atomic<bool> serving = false;

/// MPI_Init or MPI_Init_thread.
int initialise(const Invocation& call);
int begin_session(const Invocation& call);
int end_session(const Invocation& call);
/// Collective, for a communicator that was made from a group. Without MPI_Init, the first becomes tutti's
/// job.
int start_in_session(Handle comm);

/// Lets MPI move its own traffic on.
void keep_mpi_moving();

}  // namespace tutti::mpi

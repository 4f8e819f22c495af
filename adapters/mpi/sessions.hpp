// A program that uses only sessions has no MPI_COMM_WORLD, and no MPI_Finalize. The preload then has a
// session of its own, so that its communicators outlive any of the program's.
#pragma once

#include "library.hpp"

namespace tutti::mpi {

/// Collective. A communicator of the same ranks in the preload's session, which also gives `pmpi.self`. Zero
/// on all ranks if one fails.
Handle open_own_session(Handle comm);
bool has_own_session();
/// Runs what `at_finalize` has been given.
void close_own_session();

/// Runs `work` as MPI ends, while it still works, and before all that was registered earlier.
void at_finalize(void (*work)(void*), void* context);

}  // namespace tutti::mpi

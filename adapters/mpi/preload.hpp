// The preload's life, from MPI_Init to MPI_Finalize, and the way in for each call.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

/// MPI_Init or MPI_Init_thread.
int initialise(const Invocation& call);
/// A blocking collective.
int intercept(const Invocation& call, Word comm);
/// A call that makes a communicator, and puts it at `made`.
int construct(const Invocation& call, Word made);
/// A call that frees a communicator.
int watch_free(const Invocation& call);
/// Any other collective.
int count_and_pass(const Invocation& call);

}  // namespace tutti::mpi

// The way into libtutti_mpi.so, which holds all that knows MPI.
#pragma once

#include <tutti/tutti.h>

namespace tutti::core {

/// Zero stands for the world, and then the module loads and starts an MPI if the program has not.
tutti_comm* join_mpi(uintptr_t mpi_comm, const tutti_config* config);

}  // namespace tutti::core

// Makes a tutti job of the ranks of an MPI communicator.
#pragma once

#include <tutti/tutti.h>

#include <string>

#include "library.hpp"

namespace tutti::mpi {

/// An allgather on `*comm`.
tutti_exchange exchange_on(Handle* comm);

struct Joined {
  tutti_comm* comm = nullptr;
  tutti_status status = TUTTI_SUCCESS;
  std::string message;
  bool uses_mpi_between_hosts = false;
  bool uses_mpi_within_hosts = false;
};

/// Collective, and it fails on all ranks or on none. With `any_thread`, tutti's own thread may call MPI.
Joined join(Handle comm, tutti_config config, bool any_thread);

}  // namespace tutti::mpi

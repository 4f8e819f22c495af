// A rank's neighbours in a communicator.
#pragma once

#include <vector>

#include "library.hpp"

namespace tutti::mpi {

struct Topology {
  bool exists = false;
  bool is_cartesian = false;
  /// In the order of the blocks. The edge of a grid has MPI_PROC_NULL.
  std::vector<int> sources;
  std::vector<int> destinations;
};

Topology read_topology(Handle comm);

}  // namespace tutti::mpi

// Turns one of MPI's datatypes into a layout, by asking how it was made.
#pragma once

#include "core.hpp"
#include "library.hpp"

namespace tutti::mpi {

/// What MPI says about any datatype.
struct Bounds {
  std::int64_t size = -1;  ///< Negative if MPI would refuse it.
  std::int64_t extent = 0;
  std::int64_t start = 0;  ///< Of its lowest byte.
  std::int64_t span = 0;   ///< From there to the end of its highest.
};

Bounds bounds_of(Handle type);

struct Flattened {
  OwnedLayout layout;   ///< From `start` on, and repeated at the extent. Null if tutti cannot read the type.
  bool is_run = false;  ///< An element is one run of bytes, in the order in which MPI sends them.
};

/// For a type that has some bytes.
Flattened flatten(Handle type, const Bounds& bounds);

}  // namespace tutti::mpi

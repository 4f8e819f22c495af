// Warning when a program has ended and the preload intercepted nothing.
//
// The program takes the place of this process, so that signals, descriptors and its exit status need no
// go-between. The warning comes from the witness: a process that is not the program's child, and ends with
// the program or at its first collective. The preload sends the datagrams "started" (at MPI_Init) and
// "intercepted" to the abstract socket that LIBTUTTI_MPI_WITNESS names.
#pragma once

#include <string>

#include "launch/pipe.hpp"

namespace tutti::cli {

class Witness {
 public:
  /// Watches this process, which is about to become `program`. Only rank 0 has one, and only the outermost
  /// `tutti mpi`. The caller must have one thread.
  explicit Witness(const std::string& program);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  /// Runs only if the program could not be started: the witness then says nothing.
  ~Witness();

 private:
  Descriptor line_;
};

}  // namespace tutti::cli

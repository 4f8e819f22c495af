// Warning when a program has ended and the preload intercepted nothing.
//
// The program takes the place of this process, so that signals, descriptors and its exit status need no
// go-between. The warning comes from the monitor: a process that is not the program's child, and ends with
// the program or at its first collective. The preload sends the datagrams "started" (at MPI_Init) and
// "intercepted" to the abstract socket that LIBTUTTI_MPI_WITNESS names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/pipe.hpp"

namespace tutti::cli {

class InterceptionMonitor {
 public:
  /// Watches this process, which is about to become `program`. Only rank 0 has one, and only the outermost
  /// `tutti mpi`. `rank` is empty outside an MPI job. The caller must have one thread.
  InterceptionMonitor(const std::string& program, std::optional<std::uint64_t> rank);
  InterceptionMonitor(const InterceptionMonitor&) = delete;
  InterceptionMonitor& operator=(const InterceptionMonitor&) = delete;
  /// Runs only if the program could not be started: the monitor then says nothing.
  ~InterceptionMonitor();

 private:
  Descriptor sender_;
};

}  // namespace tutti::cli

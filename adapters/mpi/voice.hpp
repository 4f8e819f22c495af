// How the preload speaks: to the user, to the program's error handlers, to the report and to `tutti mpi`.
#pragma once

#include <tutti/tutti.h>

#include <string>

#include "invocation.hpp"

namespace tutti::mpi {

/// Why a call is passed on. Each follows from what MPI makes all ranks agree on, or from an error.
enum class Reason : std::uint8_t {
  none,
  not_blocking,
  neighbours,
  inter,
  outsiders,
  one_rank,
  being_freed,
  device_buffers,
  forced,
  empty,
  user_operator,
  location,
  arithmetic,
  invalid,
};

/// A line on standard error, in the form of tutti's log.
void say(const char* level, const std::string& text);
/// Calls the communicator's error handler, and returns the code if that returns.
int raise(Handle comm, const std::string& text, unsigned seconds_first = 0);

/// MPI_Wait, but one that lasts is not silent.
int await(Handle& request, int seconds, const char* warning);

/// Counts it for the report.
int pass(const Invocation& call, Reason reason);
void report_passed(tutti_comm* world);

/// Tells `tutti mpi`, if that started the program.
void tell_witness(const char* event);

}  // namespace tutti::mpi

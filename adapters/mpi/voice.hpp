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
  revoked,
  not_set_up,
  set_up_failed,
  summed_before,
  between_hosts,
  inherited_rule,
  unfit_rule,
  device_buffers,
  forced,
  empty,
  empty_block,
  user_operator,
  location,
  arithmetic,
  invalid,
};

/// A line on standard error, in the form of tutti's log.
void say(const char* level, const std::string& text);
/// Calls the communicator's error handler, and returns the code if that returns. The handler may end the job
/// and may cut the text short, so `say` it first.
int raise(Handle comm, const std::string& text);
/// Likewise, with one of MPI's own classes.
int raise(Handle comm, int error_class);

/// MPI_Wait, but one that lasts leaves the core to others, and gives the warning if there is one.
int await(Handle& request, int seconds = 0, const char* warning = nullptr);

/// Keeps this rank's first such warning for `finish_warnings`.
void warn_at_the_end(std::string text);
/// Waits for all ranks of `world`. The lowest that has kept a warning gives it, so that a job gets one.
void finish_warnings(Handle world);

/// Counts it for the report.
int pass(const Invocation& call, Reason reason);
void report_passed(tutti_comm* world);

/// Tells `tutti mpi`, if that started the program.
void tell_witness(const char* event);

}  // namespace tutti::mpi

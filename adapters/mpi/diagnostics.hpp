// Warnings and errors: for the user, for the program's error handlers and for `tutti mpi`.
#pragma once

#include <string>

#include "library.hpp"

namespace tutti::mpi {

/// A line on standard error, in the form of tutti's log.
void print_log(const char* level, const std::string& text);
/// Calls the communicator's error handler, and returns the code if that returns. The handler may end the job
/// and may cut the text short, so log it first.
int raise(Handle comm, const std::string& text);
/// Likewise, with one of MPI's own classes.
int raise(Handle comm, int error_class);

/// MPI_Wait, but one that lasts leaves the core to others, and gives the warning if there is one.
int await(Handle& request, int seconds = 0, const char* warning = nullptr);

/// Keeps this rank's first such warning for `finish_warnings`.
void warn_at_the_end(std::string text);
/// Waits for all ranks of `world`. The lowest that has kept a warning gives it, so that a job gets one.
void finish_warnings(Handle world);

/// Tells `tutti mpi`, if that started the program.
void notify_monitor(const char* event);

}  // namespace tutti::mpi

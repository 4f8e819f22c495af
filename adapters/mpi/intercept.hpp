// The way in for the collectives, and for the calls that make and free communicators.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

/// A collective: blocking, non-blocking and persistent.
int intercept(const Invocation& call, Word comm);
int intercept_start(const Invocation& call);
int intercept_init(const Invocation& call);
/// A call that makes a communicator, and puts it at `made`.
int construct(const Invocation& call, Word made);
/// A call that frees a communicator.
int watch_free(const Invocation& call);

}  // namespace tutti::mpi

// MPI's blocking collectives, translated. Whether one is taken over depends only on what MPI makes all ranks
// agree on: the communicator, the number of bytes, and a reduction's type and operator.
#pragma once

#include "core.hpp"
#include "diagnostics.hpp"
#include "first_calls.hpp"
#include "operations.hpp"
#include "refusals.hpp"

namespace tutti::mpi {

/// Whether no rank can finish it before all have begun, in any MPI.
bool waits_for_all(const Invocation& call);

/// Each returns MPI's error code.
int move_data(const Invocation& call, Mirror& mirror);
int reduce(const Invocation& call, Mirror& mirror);

/// Runs it, perhaps as `direct`. A refusal touches nothing.
inline tutti_status run(const Invocation& call, Mirror& mirror, const tutti_call& translated) {
  if (!mirror.refusals.empty()) [[unlikely]]
    catch_up(mirror, translated);
  mirror.current = &call;
  mirror.ran_direct = false;
  const tutti_status status = core.run(mirror.comm, &translated);
  if (mirror.first_calls_left[translated.operation] != 0 && status == TUTTI_SUCCESS) [[unlikely]]
    repeat_in_mpi(mirror, translated);
  return status;
}

/// Fails the communicator on all ranks, so that none waits for this one. But a call that MPI has refused as
/// `direct`, or that a setting has, leaves it working.
int fail(const Invocation& call, Mirror& mirror, tutti_status status, const char* why = core.last_error());

}  // namespace tutti::mpi

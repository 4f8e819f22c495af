// MPI's blocking collectives, translated. Whether one is taken over depends only on what MPI makes all ranks
// agree on: the communicator, the number of bytes, and a reduction's type and operator.
#pragma once

#include "core.hpp"
#include "first_calls.hpp"
#include "refusals.hpp"

namespace tutti::mpi {

tutti_operation operation_of(Call call);
/// The setting that picks its algorithm.
const char* setting_of(Call call);
/// Whether no rank can finish it before all have begun, in any MPI.
bool waits_for_all(const Invocation& call);

/// Each returns MPI's error code.
int move_data(const Invocation& call, Twin& twin);
int reduce(const Invocation& call, Twin& twin);

/// Runs it, perhaps as `direct`. A refusal touches nothing.
inline tutti_status run(const Invocation& call, Twin& twin, const tutti_call& translated) {
  if (!twin.refusals.empty()) [[unlikely]]
    catch_up(twin, translated);
  twin.current = &call;
  twin.ran_direct = false;
  const tutti_status status = core.run(twin.comm, &translated);
  if (twin.first_calls_left[translated.operation] != 0 && status == TUTTI_SUCCESS) [[unlikely]]
    repeat_in_mpi(twin, translated);
  return status;
}

/// Fails the communicator on all ranks, so that none waits for this one. But a call that MPI has refused as
/// `direct`, or that a setting has, leaves it working.
int fail(const Invocation& call, Twin& twin, tutti_status status, const char* why = core.last_error());

}  // namespace tutti::mpi

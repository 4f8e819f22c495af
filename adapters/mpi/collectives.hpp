// MPI's blocking collectives, translated. Whether one is taken over depends only on what MPI makes all ranks
// agree on: the communicator, the number of bytes, and a reduction's type and operator.
#pragma once

#include "core.hpp"
#include "twins.hpp"

namespace tutti::mpi {

tutti_operation operation_of(Call call);
/// The setting that picks its algorithm.
const char* setting_of(Call call);

/// Each returns MPI's error code.
int move_data(const Invocation& call, Twin& twin);
int reduce(const Invocation& call, Twin& twin);

/// Runs it, perhaps as `direct`. A refusal touches nothing.
inline tutti_status run(const Invocation& call, Twin& twin, const tutti_call& translated) {
  twin.current = &call;
  twin.ran_direct = false;
  twin.direct_code = 0;
  return core.run(twin.comm, &translated);
}

/// Fails the communicator on all ranks, so that none waits for this one.
int fail(const Invocation& call, Twin& twin, tutti_status status, const char* why = core.last_error());

}  // namespace tutti::mpi

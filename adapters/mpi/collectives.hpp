// MPI's collectives, translated. Whether one is taken over depends only on what MPI makes all ranks agree on:
// the communicator, the number of bytes, and a reduction's type and operator.
#pragma once

#include "core.hpp"
#include "diagnostics.hpp"
#include "first_calls.hpp"
#include "operations.hpp"
#include "refusals.hpp"

namespace tutti::mpi {

/// Whether no rank can finish it before all have begun, in any MPI.
bool waits_for_all(const Invocation& call);

/// Each fills in `translation`, or says why MPI keeps the call.
Reason translate(const Invocation& call, Mirror& mirror, Translation& translation);
Reason translate_movement(const Invocation& call, const Mirror& mirror, Translation& translation);
Reason translate_among_neighbours(const Invocation& call, Mirror& mirror, Translation& translation);
Reason translate_reduction(const Invocation& call, const Mirror& mirror, Translation& translation);

/// MPI_Alltoallw on one rank, which a parallel FFT makes along each axis that is not divided. False if it is
/// left to MPI.
bool copy_on_one_rank(const Invocation& call, Mirror& mirror);

/// For a call in which `direct` cannot compete: whether MPI is likely to be as fast.
bool is_as_fast_in_mpi(Call kind, const Mirror& mirror, std::uint64_t bytes);

/// These run a blocking call, and return MPI's error code. The last two have a short way for the usual ones.
int run_in_general(const Invocation& call, Mirror& mirror);
int move_data(const Invocation& call, Mirror& mirror);
int reduce(const Invocation& call, Mirror& mirror);

/// Runs it, perhaps as `direct`. A refusal touches nothing.
inline tutti_status run(const Invocation& call, Mirror& mirror, const tutti_call& translated) {
  if (!mirror.refusals.empty()) [[unlikely]]
    catch_up(mirror, translated);
  mirror.blocking.current = &call;
  mirror.blocking.ran_direct = false;
  const tutti_status status = core.run(mirror.comm, &translated);
  if (mirror.first_calls_left[translated.operation] != 0 && status == TUTTI_SUCCESS) [[unlikely]]
    repeat_in_mpi(mirror, translated);
  return status;
}

/// Fails the mirror on all ranks, so that none waits for this one, and tells the handler of `comm`. Either
/// may be gone, and is then null.
int fail(const Entry& entry, int rank, Mirror* mirror, Handle comm, tutti_status status, const char* why);
/// The same after `run`. But a call that MPI has refused as `direct`, or that a setting has, fails nothing.
int fail(const Invocation& call, Mirror& mirror, tutti_status status, const char* why = core.last_error());

}  // namespace tutti::mpi

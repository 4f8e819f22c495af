// An MPI builds its means for collectives lazily, and all ranks wait for each other as it does: MPICH from a
// communicator's fifth call, and Open MPI between hosts at the first of some kinds. If tutti took those
// calls, the wait would move to a later one that the MPI runs, where the program may not survive it. So each
// of a communicator's first calls is followed by a like one of the MPI's, on spare memory.
#pragma once

#include "mirror.hpp"

namespace tutti::mpi {

/// When the mirror begins to serve a communicator.
void expect_first_calls(Mirror& mirror);
/// After a call of tutti's whose kind has `first_calls_left`.
void repeat_in_mpi(Mirror& mirror, const tutti_call& call);

}  // namespace tutti::mpi

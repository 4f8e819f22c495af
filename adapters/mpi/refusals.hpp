// MPI may refuse a call on a rank that would only have received, while the others send and succeed. MPI then
// holds their messages for the next call of that kind, and other kinds go on. tutti matches calls by their
// number, so before another kind the rank must find out whether it is behind, and catch up.
#pragma once

#include "mirror.hpp"

namespace tutti::mpi {

/// Passes on a call on a communicator that tutti serves, and notes a refusal.
int pass(const Invocation& call, Mirror& mirror, Reason reason);
/// Before the next call that tutti takes, if there have been refusals.
void catch_up(Mirror& mirror, const tutti_call& next);

}  // namespace tutti::mpi

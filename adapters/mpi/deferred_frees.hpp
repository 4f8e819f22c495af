// A program may free a datatype or an operator while a request still uses it. MPI does not know of tutti's
// requests, so the preload puts such a free off until they have ended.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

void hold(Handle object);
void let_go(Handle object);
/// MPI_Type_free or MPI_Op_free.
int free_unless_held(const Invocation& call);

}  // namespace tutti::mpi

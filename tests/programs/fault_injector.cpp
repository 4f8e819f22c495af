// A preload with a fault, to show that the result checker can fail.
#include <mpi.h>

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return PMPI_Allreduce(in, out, count == 1024 ? count - 1 : count, type, op, comm);
}

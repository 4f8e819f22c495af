/* Starts MPI. With an argument it makes one collective call, and otherwise none. */
#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc > 1) MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}

// A member with the further steps init, sum and finalize, which are MPI's.
#include <mpi.h>

#include "member.hpp"

namespace {

bool take_mpi_step(const char* step) {
  if (std::strcmp(step, "init") == 0) return MPI_Init(nullptr, nullptr) == MPI_SUCCESS;
  if (std::strcmp(step, "finalize") == 0) return MPI_Finalize() == MPI_SUCCESS;
  if (std::strcmp(step, "sum") != 0) return take_step(step);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int sum = rank + 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  print_sum("mpi", rank, size, sum);
  return true;
}

}  // namespace

int main(int count, char** steps) {
  for (int i = 1; i < count; ++i) {
    if (!take_mpi_step(steps[i])) return 1;
  }
}

// What the programs of scenarios share.
#pragma once

#include <mpi.h>

#include <cstdio>

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__)

inline int rank = 0;
inline int size = 0;

inline void check(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "rank %d: wrong: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

inline int sum_of_ranks(MPI_Comm comm = MPI_COMM_WORLD) {
  int sum = -1;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}
inline bool sums_right(MPI_Comm comm = MPI_COMM_WORLD) { return sum_of_ranks(comm) == size * (size - 1) / 2; }

inline int class_of(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  return error_class;
}

// A rank of the launchers' tests. Each argument is a step, and each sum is printed.
#pragma once

#include <tutti/tutti.h>

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

inline void print_sum(const char* library, int rank, int size, int sum) {
  std::printf("%s: rank %d of %d has %d\n", library, rank, size, sum);
  std::fflush(stdout);
}

inline bool join_and_sum() {
  tutti_comm* world = nullptr;
  const bool joined = tutti_join(nullptr, &world) == TUTTI_SUCCESS;
  int sum = tutti_rank(world) + 1;
  if (!joined || tutti_allreduce(world, &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM) != TUTTI_SUCCESS) {
    std::fprintf(stderr, "error: %s\n", tutti_last_error());
    return false;
  }
  print_sum("tutti", tutti_rank(world), tutti_size(world), sum);
  return tutti_destroy(world) == TUTTI_SUCCESS;
}

/// The child runs the handlers of exit.
inline bool fork_and_exit() {
  if (fork() == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  int status = 0;
  return wait(&status) > 0 && status == 0;
}

inline bool print_launch_property(const char* name) {
  const char* value = nullptr;
  if (tutti_launch_property(name, &value) != TUTTI_SUCCESS) {
    std::fprintf(stderr, "error: %s\n", tutti_last_error());
    return false;
  }
  return std::puts(value) >= 0;
}

inline bool take_step(const char* step) {
  if (step[0] == '?') return print_launch_property(step + 1);
  if (std::strcmp(step, "join") == 0) return join_and_sum();
  // The launcher would end the other ranks before they could report.
  if (std::strcmp(step, "try") == 0) return !join_and_sum();
  return std::strcmp(step, "fork") == 0 && fork_and_exit();
}

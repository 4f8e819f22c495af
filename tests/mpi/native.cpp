// native single|multiple: a program that makes tutti communicators from MPI's. Rank 0 prints its host counts.
#include <mpi.h>
#include <tutti/tutti.hpp>

#include <cstdio>
#include <string>
#include <vector>

namespace {

void check(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "wrong: %s (%s)\n", what, tutti_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void check_sums(tutti::Communicator& own, MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  check(own.rank() == rank && own.size() == size, "the ranks are MPI's");
  for (const std::size_t count : {1, 300'000}) {
    std::vector data(count, rank);
    tutti::check(tutti_allreduce(own.handle(), data.data(), data.data(), count, TUTTI_INT32, TUTTI_SUM));
    check(data.back() == size * (size - 1) / 2, "the sum");
    tutti::check(tutti_broadcast(own.handle(), data.data(), count, TUTTI_INT32, 0));
    // The root makes no more calls until the others have their data.
    MPI_Barrier(comm);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  tutti_comm* refused = nullptr;
  const auto refuses = [&](MPI_Comm comm, const std::string& why) {
    return tutti_join_mpi((uintptr_t)comm, nullptr, &refused) != TUTTI_SUCCESS &&
           std::string(tutti_last_error()).find(why) != std::string::npos;
  };
  const bool refuses_early = refuses(MPI_COMM_WORLD, "MPI_Init has not been called");
  int level = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr,
                  std::string(argv[1]) == "single" ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  check(refuses_early && refuses(MPI_COMM_NULL, "intra-communicator"), "refusals");

  MPI_Comm part{};
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &part);
  // This one outlives MPI.
  tutti::Communicator world = tutti::join_mpi(MPI_COMM_WORLD);
  {
    tutti::Communicator pair = tutti::join_mpi(part);
    check_sums(pair, part);
    check_sums(world, MPI_COMM_WORLD);
    if (rank == 0) std::printf("hosts: %d\n", world.hosts());
  }
  MPI_Comm_free(&part);
  MPI_Finalize();
  return refuses(MPI_COMM_WORLD, "MPI_Finalize has been called") ? 0 : 1;
}

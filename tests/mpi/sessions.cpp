// sessions only|then_init|after_init|some_ranks: collectives on communicators that come from sessions.
#include <string>

#include "check.hpp"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
namespace {

MPI_Session open_session() {
  MPI_Session session{};
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  return session;
}

/// Of all ranks, or of the first two. Null on the others.
MPI_Comm communicator_in(MPI_Session session, const char* tag, bool has_two = false) {
  MPI_Group world{};
  MPI_Group members{};
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
  MPI_Group_rank(world, &rank);
  MPI_Group_size(world, &size);
  if (has_two) size = 2;
  int range[1][3] = {{0, size - 1, 1}};
  MPI_Group_range_incl(world, 1, range, &members);
  if (rank < size) MPI_Comm_create_from_group(members, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&members);
  MPI_Group_free(&world);
  return comm;
}

/// Two sums.
void use_and_free(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return;
  MPI_Comm copy{};
  MPI_Request request{};
  int count = 1;
  MPI_Comm_dup(comm, &copy);
  MPI_Iallreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm, &request);
  CHECK(sums_right(copy));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(count == size);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&comm);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string way = argv[1];
  if (way == "after_init") MPI_Init(nullptr, nullptr);
  MPI_Session first = open_session();
  MPI_Session second = open_session();
  use_and_free(communicator_in(first, "first", way == "some_ranks"));
  MPI_Session_finalize(&first);
  if (way == "then_init") MPI_Init(nullptr, nullptr);
  use_and_free(communicator_in(second, "second"));
  MPI_Session_finalize(&second);
  if (way.ends_with("init")) {
    CHECK(sums_right());
    MPI_Finalize();
  }
}
#else
int main() { return 1; }
#endif

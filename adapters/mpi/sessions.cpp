#include "sessions.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace tutti::mpi {
namespace {

struct OwnSession {
  Handle handle = 0;
  Handle comm = 0;
  Handle self = 0;
  Handle programs_self = 0;
  std::vector<std::pair<void (*)(void*), void*>> last_work;
};

constinit OwnSession* own_session = nullptr;

/// It frees the group. Zero on failure.
Handle communicator_of(Handle group, const char* tag) {
  Handle comm = 0;
  const int code = pmpi.Comm_create_from_group(group, tag, pmpi.no_info, pmpi.errors_return, &comm);
  pmpi.Group_free(&group);
  return code == 0 ? comm : 0;
}

}  // namespace

Handle open_own_session(Handle comm) {
  OwnSession session{.programs_self = pmpi.self};
  Handle world = 0;
  Handle self = 0;
  int rank = -1;
  if (pmpi.Session_init(pmpi.no_info, pmpi.errors_return, &session.handle) == 0 &&
      pmpi.Group_from_session_pset(session.handle, "mpi://WORLD", &world) == 0 &&
      pmpi.Group_from_session_pset(session.handle, "mpi://SELF", &self) == 0)
    pmpi.Group_rank(world, &rank);
  // Groups of different sessions must not be mixed, so the members tell their ranks.
  int size = 0;
  pmpi.Comm_size(comm, &size);
  std::vector<int> ranks(size);
  Handle request = 0;
  Status status;
  pmpi.Iallgather(&rank, sizeof rank, pmpi.byte, ranks.data(), sizeof rank, pmpi.byte, comm, &request);
  pmpi.Wait(&request, &status);
  Handle members = 0;
  if (std::ranges::min(ranks) >= 0 && pmpi.Group_incl(world, size, ranks.data(), &members) == 0)
    session.comm = communicator_of(members, "tutti.job");
  if (world != 0) pmpi.Group_free(&world);
  if (self != 0) session.self = communicator_of(self, "tutti.self");
  if (session.handle == 0) return 0;
  own_session = new OwnSession(std::move(session));
  pmpi.self = own_session->self;
  if (own_session->comm != 0) return own_session->comm;
  close_own_session();
  return 0;
}

bool has_own_session() { return own_session != nullptr; }

void close_own_session() {
  OwnSession& session = *own_session;
  for (; !session.last_work.empty(); session.last_work.pop_back())
    session.last_work.back().first(session.last_work.back().second);
  for (Handle* comm : {&session.comm, &session.self}) {
    if (*comm != 0) pmpi.Comm_free(comm);
  }
  pmpi.self = session.programs_self;
  pmpi.Session_finalize(&session.handle);
  delete std::exchange(own_session, nullptr);
}

void at_finalize(void (*work)(void*), void* context) {
  if (own_session != nullptr) return own_session->last_work.push_back({work, context});
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the newest first.
  const auto run = [](Handle, int, void* value, void* function) {
    reinterpret_cast<void (*)(void*)>(function)(value);
    return 0;
  };
  int key = 0;
  pmpi.Comm_create_keyval(never_copy, run, &key, reinterpret_cast<void*>(work));
  pmpi.Comm_set_attr(pmpi.self, key, context);
}

}  // namespace tutti::mpi

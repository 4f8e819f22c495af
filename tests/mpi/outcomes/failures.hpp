// Revoked communicators and dead ranks.
#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "calls.hpp"

namespace outcomes {

/// Open MPI 5 has these.
template <class... Parameters>
int extension(const char* name, Parameters... arguments) {
  return reinterpret_cast<int (*)(Parameters...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

inline void revoked() {
  MPI_Comm comm = copy_of_world();
  note_sum("a new communicator", comm);
  MPI_Barrier(MPI_COMM_WORLD);
  extension("MPIX_Comm_revoke", comm);
  Ints send(2 * size);
  Ints receive(2 * size);
  note("barrier", MPI_Barrier(comm));
  for (const Kinds& kinds : {movers, reductions}) {
    for (const std::string& kind : kinds)
      note(kind, make(kind, {send.data(), 2, MPI_INT, receive.data(), 2, MPI_INT}, comm));
  }
  MPI_Comm_free(&comm);
  comm = copy_of_world();
  note_sum("the next communicator", comm);
}

/// Rank 0 revokes, or the last rank dies, while the others wait for it.
inline void interrupted(bool by_death) {
  MPI_Comm comm = copy_of_world();
  // Unlike a barrier, an agreement is over on all ranks once it is on one.
  int flag = 1;
  extension("MPIX_Comm_agree", comm, &flag);
  if (rank == (by_death ? size - 1 : 0)) {
    usleep(100'000);
    by_death ? std::raise(SIGKILL) : extension("MPIX_Comm_revoke", comm);
  }
  // Which of the two errors a rank gets depends on who is first.
  const int code = MPI_Barrier(comm);
  extension("MPIX_Comm_revoke", comm);
  if (by_death) handled = 0;
  note("the barrier fails", by_death ? 0 : code, {code != 0 ? 1 : 0});
  MPI_Comm rest{};
  note("shrinking", extension("MPIX_Comm_shrink", comm, &rest));
  note_sum("shrinking", rest);
  if (!by_death) return;
  // After a death, Open MPI 5 hangs in about one MPI_Finalize of ten.
  extension("MPIX_Comm_agree", rest, &flag);
  std::_Exit(0);
}

}  // namespace outcomes

// What the scenarios share: making any collective, and writing down its outcome.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace outcomes {

using Ints = std::vector<int>;
using Collective = std::function<int(MPI_Comm)>;

#ifdef OPEN_MPI
constexpr bool is_open_mpi = true;
#else
constexpr bool is_open_mpi = false;
#endif

inline int rank = 0;
inline int size = 0;
inline int handled = 0;
inline int handled_code = 0;
inline FILE* transcript = nullptr;

inline void count_error(MPI_Comm* /*comm*/, int* code, ...) {
  ++handled;
  handled_code = *code;
}

/// The error's class, how often a handler has run since the last line, and the data in runs.
inline void note(const std::string& what, int code, const Ints& data = {}) {
  int error_class = 0;
  // MPICH returns success once a handler of the program's has run.
  MPI_Error_class(handled > 0 ? handled_code : code, &error_class);
  std::fprintf(transcript, "%s: class %d, handled %d:", what.c_str(), error_class, handled);
  for (auto run = data.begin(); run != data.end();) {
    const auto end = std::find_if(run, data.end(), [&](int value) { return value != *run; });
    std::fprintf(transcript, " %tdx%d", end - run, *run);
    run = end;
  }
  std::fprintf(transcript, "\n");
  std::fflush(transcript);
  handled = 0;
}

inline MPI_Comm copy_of_world() {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

inline MPI_Comm copy_made_without_waiting() {
  MPI_Comm comm{};
  MPI_Request request{};
  MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return comm;
}

inline void note_sum(const std::string& what, MPI_Comm comm) {
  Ints sum{-1};
  const int code = MPI_Allreduce(&rank, sum.data(), 1, MPI_INT, MPI_SUM, comm);
  note(what + ", then a sum", code, sum);
}

/// So many for each rank, and where they start.
struct Counts {
  explicit Counts(int each) : of(size, each), at(size) {
    std::exclusive_scan(of.begin(), of.end(), at.begin(), 0);
  }
  Ints of;
  Ints at;
};

/// What each kind of collective may be given. Each side has a buffer, a count for each block, and a type.
struct Arguments {
  void* send;
  int send_count;
  MPI_Datatype send_type;
  void* receive;
  int receive_count;
  MPI_Datatype receive_type;
  int root = 0;
  MPI_Op op = MPI_SUM;
};

inline int make(const std::string& kind, const Arguments& a, MPI_Comm comm) {
  const Counts sent(a.send_count);
  const Counts own_received(a.receive_count);
  // MPICH finds one buffer given twice only if the counts are one array too.
  const Counts& received = a.send_count == a.receive_count ? sent : own_received;
  const int *sc = sent.of.data(), *sd = sent.at.data(), *rc = received.of.data(), *rd = received.at.data();
  const auto [s, sn, st, r, rn, rt, root, op] = a;
  if (kind == "bcast") return MPI_Bcast(s, sn, st, root, comm);
  if (kind == "gather") return MPI_Gather(s, sn, st, r, rn, rt, root, comm);
  if (kind == "gatherv") return MPI_Gatherv(s, sn, st, r, rc, rd, rt, root, comm);
  if (kind == "scatter") return MPI_Scatter(s, sn, st, r, rn, rt, root, comm);
  if (kind == "scatterv") return MPI_Scatterv(s, sc, sd, st, r, rn, rt, root, comm);
  if (kind == "allgather") return MPI_Allgather(s, sn, st, r, rn, rt, comm);
  if (kind == "allgatherv") return MPI_Allgatherv(s, sn, st, r, rc, rd, rt, comm);
  if (kind == "alltoall") return MPI_Alltoall(s, sn, st, r, rn, rt, comm);
  if (kind == "alltoallv") return MPI_Alltoallv(s, sc, sd, st, r, rc, rd, rt, comm);
  if (kind == "alltoallw") {
    const Counts send_bytes(4 * sn);
    const Counts receive_bytes(4 * rn);
    return MPI_Alltoallw(s, sc, send_bytes.at.data(), std::vector(size, st).data(), r, rc,
                         receive_bytes.at.data(), std::vector(size, rt).data(), comm);
  }
  if (kind == "reduce") return MPI_Reduce(s, r, sn, st, op, root, comm);
  if (kind == "allreduce") return MPI_Allreduce(s, r, sn, st, op, comm);
  if (kind == "reduce_scatter") return MPI_Reduce_scatter(s, r, sc, st, op, comm);
  if (kind == "reduce_scatter_block") return MPI_Reduce_scatter_block(s, r, sn, st, op, comm);
  if (kind == "scan") return MPI_Scan(s, r, sn, st, op, comm);
  if (kind == "exscan") return MPI_Exscan(s, r, sn, st, op, comm);
  std::abort();
}

using Kinds = std::vector<std::string>;
inline const Kinds movers{"bcast",     "gather",     "gatherv",  "scatter",   "scatterv",
                          "allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw"};
inline const Kinds reductions{"reduce", "allreduce", "reduce_scatter", "reduce_scatter_block",
                              "scan",   "exscan"};

}  // namespace outcomes

// Ranks that finish their calls before another has begun.
#pragma once

#include <unistd.h>

#include "calls.hpp"

namespace outcomes {

/// Rank `late` makes its calls only once each of the `early` ranks has finished all of its own.
inline void race_ahead(const std::string& what, MPI_Comm comm, int calls, const Ints& early, int late,
                       const Collective& call) {
  int token = 0;
  int code = 0;
  for (const int other : rank == late ? early : Ints())
    MPI_Recv(&token, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int turn = 0; turn < calls; ++turn) code |= call(comm);
  if (std::ranges::count(early, rank) > 0) MPI_Send(&token, 1, MPI_INT, late, 0, MPI_COMM_WORLD);
  note(what, code);
}

/// The last rank is late. With the root at the right end, rank 0 does not need it.
inline void race_ahead_in_each(MPI_Comm comm, int calls, int count) {
  Ints send(count * size, 1);
  Ints receive(count * size);
  for (const std::string kind :
       {"bcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "scan", "exscan"}) {
    // MPICH's scans exchange in both directions.
    if (!is_open_mpi && kind.ends_with("scan")) continue;
    const bool inwards = kind.starts_with("gather") || kind == "reduce";
    const Arguments arguments{send.data(),           count, MPI_INT, receive.data(), count, MPI_INT,
                              inwards ? size - 1 : 0};
    race_ahead(kind, comm, calls, {inwards ? size - 2 : 0}, size - 1,
               [&](MPI_Comm on) { return make(kind, arguments, on); });
  }
}

inline void first_calls() {
  for (const auto& make_copy : {copy_of_world, copy_made_without_waiting}) {
    MPI_Comm comm = make_copy();
    race_ahead_in_each(comm, 1, 4);
    race_ahead("freeing", comm, 1, {0}, size - 1, [&](MPI_Comm) { return MPI_Comm_free(&comm); });
  }
}

/// Between the rounds the tuner may meet, and try other algorithms.
inline void steady_calls() {
  for (int round = 0; round < 150; ++round) {
    for (const int count : {4, 500}) race_ahead_in_each(MPI_COMM_WORLD, 2, count);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

/// Alone, an MPI is done with its own preparations after the first broadcast here.
inline void steady_broadcasts() {
  Ints data(500);
  const Collective broadcast = [&](MPI_Comm comm) { return MPI_Bcast(data.data(), 500, MPI_INT, 0, comm); };
  for (int call = 0; call < 5; ++call) MPI_Barrier(MPI_COMM_WORLD);
  Ints large(100'000);
  MPI_Bcast(large.data(), 100'000, MPI_INT, 0, MPI_COMM_WORLD);
  for (int round = 0; round < 3000; ++round) {
    race_ahead("bcast", MPI_COMM_WORLD, 1, {0}, size - 1, broadcast);
    // The tuner may meet in it, and the MPIs prepare nothing.
    MPI_Alltoall(data.data(), 1, MPI_INT, large.data(), 1, MPI_INT, MPI_COMM_WORLD);
  }
}

/// More than tutti's rings and its credit hold.
inline void long_runs() {
  race_ahead_in_each(MPI_COMM_WORLD, 20'000, 4);
  race_ahead_in_each(MPI_COMM_WORLD, 200, 500);
}

/// Among the ranks of each host, of which the last has two.
inline void long_run_on_a_host() {
  MPI_Comm comm{};
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  Ints data(100);
  race_ahead("bcast", comm, 2000, {size - 2}, size - 1,
             [&](MPI_Comm on) { return MPI_Bcast(data.data(), 100, MPI_INT, 0, on); });
  MPI_Comm_free(&comm);
}

inline void empty_blocks() {
  const int last = size - 1;
  Ints send(size, 1);
  Ints receive(size);
  Counts counts(1);
  counts.of[last] = 0;
  const int own = counts.of[rank];
  const int *of = counts.of.data(), *at = counts.at.data();
  const Ints none(size);
  race_ahead("gatherv", MPI_COMM_WORLD, 3, {0}, last, [&](MPI_Comm comm) {
    return MPI_Gatherv(send.data(), own, MPI_INT, receive.data(), of, at, MPI_INT, 0, comm);
  });
  race_ahead("scatterv", MPI_COMM_WORLD, 3, {last}, 0, [&](MPI_Comm comm) {
    return MPI_Scatterv(send.data(), of, at, MPI_INT, receive.data(), own, MPI_INT, 0, comm);
  });
  race_ahead("alltoallv", MPI_COMM_WORLD, 3, {0}, last, [&](MPI_Comm comm) {
    const int* both = rank == last ? none.data() : of;
    return MPI_Alltoallv(send.data(), both, at, MPI_INT, receive.data(), both, at, MPI_INT, comm);
  });
  // On more ranks, Open MPI itself waits.
  Ints only_first(size);
  only_first[0] = 1;
  race_ahead("allgatherv", MPI_COMM_WORLD, size == 3 ? 1 : 0, {0}, last, [&](MPI_Comm comm) {
    return MPI_Allgatherv(send.data(), only_first[rank], MPI_INT, receive.data(), only_first.data(), at,
                          MPI_INT, comm);
  });
  for (const std::string kind :
       {"bcast", "allgather", "allgatherv", "alltoallv", "allreduce", "reduce_scatter"}) {
    race_ahead(kind + " of nothing", MPI_COMM_WORLD, 3, {last}, 0, [&](MPI_Comm comm) {
      return make(kind, {send.data(), 0, MPI_INT, receive.data(), 0, MPI_INT}, comm);
    });
  }
}

}  // namespace outcomes

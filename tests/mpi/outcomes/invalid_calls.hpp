// Calls that the MPI refuses, or whose counts do not match.
#pragma once

#include "calls.hpp"

namespace outcomes {

/// Makes the invalid call a few times. The communicator must go on working.
inline void try_invalid(const std::string& fault, const Kinds& kinds,
                        const std::function<void(Arguments&, const std::string&)>& corrupt) {
  for (const std::string& kind : kinds) {
    MPI_Comm comm = copy_of_world();
    Ints send(16 * size, rank + 1);
    Ints receive(16 * size, -1);
    Arguments arguments{send.data(), 2, MPI_INT, receive.data(), 2, MPI_INT};
    corrupt(arguments, kind);
    for (int turn = 0; turn < 3; ++turn) note(kind + " with " + fault, make(kind, arguments, comm));
    note_sum(kind + " with " + fault, comm);
    // MPI may hold messages of the refused calls, and would give them to the next communicator.
  }
}

inline void bad_on_all_ranks() {
  MPI_Datatype gapped{};
  MPI_Datatype dense{};
  MPI_Type_vector(2, 1, 2, MPI_INT, &gapped);
  MPI_Type_contiguous(2, MPI_INT, &dense);
  for (const Kinds& kinds : {movers, reductions}) {
    // MPICH 5 crashes in such reductions.
    if (!is_open_mpi && kinds == reductions) continue;
    try_invalid("a negative count", kinds, [](auto& a, auto&) { a.send_count = a.receive_count = -1; });
    for (const int count : {0, 2}) {
      try_invalid(std::to_string(count) + " of no type", kinds, [&](auto& a, auto&) {
        a = {a.send, count, MPI_DATATYPE_NULL, a.receive, count, MPI_DATATYPE_NULL};
      });
    }
  }
  Kinds checked = movers;
  // There Open MPI does not look whether the receiver's type is committed.
  if (is_open_mpi) std::erase_if(checked, [](auto& kind) { return kind.starts_with("scatter"); });
  for (const MPI_Datatype type : {gapped, dense})
    try_invalid("a type not committed", checked,
                [&](auto& a, auto&) { a.send_type = a.receive_type = type; });
  try_invalid("a root too high", {"bcast", "gather", "gatherv", "scatter", "scatterv", "reduce"},
              [](auto& a, auto&) { a.root = size; });
  try_invalid("no operator", reductions, [](auto& a, auto&) { a.op = MPI_OP_NULL; });
  try_invalid("an unfit operator", reductions,
              [](auto& a, auto&) { a.op = MPI_BAND, a.send_type = MPI_FLOAT; });
  try_invalid("the result in place",
              {"allgather", "allgatherv", "alltoall", "alltoallv", "allreduce", "reduce_scatter", "scan"},
              [](auto& a, auto&) { a.receive = MPI_IN_PLACE; });
  for (const int count : {1, 2}) {
    try_invalid("one buffer of " + std::to_string(count) + " twice",
                {"allreduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan", "allgather",
                 "allgatherv", "alltoall", "alltoallv"},
                [&](auto& a, auto& kind) {
                  a.send_count = a.receive_count = count;
                  a.send = static_cast<int*>(a.receive) + (kind.starts_with("allgather") ? count * rank : 0);
                });
  }
  if (is_open_mpi)
    try_invalid("blocks of two sizes", {"alltoall", "alltoallv"},
                [](auto& a, auto&) { a.receive_count = 3; });
}

/// Each rank is the receiver in some of them, so each must find out that it has missed nothing.
inline void bad_calls_in_a_row() {
  MPI_Comm comm = copy_of_world();
  Ints send(size);
  Ints receive(size);
  for (int root = 0; root <= size; ++root) {
    for (const std::string kind : {"bcast", "gather", "scatter"})
      note(kind, make(kind, {send.data(), -1, MPI_INT, receive.data(), -1, MPI_INT, root}, comm));
  }
  note_sum("bad calls in a row", comm);
}

/// The ranks that only send succeed, and what they have sent is never received.
inline void bad_on_some_ranks() {
  try_invalid("one buffer twice", {"reduce", "gather", "gatherv"},
              [](auto& a, auto&) { a.send = a.receive; });
  try_invalid("the result in place", {"reduce", "gather", "gatherv"},
              [](auto& a, auto&) { a.receive = MPI_IN_PLACE; });
  try_invalid("a negative receive count", {"gather"}, [](auto& a, auto&) { a.receive_count = -1; });
  try_invalid("no type to receive", {"gather", "gatherv"},
              [](auto& a, auto&) { a.receive_type = MPI_DATATYPE_NULL; });
  try_invalid("no type on the receivers", {"bcast", "scatter", "scatterv"}, [](auto& a, auto&) {
    if (rank != 0) a.send_type = a.receive_type = MPI_DATATYPE_NULL;
  });
  try_invalid("a bad root on the last rank", {"bcast"},
              [](auto& a, auto&) { a.root = rank == size - 1 ? -7 : 0; });
  try_invalid("a bad root on the root", {"reduce", "gather"},
              [](auto& a, auto&) { a.root = rank == 0 ? size : 0; });
  // MPICH's scans exchange in both directions.
  if (is_open_mpi) {
    try_invalid("no operator on the last rank", {"scan", "exscan"},
                [](auto& a, auto&) { a.op = rank == size - 1 ? MPI_OP_NULL : MPI_SUM; });
  }

  // Here only the root makes the bad call, and then the right one or none.
  for (const bool repeats : {true, false}) {
    MPI_Comm comm = copy_of_world();
    Ints sum{-1};
    if (rank == 0) note("a lone reduce", MPI_Reduce(sum.data(), sum.data(), 1, MPI_INT, MPI_SUM, 0, comm));
    if (repeats) note("the right reduce", MPI_Reduce(&rank, sum.data(), 1, MPI_INT, MPI_SUM, 0, comm), sum);
    note_sum("a lone reduce", comm);
    MPI_Comm_free(&comm);
  }
}

/// Enough calls for the tuner to try every candidate.
inline void refused_every_time() {
  Ints data(4);
  int refused = 0;
  for (int call = 0; call < 20'000; ++call)
    refused += MPI_Allreduce(data.data(), data.data(), 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD) != 0 ? 1 : 0;
  note("allreduce from a buffer into itself", 0, {refused});
}

inline void upper_bounds() {
  MPI_Datatype spaced{};
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  // The larger ones take several slices.
  for (const auto& [count, room] : {std::pair{2, 100}, {2, 100'000}, {70'000, 100'000}}) {
    for (const std::string kind : {"gather", "gatherv", "scatter", "scatterv"}) {
      // In their trees the MPIs forward whole blocks, or pick algorithms that do not fit together.
      if (!kind.ends_with('v') && (size > 2 || (kind == "gather" && room / count > 100))) continue;
      for (const MPI_Datatype type : {MPI_INT, spaced}) {
        for (const bool root_is_exact : {false, true}) {
          const bool gathers = kind.starts_with("gather");
          const bool is_exact = root_is_exact && rank == 0;
          Ints send(room * size, rank + 1);
          Ints receive(2 * room * size, -1);
          const int code = make(kind,
                                {send.data(), is_exact && gathers ? room : count, MPI_INT, receive.data(),
                                 is_exact && !gathers ? count : room, type},
                                MPI_COMM_WORLD);
          std::ranges::sort(type == spaced ? receive : send);
          note(kind + " of " + std::to_string(count) + " into " + std::to_string(room), code, receive);
        }
      }
    }
  }
  note_sum("upper bounds", MPI_COMM_WORLD);
}

/// The room takes several slices, and the data only one.
inline void roomy_alltoallv() {
  Counts sent(10);
  Counts room(100'000);
  sent.of[rank] = room.of[rank] = 0;
  Ints send(10 * size, rank + 1);
  Ints receive(100'000 * size, -1);
  const int code = MPI_Alltoallv(send.data(), sent.of.data(), sent.at.data(), MPI_INT, receive.data(),
                                 room.of.data(), room.at.data(), MPI_INT, MPI_COMM_WORLD);
  note("alltoallv into more room", code, receive);
  note_sum("alltoallv into more room", MPI_COMM_WORLD);
}

inline void too_little_room() {
  for (const std::string kind : {"gatherv", "scatterv", "scatter"}) {
    // MPICH's gatherv says MPI_ERR_IN_STATUS, and Intel's scatter nothing.
    if (!is_open_mpi && kind != "scatterv") continue;
    MPI_Comm comm = copy_of_world();
    Ints send(4 * size, rank + 1);
    Ints receive(4 * size, -1);
    const bool gathers = kind == "gatherv";
    // The root's own block fits, or the MPIs would stop before they had served the others.
    const int send_count = gathers && rank != 1 ? 2 : 3;
    const int receive_count = !gathers && rank != 1 ? 3 : 2;
    note(kind + " with too little room",
         make(kind, {send.data(), send_count, MPI_INT, receive.data(), receive_count, MPI_INT}, comm));
    note_sum(kind, comm);
  }
}

}  // namespace outcomes

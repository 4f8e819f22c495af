// What calls write, and what they leave alone.
#pragma once

#include <sys/mman.h>

#include <array>

#include "calls.hpp"

namespace outcomes {

/// No call may write to a buffer that it only reads, even the same bytes.
inline void read_only_inputs() {
  for (const int count : {2, 40'000}) {
    const std::size_t bytes = sizeof(int) * count * size;
    auto* send = static_cast<int*>(mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::fill_n(send, count * size, rank + 1);
    mprotect(send, bytes, PROT_READ);
    for (const Kinds& kinds : {movers, reductions}) {
      for (const std::string& kind : kinds) {
        Ints receive(count * size, -1);
        Arguments arguments{send, count, MPI_INT, receive.data(), count, MPI_INT};
        if (kind == "bcast" && rank != 0) arguments.send = receive.data();
        const int code = make(kind, arguments, MPI_COMM_WORLD);
        note(kind, code, receive);
        if (!kind.starts_with("scatter")) continue;
        if (rank == 0) arguments.receive = MPI_IN_PLACE;
        note(kind + " in place", make(kind, arguments, MPI_COMM_WORLD));
      }
    }
    munmap(send, bytes);
  }
}

/// On rank 0, Open MPI uses the rest of the vector for the whole sum.
inline void tails_in_place() {
  for (const std::string kind : {"reduce_scatter", "reduce_scatter_block"}) {
    for (const int count : {1, 50'000}) {
      Ints data(count * size);
      for (int i = 0; i < count * size; ++i) data[i] = 1 + i / count;
      const int code =
          make(kind, {MPI_IN_PLACE, count, MPI_INT, data.data(), count, MPI_INT}, MPI_COMM_WORLD);
      if (rank == 0) data.resize(count);
      note(kind + " in place", code, data);
    }
  }
}

inline void lone_truth_values() {
  const Ints five{5};
  for (const std::string kind : {"scan", "exscan"}) {
    Ints result{-1};
    const int code =
        make(kind, {const_cast<int*>(five.data()), 1, MPI_INT, result.data(), 1, MPI_INT, 0, MPI_LOR},
             MPI_COMM_WORLD);
    note(kind, code, result);
  }
}

inline void predefined_types() {
  std::array<MPI_Datatype, 3> types{};
  MPI_Type_create_f90_real(15, MPI_UNDEFINED, types.data());
  MPI_Type_create_f90_complex(6, MPI_UNDEFINED, &types[1]);
  MPI_Type_create_f90_integer(9, &types[2]);
  for (const MPI_Datatype type : types) {
    for (int turn = 0; turn < 3; ++turn) {
      MPI_Datatype pair{};
      MPI_Type_contiguous(2, type, &pair);
      MPI_Type_commit(&pair);
      Ints data(4, rank);
      const int code = MPI_Bcast(data.data(), 1, pair, 0, MPI_COMM_WORLD);
      note("a pair of Fortran's numbers", code | MPI_Type_free(&pair), data);
    }
  }
}

/// Each result is noted as whether it has the bits of the first of its kind.
inline void sums_repeat() {
  for (const auto& make_copy : {copy_of_world, copy_made_without_waiting}) {
    MPI_Comm comm = make_copy();
    std::vector<float> send(64 * size);
    for (int i = 0; i < 64 * size; ++i)
      send[i] = (i + rank) % 3 == 0 ? 1e8F / float(i + rank + 1) : 1.1F * float(i);
    std::map<std::string, std::vector<float>> firsts;
    for (int round = 0; round < 3; ++round) {
      for (const std::string kind : {"reduce", "scan", "exscan", "reduce_scatter", "allreduce"}) {
        std::vector<float> sum(64 * size);
        const int code = make(kind, {send.data(), 64, MPI_FLOAT, sum.data(), 64, MPI_FLOAT, size - 1}, comm);
        note(kind + " repeats", code, {firsts.try_emplace(kind, sum).first->second == sum ? 1 : 0});
      }
    }
    MPI_Comm_free(&comm);
  }
}

}  // namespace outcomes

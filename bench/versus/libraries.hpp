// The two sides of a pair, behind one interface. Each is called through its plainest blocking functions.
#pragma once

#include <mpi.h>
#include <tutti/tutti.hpp>

namespace versus {

/// MPI's default error handler ends the job, so its results need no check.
template <bool preloaded>
struct MpiCalls {
  static constexpr bool is_preloaded = preloaded;
  /// In place, reduce_scatter leaves its result at the start of the vector.
  static constexpr bool scatters_to_front = true;

  static void allreduce(const float* in, float* out, int count, bool in_place) {
    (preloaded ? MPI_Allreduce : PMPI_Allreduce)(input(in, in_place), out, count, MPI_FLOAT, MPI_SUM,
                                                 MPI_COMM_WORLD);
  }
  static void reduce_scatter(const float* in, float* out, int block, bool in_place) {
    (preloaded ? MPI_Reduce_scatter_block : PMPI_Reduce_scatter_block)(input(in, in_place), out, block,
                                                                       MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  static void allgather(const float* in, float* out, int block, bool in_place) {
    (preloaded ? MPI_Allgather : PMPI_Allgather)(input(in, in_place), block, MPI_FLOAT, out, block, MPI_FLOAT,
                                                 MPI_COMM_WORLD);
  }
  static void alltoall(const float* in, float* out, int block, bool in_place) {
    (preloaded ? MPI_Alltoall : PMPI_Alltoall)(input(in, in_place), block, MPI_FLOAT, out, block, MPI_FLOAT,
                                               MPI_COMM_WORLD);
  }
  static void broadcast(float* data, int count, int root) {
    (preloaded ? MPI_Bcast : PMPI_Bcast)(data, count, MPI_FLOAT, root, MPI_COMM_WORLD);
  }
  static void send(const float* in, int count, int to) {
    (preloaded ? MPI_Send : PMPI_Send)(in, count, MPI_FLOAT, to, 0, MPI_COMM_WORLD);
  }
  static void receive(float* out, int count, int from) {
    (preloaded ? MPI_Recv : PMPI_Recv)(out, count, MPI_FLOAT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  /// An MPI may return with sends still queued, and moves them only inside another call.
  static void progress() {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }

 private:
  static const void* input(const float* in, bool in_place) { return in_place ? MPI_IN_PLACE : in; }
};

using Mpi = MpiCalls<false>;
using Preload = MpiCalls<true>;

/// tutti sees from the pointers whether a call is in place.
struct Tutti {
  static constexpr bool scatters_to_front = false;

  void allreduce(const float* in, float* out, int count, bool /*in_place*/) const {
    tutti::check(tutti_allreduce(comm, in, out, count, TUTTI_FLOAT32, TUTTI_SUM));
  }
  void reduce_scatter(const float* in, float* out, int block, bool /*in_place*/) const {
    tutti::check(tutti_reduce_scatter(comm, in, out, block, TUTTI_FLOAT32, TUTTI_SUM));
  }
  void allgather(const float* in, float* out, int block, bool /*in_place*/) const {
    tutti::check(tutti_allgather(comm, in, out, block, TUTTI_FLOAT32));
  }
  void alltoall(const float* in, float* out, int block, bool /*in_place*/) const {
    tutti::check(tutti_alltoall(comm, in, out, block, TUTTI_FLOAT32));
  }
  void broadcast(float* data, int count, int root) const {
    tutti::check(tutti_broadcast(comm, data, count, TUTTI_FLOAT32, root));
  }
  void send(const float* in, int count, int to) const {
    tutti::check(tutti_send(comm, in, count, TUTTI_FLOAT32, to, 0));
  }
  void receive(float* out, int count, int from) const {
    tutti::check(tutti_receive(comm, out, count, TUTTI_FLOAT32, from, 0, nullptr));
  }

  /// tutti's own thread finishes whatever a call leaves behind.
  static void progress() {}

  tutti_comm* comm;
};

}  // namespace versus

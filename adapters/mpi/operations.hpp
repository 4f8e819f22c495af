// Which of tutti's operations serves each of MPI's collectives.
#pragma once

#include <tutti/tutti.h>

#include "invocation.hpp"

namespace tutti::mpi {

struct Operation {
  tutti_operation operation;
  const char* setting;  ///< It picks the algorithm.
};

/// In the order of Call.
inline constexpr auto operations_by_call = std::to_array<Operation>({
    {TUTTI_BARRIER, "barrier"},
    {TUTTI_BROADCAST, "broadcast"},
    {TUTTI_GATHER, "gather"},
    {TUTTI_GATHERV, "gatherv"},
    {TUTTI_SCATTER, "scatter"},
    {TUTTI_SCATTERV, "scatterv"},
    {TUTTI_ALLGATHER, "allgather"},
    {TUTTI_ALLGATHERV, "allgatherv"},
    {TUTTI_ALLTOALL, "alltoall"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_ALLTOALLV, "alltoallv"},
    {TUTTI_REDUCE, "reduce"},
    {TUTTI_ALLREDUCE, "allreduce"},
    {TUTTI_REDUCE_SCATTERV, "reduce_scatterv"},
    {TUTTI_REDUCE_SCATTER, "reduce_scatter"},
    {TUTTI_SCAN, "scan"},
    {TUTTI_EXSCAN, "exscan"},
});
static_assert(operations_by_call.size() == collective_count);

inline tutti_operation operation_of(Call call) {
  return operations_by_call[static_cast<std::size_t>(call)].operation;
}
inline const char* setting_of(Call call) {
  return operations_by_call[static_cast<std::size_t>(call)].setting;
}

}  // namespace tutti::mpi

#include "first_calls.hpp"

#include <algorithm>

#include "policy.hpp"

namespace tutti::mpi {

void expect_first_calls(Mirror& mirror) {
  // The default of MPIR_CVAR_POSIX_NUM_COLLS_THRESHOLD.
  constexpr std::uint8_t mpichs_threshold = 5;
  const std::uint8_t once = mirror.spans_hosts ? 1 : 0;
  mirror.first_calls_left[TUTTI_ALLGATHER] = once;
  for (const tutti_operation operation : {TUTTI_BARRIER, TUTTI_BROADCAST, TUTTI_REDUCE, TUTTI_ALLREDUCE})
    mirror.first_calls_left[operation] = pmpi.vendor == Vendor::mpich ? mpichs_threshold : once;
}

[[gnu::cold]] void repeat_in_mpi(Mirror& mirror, const tutti_call& call) {
  --mirror.first_calls_left[call.operation];
  if (mirror.blocking.ran_direct) return;
  // A call of the same size takes the same tree.
  const int count = static_cast<int>(std::min(call.buffers->count * size_of(call.type), eager_limit));
  std::vector<std::int64_t> spare(count / 4 + mirror.size + 4);
  std::int64_t* const other = &spare[count / 8 + 1];
  const Handle comm = mirror.handle;
  switch (call.operation) {
    case TUTTI_BROADCAST:
      pmpi.Bcast(spare.data(), count, pmpi.byte, call.rank, comm);
      break;
    case TUTTI_REDUCE:
      pmpi.Reduce(spare.data(), other, count, pmpi.byte, pmpi.bitwise_or, call.rank, comm);
      break;
    case TUTTI_ALLREDUCE:
      pmpi.Allreduce(spare.data(), other, 1, pmpi.int64, pmpi.max, comm);
      break;
    case TUTTI_ALLGATHER:
      pmpi.Allgather(spare.data(), 1, pmpi.int64, other, 1, pmpi.int64, comm);
      break;
    default:
      pmpi.Barrier(comm);
  }
}

}  // namespace tutti::mpi

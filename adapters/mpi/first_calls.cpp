#include "first_calls.hpp"

#include <algorithm>

#include "policy.hpp"

namespace tutti::mpi {

void expect_first_calls(Twin& twin) {
  // The default of MPIR_CVAR_POSIX_NUM_COLLS_THRESHOLD.
  constexpr std::uint8_t mpichs_threshold = 5;
  const std::uint8_t once = twin.spans_hosts ? 1 : 0;
  twin.first_calls_left[TUTTI_ALLGATHER] = once;
  for (const tutti_operation operation : {TUTTI_BARRIER, TUTTI_BROADCAST, TUTTI_REDUCE, TUTTI_ALLREDUCE})
    twin.first_calls_left[operation] = beneath.abi == Abi::mpich ? mpichs_threshold : once;
}

[[gnu::cold]] void repeat_in_mpi(Twin& twin, const tutti_call& call) {
  --twin.first_calls_left[call.operation];
  if (twin.ran_direct) return;
  // A call of the same size takes the same tree.
  const int count = static_cast<int>(std::min(call.buffers->count * size_of(call.type), eager_limit));
  std::vector<std::int64_t> spare(count / 4 + twin.size + 4);
  std::int64_t* const other = &spare[count / 8 + 1];
  const Handle comm = twin.handle;
  switch (call.operation) {
    case TUTTI_BROADCAST:
      beneath.Bcast(spare.data(), count, beneath.byte, call.rank, comm);
      break;
    case TUTTI_REDUCE:
      beneath.Reduce(spare.data(), other, count, beneath.byte, beneath.bitwise_or, call.rank, comm);
      break;
    case TUTTI_ALLREDUCE:
      beneath.Allreduce(spare.data(), other, 1, beneath.int64, beneath.max, comm);
      break;
    case TUTTI_ALLGATHER:
      beneath.Allgather(spare.data(), 1, beneath.int64, other, 1, beneath.int64, comm);
      break;
    default:
      beneath.Barrier(comm);
  }
}

}  // namespace tutti::mpi

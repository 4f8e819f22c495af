#include "collectives.hpp"

namespace tutti::mpi {

tutti_operation operation_of(Call call) {
  static constexpr std::array operations{
      TUTTI_BARRIER,   TUTTI_BROADCAST, TUTTI_GATHER,     TUTTI_GATHERV,         TUTTI_SCATTER,
      TUTTI_SCATTERV,  TUTTI_ALLGATHER, TUTTI_ALLGATHERV, TUTTI_ALLTOALL,        TUTTI_ALLTOALLV,
      TUTTI_ALLTOALLV, TUTTI_REDUCE,    TUTTI_ALLREDUCE,  TUTTI_REDUCE_SCATTERV, TUTTI_REDUCE_SCATTER,
      TUTTI_SCAN,      TUTTI_EXSCAN};
  static_assert(operations.size() == static_cast<std::size_t>(Call::Exscan) + 1);
  return operations[static_cast<std::size_t>(call)];
}

int fail(const Invocation& call, Twin& twin, const std::string& why) {
  const std::string text = name_of(call.entry.call) + (" on rank " + std::to_string(twin.rank)) + ": " + why;
  core.abort(twin.comm, text.c_str());
  twin.id = 0;
  return raise(twin.handle, text);
}

}  // namespace tutti::mpi

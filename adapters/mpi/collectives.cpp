#include "collectives.hpp"

#include <cctype>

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

const char* setting_of(Call call) {
  static constexpr std::array<const char*, TUTTI_BARRIER + 1> setting_names{"allreduce",
                                                                            "reduce",
                                                                            "broadcast",
                                                                            "allgather",
                                                                            "allgatherv",
                                                                            "reduce_scatter",
                                                                            "reduce_scatterv",
                                                                            "reduce_scatter_padded",
                                                                            "alltoall",
                                                                            "alltoallv",
                                                                            "gather",
                                                                            "gatherv",
                                                                            "scatter",
                                                                            "scatterv",
                                                                            "scan",
                                                                            "exscan",
                                                                            "barrier"};
  return setting_names[operation_of(call)];
}

[[gnu::noinline]] int fail(const Invocation& call, Twin& twin, tutti_status status, const char* why) {
  std::string text = name_of(call.entry.call) + (" on rank " + std::to_string(twin.rank)) + ": " + why;
  core.abort(twin.comm, text.c_str());
  twin.id = 0;
  if (status == TUTTI_ERROR_MISMATCH || status == TUTTI_ERROR_ARGUMENT) {
    std::string variable = setting_of(call.entry.call);
    for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
    text += "; if the program relies on its MPI to allow this, set TUTTI_" + variable + "=direct";
  }
  // A launcher that has lost a rank ends the job with that rank's status, unless an abort comes first.
  return raise(twin.handle, text, status == TUTTI_ERROR_PEER ? 2 : 0);
}

}  // namespace tutti::mpi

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

bool waits_for_all(const Invocation& call) {
  const auto has_data = [&](int count) {
    return call.count(call.words[count]) > 0 && datatype_of(call.words[count + 1]).size > 0;
  };
  switch (call.entry.call) {
    case Call::Barrier:
      return true;
    case Call::Allreduce:
    case Call::Reduce_scatter_block:
      return has_data(2);
    case Call::Allgather:
    case Call::Alltoall:
      return has_data(4) && (call.words[0] == beneath.in_place || has_data(1));
    default:
      return false;
  }
}

[[gnu::noinline]] int fail(const Invocation& call, Twin& twin, tutti_status status, const char* why) {
  twin.redirected.clear();
  if (twin.ran_direct && twin.direct_code != 0) return twin.direct_code;
  std::string text = name_of(call.entry.call) + (" on rank " + std::to_string(twin.rank)) + ": " + why;
  if (status == TUTTI_ERROR_SETTING) {
    warn_at_the_end("MPI kept " + text);
    return pass(call, Reason::unfit_rule);
  }
  core.abort(twin.comm, text.c_str());
  twin.id = 0;
  if (status == TUTTI_ERROR_MISMATCH || status == TUTTI_ERROR_ARGUMENT) {
    std::string variable = setting_of(call.entry.call);
    for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
    text += "; if the program relies on its MPI to allow this, set TUTTI_" + variable + "=direct";
  }
  say("error", text);
  // What follows a death is for MPI to say: its launcher ends the job with that rank's status, or it gives
  // its own error. If all ranks live, each fails and comes here.
  if (const int code = status == TUTTI_ERROR_PEER ? beneath.Barrier(twin.handle) : 0; code != 0) return code;
  return raise(twin.handle, text);
}

}  // namespace tutti::mpi

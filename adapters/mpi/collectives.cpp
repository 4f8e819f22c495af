#include "collectives.hpp"

#include <cctype>

namespace tutti::mpi {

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
      return has_data(4) && (call.words[0] == pmpi.in_place || has_data(1));
    default:
      return false;
  }
}

[[gnu::noinline]] int fail(const Invocation& call, Mirror& mirror, tutti_status status, const char* why) {
  mirror.redirected.clear();
  if (mirror.ran_direct && mirror.direct_code != 0) return mirror.direct_code;
  std::string text = name_of(call.entry.call) + (" on rank " + std::to_string(mirror.rank)) + ": " + why;
  if (status == TUTTI_ERROR_SETTING) {
    warn_at_the_end("MPI kept " + text);
    return pass(call, Reason::unfit_rule);
  }
  core.abort(mirror.comm, text.c_str());
  mirror.id = 0;
  if (status == TUTTI_ERROR_MISMATCH || status == TUTTI_ERROR_ARGUMENT) {
    std::string variable = setting_of(call.entry.call);
    for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
    text += "; if the program relies on its MPI to allow this, set TUTTI_" + variable + "=direct";
  }
  print_log("error", text);
  // What follows a death is for MPI to say: its launcher ends the job with that rank's status, or it gives
  // its own error. If all ranks live, each fails and comes here.
  if (const int code = status == TUTTI_ERROR_PEER ? pmpi.Barrier(mirror.handle) : 0; code != 0) return code;
  return raise(mirror.handle, text);
}

}  // namespace tutti::mpi

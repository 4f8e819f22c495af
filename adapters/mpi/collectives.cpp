#include "collectives.hpp"

#include <cctype>

#include "policy.hpp"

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

bool is_as_fast_in_mpi(Call kind, const Mirror& mirror, std::uint64_t bytes) {
  return mirror.spans_hosts && !policy.is_named(kind) && (bytes < eager_limit || mirror.has_rdma);
}

Reason translate(const Invocation& call, Mirror& mirror, Translation& translation) {
  const Call kind = call.entry.call;
  translation.reset(call.entry, mirror.rank, mirror.size);
  const Reason reason = is_reduction(kind)          ? translate_reduction(call, mirror, translation)
                        : is_among_neighbours(kind) ? translate_among_neighbours(call, mirror, translation)
                                                    : translate_movement(call, mirror, translation);
  if (reason != Reason::none || call.entry.style == Style::blocking) return reason;
  if (mirror.outlives_job) return Reason::session;
  if (!mirror.advances_in_background()) return Reason::transport_thread;
  if (call.entry.style == Style::nonblocking && mirror.nonblocking_comm == nullptr) return Reason::no_mirror;
  if (translation.op.programs != 0 && !policy.has_any_thread) return Reason::operator_thread;
  const bool must_repeat = is_reduction(kind) && policy.deterministic;
  return !must_repeat && is_as_fast_in_mpi(kind, mirror, translation.agreed_bytes) ? Reason::no_gain
                                                                                   : Reason::none;
}

[[gnu::noinline]] int run_in_general(const Invocation& call, Mirror& mirror) {
  Translation& translation = mirror.blocking;
  const bool repeats = translation.record.matches(call);
  if (const Reason reason = repeats ? Reason::none : translate(call, mirror, translation);
      reason != Reason::none)
    return pass(call, mirror, reason);
  translation.ran_direct = false;
  translation.reduced_bytes = translation.agreed_bytes;
  tutti_status status = TUTTI_ERROR_ARGUMENT;
  // MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
  for (const bool copies : {false, true}) {
    if (const char* why_not = repeats && !copies ? nullptr : translation.place(copies))
      return fail(call, mirror, TUTTI_ERROR_SYSTEM, why_not);
    translation.load();
    status = run(call, mirror, translation.call);
    if (status != TUTTI_ERROR_ARGUMENT || translation.ran_direct) break;
  }
  if (!repeats && status == TUTTI_SUCCESS) translation.record.finish(call);
  const int error = status != TUTTI_SUCCESS || translation.ran_direct ? 0 : translation.store();
  translation.trim();
  return status != TUTTI_SUCCESS ? fail(call, mirror, status) : error != 0 ? raise(mirror.handle, error) : 0;
}

[[gnu::noinline]] int fail(const Entry& entry, int rank, Mirror* mirror, Handle comm, tutti_status status,
                           const char* why) {
  std::string text = entry.title() + (" on rank " + std::to_string(rank)) + ": " + why;
  if (mirror != nullptr) {
    core.abort(entry.style == Style::nonblocking ? mirror->nonblocking_comm : mirror->comm, text.c_str());
    mirror->id = 0;
  }
  if (status == TUTTI_ERROR_MISMATCH || status == TUTTI_ERROR_ARGUMENT) {
    std::string variable = setting_of(entry.call);
    for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
    text += "; if the program relies on its MPI to allow this, set TUTTI_" + variable + "=direct";
  }
  print_log("error", text);
  // What follows a death is for MPI to say: its launcher ends the job with that rank's status, or it gives
  // its own error. If all ranks live, each fails and comes here.
  if (const int code = status == TUTTI_ERROR_PEER && comm != 0 ? pmpi.Barrier(comm) : 0; code != 0)
    return code;
  return raise(comm != 0 ? comm : pmpi.self, text);
}

[[gnu::noinline]] int fail(const Invocation& call, Mirror& mirror, tutti_status status, const char* why) {
  Translation& translation = mirror.blocking;
  translation.redirected.clear();
  translation.record.forget();
  if (translation.ran_direct && translation.direct_code != 0) return translation.direct_code;
  if (status != TUTTI_ERROR_SETTING)
    return fail(call.entry, mirror.rank, &mirror, mirror.handle, status, why);
  warn_at_the_end("MPI kept " + (call.entry.title() + (" on rank " + std::to_string(mirror.rank))) + ": " +
                  why);
  return pass(call, Reason::unfit_rule);
}

}  // namespace tutti::mpi

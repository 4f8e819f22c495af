#include "intercept.hpp"

#include "collectives.hpp"
#include "mirror_registry.hpp"
#include "policy.hpp"
#include "preload.hpp"
#include "requests.hpp"
#include "sessions.hpp"

namespace tutti::mpi {
namespace {

constinit std::atomic<bool> has_intercepted = false;

/// The mirror for a collective. Null if the call is for MPI, for `reason`, or after an error, which sets
/// `code`.
Mirror* mirror_for(Call kind, Handle comm, Reason& reason, int& code) {
  if (!has_intercepted.load(std::memory_order_relaxed) && !has_intercepted.exchange(true)) [[unlikely]]
    notify_monitor("intercepted");
  reason = policy.always_passed[static_cast<std::size_t>(kind)];
  if (reason != Reason::none) return nullptr;
  Mirror* mirror = mirror_of(comm, code);
  if (mirror != nullptr && !pmpi.is_revoked(comm)) [[likely]]
    return mirror;
  reason = mirror == nullptr ? Reason::invalid : Reason::revoked;
  // Other ranks may have made calls that this one has not.
  if (mirror != nullptr) mirror->id = 0;
  return nullptr;
}

/// For a call that MPI runs because its communicator is not served. Its bits must repeat once it is.
void note_rounding(const Invocation& call, Mirror& mirror) {
  mirror.leaves_floats |= is_reduction(call.entry.call) &&
                          (is_float(predefined_type(call.words[3])) || is_programs_operator(call.words[4]));
}

int serve(const Invocation& call, Mirror& mirror) {
  return is_reduction(call.entry.call) ? reduce(call, mirror) : move_data(call, mirror);
}

/// A blocking call on a communicator that tutti does not serve, or not yet.
[[gnu::noinline]] int intercept_unserved(const Invocation& call, Mirror& given) {
  const Call kind = call.entry.call;
  if (kind == Call::Alltoallw && given.passes == Reason::one_rank && copy_on_one_rank(call, given)) return 0;
  // deterministic=true promises one order of summing, whatever that costs.
  const bool sets_up = given.passes == Reason::not_set_up &&
                       (waits_for_all(call) || (policy.deterministic && is_reduction(kind)));
  int code = 0;
  Mirror& mirror = sets_up ? set_up(given, true, code) : given;
  if (code != 0) return code;
  if (mirror.passes == Reason::none) return serve(call, mirror);
  if (mirror.passes == Reason::not_set_up && kind != Call::Allreduce && kind != Call::Reduce_scatter_block)
    note_rounding(call, mirror);
  return pass(call, mirror.passes);
}

}  // namespace

[[gnu::flatten]] int intercept(const Invocation& call, Word comm) {
  if (!serving.load(std::memory_order_acquire)) return call.pass();
  Reason reason{};
  int code = 0;
  Mirror* mirror = mirror_for(call.entry.call, pmpi.handle(comm), reason, code);
  if (mirror == nullptr) [[unlikely]]
    return code != 0 ? code : pass(call, reason);
  return mirror->passes == Reason::none ? serve(call, *mirror) : intercept_unserved(call, *mirror);
}

[[gnu::noinline]] int intercept_start(const Invocation& call) {
  if (!serving.load(std::memory_order_acquire)) return call.pass();
  Reason reason{};
  int code = 0;
  Mirror* mirror = mirror_for(call.entry.call, call.comm(), reason, code);
  if (mirror == nullptr) [[unlikely]]
    return code != 0 ? code : pass(call, reason);
  if (mirror->passes == Reason::none) return Request::start(call, *mirror);
  if (mirror->passes == Reason::not_set_up) note_rounding(call, *mirror);
  return pass(call, mirror->passes);
}

[[gnu::noinline]] int intercept_init(const Invocation& call) {
  int code = call.pass();
  if (code != 0 || !serving.load(std::memory_order_acquire)) return code;
  Reason reason{};
  Mirror* mirror = mirror_for(call.entry.call, call.comm(), reason, code);
  if (mirror != nullptr && mirror->passes == Reason::none) return Request::prepare(call, *mirror);
  count_passed(call.entry, mirror != nullptr ? mirror->passes : reason);
  return code;
}

int construct(const Invocation& call, Word made) {
  int code = call.pass();
  if (code == 0 && call.entry.call == Call::Comm_create_from_group && pmpi.abi != Abi::unknown)
    code = start_in_session(pmpi.handle_in(made, 0));
  if (code != 0 || !serving.load(std::memory_order_acquire) ||
      policy.always_passed[0] == Reason::device_buffers)
    return code;
  Mirror* mirror = mirror_of(pmpi.handle_in(made, 0), code);
  if (mirror == nullptr || mirror->passes != Reason::not_set_up) return code;
  const Mirror* parent =
      call.entry.call == Call::Comm_create_from_group ? nullptr : mirror_of(pmpi.handle(call.words[0]), code);
  mirror->outlives_job = parent != nullptr ? parent->outlives_job : !has_own_session();
  set_up(*mirror, policy.deterministic, code);
  return code;
}

int watch_free(const Invocation& call) { return serving ? free_communicator(call) : call.pass(); }

}  // namespace tutti::mpi

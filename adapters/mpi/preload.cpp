#include "preload.hpp"

#include "checks.hpp"
#include "collectives.hpp"
#include "job.hpp"
#include "mirror_registry.hpp"
#include "policy.hpp"

namespace tutti::mpi {
namespace {

/// Set by MPI_Init once all else is in place, and cleared by MPI_Finalize.
constinit std::atomic<bool> serving = false;
constinit std::atomic<bool> has_intercepted = false;
constinit Handle probed = 0;     ///< A private communicator on which nothing is sent.
constinit Handle self_copy = 0;  ///< A private copy of MPI_COMM_SELF.

void keep_mpi_moving(void* /*context*/) {
  int found = 0;
  Status status;
  pmpi.Iprobe(pmpi.any_source, any_tag, probed, &found, &status);
}

bool on_any_rank(bool condition) {
  const std::int64_t own = condition ? 1 : 0;
  std::int64_t any = 0;
  pmpi.Allreduce(&own, &any, 1, pmpi.int64, pmpi.max, probed);
  return any != 0;
}

void finish(void* /*context*/) {
  serving = false;
  // MPI_Finalize waits for all ranks too. So a rank that is gone has died, and MPI will hear of it.
  finish_warnings(probed);
  report_passed(world_mirror().comm);
  destroy_mirrors();
  pmpi.Comm_free(&self_copy);
  pmpi.Comm_free(&probed);
}

/// The user has been told why, so `tutti mpi` need not guess.
int stay_inactive() {
  if (probed != 0) pmpi.Comm_free(&probed);
  notify_monitor("intercepted");
  return 0;
}

void warn_on_first_rank(const std::string& text) {
  int rank = 0;
  pmpi.Comm_rank(pmpi.world, &rank);
  if (rank == 0) print_log("warning", text);
}

Joined join_world(const char* settings, bool all_have_rdma) {
  tutti_candidate direct = world_mirror().direct(all_have_rdma);
  const tutti_config config{.size = sizeof config,
                            .settings = settings,
                            .candidate = &direct,
                            .defaults = Policy::defaults,
                            .progress = keep_mpi_moving};
  // The settings may name the candidate, and then say what it serves.
  policy.read_settings(config);
  direct.operations = policy.direct_operations();
  // Such settings may differ between hosts, and all ranks must pass on the same calls.
  for (bool& inherited : policy.inherited) inherited = on_any_rank(inherited);
  // Every call blocks, so tutti's own thread has no need of MPI.
  Joined joined = join(pmpi.world, config, false);
  if (on_any_rank(joined.status == TUTTI_ERROR_SETTING)) joined.status = TUTTI_ERROR_SETTING;
  return joined;
}

/// Of all that can keep tutti from starting, only a fault in its own settings stops the program.
Joined join_world() {
  policy.has_rdma = has_rdma_device();
  const bool all_have_rdma = !on_any_rank(!policy.has_rdma);
  Joined first = join_world(nullptr, all_have_rdma);
  if (first.status != TUTTI_ERROR_SETTING) return first;
  Joined second = join_world("foreign_settings=false", all_have_rdma);
  if (second.comm != nullptr) warn_on_first_rank("other libraries' settings are ignored: " + first.message);
  return second;
}

int start() {
  notify_monitor("started");
  if (pmpi.abi == Abi::unknown) {
    print_log("warning", std::string(pmpi.path) +
                             " has neither Open MPI's binary interface nor MPICH's, so it keeps every call");
    return stay_inactive();
  }
  Handle request = 0;
  pmpi.Ibarrier(pmpi.world, &request);
  await(request, 10, "MPI_Init is waiting for other ranks to start tutti; every rank needs the preload");
  probed = private_copy(pmpi.world);
  const std::string why_not = core.load();
  if (!why_not.empty())
    print_log("warning", "MPI keeps every call, since tutti cannot be loaded: " + why_not);
  if (on_any_rank(!why_not.empty())) return stay_inactive();
  if (on_any_rank(tolerates_faults())) {
    warn_on_first_rank("this MPI runs with fault tolerance, so it keeps every call");
    return stay_inactive();
  }

  const Joined joined = join_world();
  if (joined.status == TUTTI_ERROR_SETTING) {
    print_log("error", "MPI_Init: " + joined.message);
    return raise(pmpi.world, "MPI_Init: " + joined.message);
  }
  if (joined.comm == nullptr) {
    warn_on_first_rank("MPI keeps every call, since tutti cannot start: " + joined.message);
    return stay_inactive();
  }
  world_mirror().comm = joined.comm;
  start_mirrors();
  self_copy = private_copy(pmpi.self);
  checks.learn(self_copy);
  learn_datatypes(self_copy);
  if (on_any_rank(takes_device_buffers()) && !policy.host_buffers) {
    policy.always_passed.fill(Reason::device_buffers);
    warn_on_first_rank(
        "this MPI takes GPU buffers, so it keeps every call; if the program gives its collectives none, set "
        "TUTTI_MPI_HOST_BUFFERS=1");
  }
  at_finalize(finish, nullptr);
  serving = true;
  return 0;
}

/// A call on a communicator that tutti does not serve, or not yet.
[[gnu::noinline]] int intercept_unserved(const Invocation& call, Mirror& given) {
  const Call kind = call.entry.call;
  // deterministic=true promises one order of summing, whatever that costs.
  const bool sets_up = given.passes == Reason::not_set_up &&
                       (waits_for_all(call) || (policy.deterministic && kind >= Call::Reduce));
  int code = 0;
  Mirror& mirror = sets_up ? set_up(given, true, code) : given;
  if (code != 0) return code;
  if (mirror.passes == Reason::none)
    return kind >= Call::Reduce ? reduce(call, mirror) : move_data(call, mirror);
  mirror.leaves_floats |= kind >= Call::Reduce && is_float(predefined_type(call.words[3])) &&
                          kind != Call::Allreduce && kind != Call::Reduce_scatter_block;
  return pass(call, mirror.passes);
}

}  // namespace

int initialise(const Invocation& call) {
  // One form of MPI_Init may call another.
  static constinit std::atomic<bool> entered = false;
  const bool is_first = !entered.exchange(true);
  const int code = call.pass();
  return code == 0 && is_first ? start() : code;
}

[[gnu::flatten]] int intercept(const Invocation& call, Word comm) {
  if (!serving.load(std::memory_order_acquire)) return call.pass();
  if (!has_intercepted.load(std::memory_order_relaxed) && !has_intercepted.exchange(true)) [[unlikely]]
    notify_monitor("intercepted");
  const Call kind = call.entry.call;
  if (const Reason reason = policy.always_passed[static_cast<std::size_t>(kind)]; reason != Reason::none)
    return pass(call, reason);
  int code = 0;
  Mirror* mirror = mirror_of(pmpi.handle(comm), code);
  if (mirror == nullptr) [[unlikely]]
    return code != 0 ? code : pass(call, Reason::invalid);
  if (pmpi.is_revoked(pmpi.handle(comm))) [[unlikely]] {
    // Other ranks may have made calls that this one has not.
    mirror->id = 0;
    return pass(call, Reason::revoked);
  }
  if (mirror->passes != Reason::none) return intercept_unserved(call, *mirror);
  return kind >= Call::Reduce ? reduce(call, *mirror) : move_data(call, *mirror);
}

int construct(const Invocation& call, Word made) {
  int code = call.pass();
  if (code != 0 || !serving.load(std::memory_order_acquire) ||
      policy.always_passed[0] == Reason::device_buffers)
    return code;
  Mirror* mirror = mirror_of(pmpi.handle_in(made, 0), code);
  if (mirror != nullptr && mirror->passes == Reason::not_set_up) set_up(*mirror, policy.deterministic, code);
  return code;
}

int watch_free(const Invocation& call) { return serving ? free_communicator(call) : call.pass(); }

int count_and_pass(const Invocation& call) {
  return pass(call, call.entry.call >= Call::Neighbor_allgather ? Reason::neighbours : Reason::not_blocking);
}

}  // namespace tutti::mpi

#include "preload.hpp"

#include <unistd.h>

#include <cstdlib>

#include "checks.hpp"
#include "collectives.hpp"
#include "job.hpp"
#include "mirror_registry.hpp"
#include "policy.hpp"
#include "requests.hpp"
#include "sessions.hpp"

namespace tutti::mpi {
namespace {

/// A process has one job at most.
enum class Stage : std::uint8_t { untried, tried, starting };
constinit std::atomic<Stage> stage = Stage::untried;
constinit std::atomic<bool> has_world = false;
constinit std::atomic<int> open_sessions = 0;  ///< The program's.
constinit Handle probed = 0;  ///< A private communicator of the job, on which nothing is sent.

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
  Request::destroy_all();
  destroy_mirrors();
  pmpi.Comm_free(&pmpi.alone);
  pmpi.Comm_free(&probed);
}

/// A rank's last session may end long before another's, and it may open more. So the job lasts as long as the
/// process. After a failure it is for the launcher to end the other ranks.
void finish_at_exit(int status, void* parent) {
  if (status == 0 && open_sessions == 0 && reinterpret_cast<std::intptr_t>(parent) == getpid())
    close_own_session();
}

/// The user has been told why, so `tutti mpi` need not guess.
int stay_inactive() {
  if (probed != 0) pmpi.Comm_free(&probed);
  if (has_own_session()) close_own_session();
  notify_monitor("intercepted");
  return 0;
}

void warn_on_first_rank(const std::string& text) {
  int rank = 0;
  pmpi.Comm_rank(probed, &rank);
  if (rank == 0) print_log("warning", text);
}

Joined join_world(const char* settings) {
  tutti_candidate direct = world_mirror().direct();
  const tutti_config config{.size = sizeof config,
                            .settings = settings,
                            .candidate = &direct,
                            .defaults = Policy::defaults,
                            .progress = [](void*) { keep_mpi_moving(); }};
  // The settings may name the candidate, and then say what it serves.
  policy.read_settings(config);
  direct.operations = policy.direct_operations();
  // Such settings may differ between hosts, and all ranks must pass on the same calls.
  for (bool& inherited : policy.inherited) inherited = on_any_rank(inherited);
  Joined joined = join(probed, config, policy.advances_over_mpi);
  if (on_any_rank(joined.status == TUTTI_ERROR_SETTING)) joined.status = TUTTI_ERROR_SETTING;
  return joined;
}

/// Of all that can keep tutti from starting, only a fault in its own settings stops the program.
Joined join_world() {
  policy.has_rdma = has_rdma_device();
  world_mirror().has_rdma = !on_any_rank(!policy.has_rdma);
  // A session's level is in its hints, and the program may open others.
  int level = -1;
  if (!has_own_session()) pmpi.Query_thread(&level);
  policy.has_one_thread = level >= 0 && level != pmpi.thread_multiple;
  policy.has_any_thread = !on_any_rank(level != pmpi.thread_multiple);
  policy.advances_over_mpi = policy.has_any_thread && !world_mirror().has_rdma;
  Joined first = join_world(nullptr);
  if (first.status != TUTTI_ERROR_SETTING) return first;
  Joined second = join_world("foreign_settings=false");
  if (second.comm != nullptr) warn_on_first_rank("other libraries' settings are ignored: " + first.message);
  return second;
}

/// Makes the ranks of `comm` tutti's job.
int start(Handle comm) {
  const char* const starter = comm == pmpi.world ? "MPI_Init" : "MPI_Comm_create_from_group";
  const Handle base = comm == pmpi.world ? comm : open_own_session(comm);
  if (base == 0) {
    print_log("warning", "MPI keeps every call, since it gives tutti no session with these ranks");
    return stay_inactive();
  }
  probed = private_copy(base);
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
    const std::string text = starter + (": " + joined.message);
    print_log("error", text);
    stay_inactive();
    return raise(comm, text);
  }
  if (joined.comm == nullptr) {
    warn_on_first_rank("MPI keeps every call, since tutti cannot start: " + joined.message);
    return stay_inactive();
  }
  world_mirror().comm = joined.comm;
  policy.uses_mpi_between_hosts = joined.uses_mpi_between_hosts;
  policy.uses_mpi_within_hosts = joined.uses_mpi_within_hosts;
  start_mirrors(comm, probed);
  pmpi.alone = private_copy(pmpi.self);
  checks.learn();
  learn_datatypes();
  learn_operators();
  if (on_any_rank(takes_device_buffers()) && !policy.host_buffers) {
    policy.always_passed.fill(Reason::device_buffers);
    warn_on_first_rank(
        "this MPI takes GPU buffers, so it keeps every call; if the program gives its collectives none, set "
        "TUTTI_MPI_HOST_BUFFERS=1");
  }
  at_finalize(finish, nullptr);
  if (has_own_session())
    on_exit(finish_at_exit, reinterpret_cast<void*>(static_cast<std::intptr_t>(getpid())));
  serving = true;
  return 0;
}

/// Collective. Starts the job, unless a member has tried before.
int start_if_first(Handle comm) {
  notify_monitor("started");
  Stage own = Stage::untried;
  const bool may_start = stage.compare_exchange_strong(own, Stage::starting);
  const auto latest_stage = [&] {
    const auto mine = static_cast<std::int64_t>(own);
    std::int64_t all = 0;
    Handle request = 0;
    pmpi.Iallreduce(&mine, &all, 1, pmpi.int64, pmpi.max, comm, &request);
    await(request, 10,
          comm == pmpi.world
              ? "MPI_Init is waiting for other ranks to start tutti; every rank needs the preload"
              : "a new communicator is waiting for other ranks; every rank needs the preload");
    return static_cast<Stage>(all);
  };
  Stage latest = latest_stage();
  const int code = latest == Stage::untried ? start(comm) : 0;
  if (may_start) stage = Stage::tried;
  // Another thread is starting. Until it has finished on all members, they would disagree on who takes a
  // call.
  while (latest == Stage::starting) {
    own = stage;
    latest = latest_stage();
  }
  return code;
}

}  // namespace

void keep_mpi_moving() {
  int found = 0;
  Status status;
  pmpi.Iprobe(pmpi.any_source, pmpi.any_tag, probed, &found, &status);
}

int initialise(const Invocation& call) {
  // One form of MPI_Init may call another.
  const bool is_first = !has_world.exchange(true);
  const int code = call.pass();
  if (code != 0 || !is_first) return code;
  if (pmpi.abi != Abi::unknown) return start_if_first(pmpi.world);
  print_log("warning", std::string(pmpi.path) +
                           " has neither Open MPI's binary interface, nor MPICH's, nor the "
                           "standard one, so it keeps every call");
  notify_monitor("started");
  return stay_inactive();
}

int begin_session(const Invocation& call) {
  const int code = call.pass();
  if (code == 0) ++open_sessions;
  return code;
}

int end_session(const Invocation& call) {
  const int code = call.pass();
  if (code == 0) --open_sessions;
  return code;
}

int start_in_session(Handle comm) {
  int size = 0;
  if (!has_world && comm != pmpi.no_comm) pmpi.Comm_size(comm, &size);
  return size > 1 ? start_if_first(comm) : 0;
}

}  // namespace tutti::mpi

#include "preload.hpp"

#include <unistd.h>

#include <cstdlib>

#include "collectives.hpp"
#include "job.hpp"

namespace tutti::mpi {
namespace {

constexpr std::size_t blocking_calls = static_cast<std::size_t>(Call::Exscan) + 1;

/// Set by MPI_Init once all else is in place, and cleared by MPI_Finalize.
constinit std::atomic<bool> serving = false;
constinit std::atomic<bool> has_intercepted = false;
constinit std::array<Reason, blocking_calls> always_passed{};
constinit Handle probed = 0;  ///< A private communicator on which nothing is sent.

void keep_mpi_moving(void* /*context*/) {
  int found = 0;
  Status status;
  beneath.Iprobe(beneath.any_source, any_tag, probed, &found, &status);
}

/// tutti would read a GPU's memory as the host's, and one rank cannot pass a call on alone.
bool takes_device_buffers() {
  for (const char* name :
       {"MPICH_GPU_SUPPORT_ENABLED", "I_MPI_OFFLOAD", "MV2_USE_CUDA", "MV2_USE_ROCM", "MVP_USE_CUDA"}) {
    const char* value = getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && std::strtol(value, nullptr, 10) != 0) return true;
  }
  for (const auto& [name, device] : {std::pair{"MPIX_Query_cuda_support", "/dev/nvidiactl"},
                                     {"MPIX_Query_rocm_support", "/dev/kfd"},
                                     {"MPIX_Query_hip_support", "/dev/kfd"},
                                     {"MPIX_Query_ze_support", "/dev/dri"}}) {
    // Some say yes for what they were built with, whatever the host has.
    auto* query = reinterpret_cast<int (*)()>(beneath.symbol(name));
    if (query != nullptr && access(device, F_OK) == 0 && query() != 0) return true;
  }
  return false;
}

bool on_any_rank(bool condition) {
  const std::int64_t own = condition ? 1 : 0;
  std::int64_t any = 0;
  beneath.Allreduce(&own, &any, 1, beneath.int64, beneath.max, probed);
  return any != 0;
}

void find_always_passed(const tutti_config& config) {
  const bool devices =
      on_any_rank(takes_device_buffers()) && core.value_of(config, "mpi_host_buffers") != "true";
  if (devices && world_twin().rank == 0) {
    say("warning",
        "this MPI takes GPU buffers, so it keeps every call; if the program gives its collectives none, set "
        "TUTTI_MPI_HOST_BUFFERS=1");
  }
  for (std::size_t call = 0; call < blocking_calls; ++call) {
    // Wholly untranslated, so that this also serves a program whose calls tutti would refuse.
    const bool forced = core.value_of(config, setting_of(static_cast<Call>(call))) == "direct";
    always_passed[call] = devices ? Reason::device_buffers : forced ? Reason::forced : Reason::none;
  }
}

void finish(void* /*context*/) {
  serving = false;
  report_passed(world_twin().comm);
  destroy_twins();
  forget_datatypes();
  beneath.Comm_free(&probed);
}

/// The user has been told why, so `tutti mpi` need not guess.
int step_aside() {
  tell_witness("intercepted");
  return 0;
}

int start() {
  tell_witness("started");
  if (beneath.abi == Abi::unknown) {
    say("warning", std::string(beneath.path) +
                       " has neither Open MPI's binary interface nor MPICH's, so it keeps every call");
    return step_aside();
  }
  Handle request = 0;
  beneath.Ibarrier(beneath.world, &request);
  await(request, 10, "MPI_Init is waiting for other ranks to start tutti; every rank needs the preload");
  probed = private_copy(beneath.world);
  const std::string why_not = core.load();
  if (!why_not.empty()) say("warning", "MPI keeps every call, since tutti cannot be loaded: " + why_not);
  if (on_any_rank(!why_not.empty())) {
    beneath.Comm_free(&probed);
    return step_aside();
  }

  const tutti_candidate direct = world_twin().direct();
  const tutti_config config{.size = sizeof config,
                            .candidate = &direct,
                            .defaults = "timeout=none busy_wait=1000h",
                            .progress = keep_mpi_moving};
  // Every call blocks, so tutti's own thread has no need of MPI.
  const Joined joined = join(beneath.world, config, false);
  if (joined.comm == nullptr) return raise(beneath.world, "MPI_Init: " + joined.message);
  world_twin().comm = joined.comm;
  start_twins();
  learn_datatypes();
  find_always_passed(config);
  at_finalize(finish, nullptr);
  serving = true;
  return 0;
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
    tell_witness("intercepted");
  const Call kind = call.entry.call;
  if (const Reason reason = always_passed[static_cast<std::size_t>(kind)]; reason != Reason::none)
    return pass(call, reason);
  int code = 0;
  Twin* twin = twin_of(beneath.handle(comm), code);
  if (twin == nullptr) [[unlikely]]
    return code != 0 ? code : pass(call, Reason::invalid);
  if (twin->passes != Reason::none) return pass(call, twin->passes);
  return kind >= Call::Reduce ? reduce(call, *twin) : move_data(call, *twin);
}

int watch_free(const Invocation& call) { return serving ? free_communicator(call) : call.pass(); }

int count_and_pass(const Invocation& call) {
  return pass(call, call.entry.call >= Call::Neighbor_allgather ? Reason::neighbours : Reason::not_blocking);
}

}  // namespace tutti::mpi

#include "policy.hpp"

#include <glob.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core.hpp"
#include "operations.hpp"

namespace tutti::mpi {
namespace {

/// As MPICH and its kin read a switch.
bool is_switched_on(const char* name) {
  const char* value = getenv(name);  // NOLINT(concurrency-mt-unsafe)
  const auto is = [&](const char* word) { return strcasecmp(value, word) == 0; };
  return value != nullptr &&
         (std::strtol(value, nullptr, 10) != 0 || is("yes") || is("true") || is("on") || is("enable"));
}

}  // namespace

void Policy::read_settings(const tutti_config& config) {
  deterministic = core.value_of(config, "deterministic") == "true";
  host_buffers = core.value_of(config, "mpi_host_buffers") == "true";
  tutti_config own = config;
  own.settings = "foreign_settings=false";
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto call = static_cast<Call>(index);
    const std::string value = core.value_of(config, setting_of(call));
    // Wholly untranslated, so that this also serves a program whose calls tutti would refuse.
    always_passed[index] = value == "direct" ? Reason::forced : Reason::none;
    const std::string own_value = core.value_of(own, setting_of(call));
    inherited[index] = value != own_value;
    named[index] = own_value != (call == Call::Gather || call == Call::Scatter ? "linear" : "auto");
  }
}

std::uint32_t Policy::direct_operations() const {
  std::uint32_t operations = (2U << TUTTI_BARRIER) - 1;
  // The report would time `direct` at calls that it counts by size.
  for (const Call call : {Call::Gather, Call::Scatter}) {
    if (!is_named(call)) operations &= ~(1U << operation_of(call));
  }
  return operations;
}

bool takes_device_buffers() {
  if (std::ranges::any_of(std::array{"MPICH_GPU_SUPPORT_ENABLED", "I_MPI_OFFLOAD", "MV2_USE_CUDA",
                                     "MV2_USE_ROCM", "MVP_USE_CUDA"},
                          is_switched_on)) {
    return true;
  }
  for (const auto& [name, device] : {std::pair{"MPIX_Query_cuda_support", "/dev/nvidiactl"},
                                     {"MPIX_Query_rocm_support", "/dev/kfd"},
                                     {"MPIX_Query_hip_support", "/dev/kfd"},
                                     {"MPIX_Query_ze_support", "/dev/dri"}}) {
    // Some say yes for what they were built with, whatever the host has.
    auto* query = reinterpret_cast<int (*)()>(pmpi.symbol(name));
    if (query != nullptr && access(device, F_OK) == 0 && query() != 0) return true;
  }
  return false;
}

bool tolerates_faults() {
  if (pmpi.vendor == Vendor::mpich)
    return std::ranges::any_of(std::array{"MPIR_CVAR_ENABLE_FT", "MPIR_PARAM_ENABLE_FT", "MPICH_ENABLE_FT"},
                               is_switched_on);
  const auto* enabled = static_cast<const bool*>(pmpi.symbol("ompi_ftmpi_enabled"));
  return enabled != nullptr && *enabled;
}

bool has_rdma_device() {
  // InfiniBand, RoCE, Omni-Path and EFA are in the first class, and Slingshot in the second.
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): it runs only in MPI_Init.
  const bool any = glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

}  // namespace tutti::mpi

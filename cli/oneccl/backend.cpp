#include "oneccl/backend.hpp"

#include <fmt/core.h>

#include <filesystem>

namespace tutti::cli {
namespace {

using core::DeviceFilter;
using core::MemoryKind;

/// Starting SYCL only to find no GPU can take a second. The second file is WSL's.
bool may_have_sycl_gpu() {
  std::error_code unknown;
  return std::filesystem::exists("/dev/dri", unknown) || std::filesystem::exists("/dev/dxg", unknown);
}

}  // namespace

Placement place_buffers(Communicator& world, Backend backend, bool in_order) {
  if (backend == Backend::host) return {};
  const int index = rank_on_host(world);
  Placement placement;
  std::string obstacles;
  const auto opens = [&](MemoryKind memory, DeviceFilter::Kind sort, std::string_view what) {
    try {
      placement = open_device(memory, {sort, index, in_order});
    } catch (const std::exception& error) {
      obstacles += fmt::format("\n  {}: {}", what, error.what());
    }
    return placement.device != nullptr;
  };

  if (backend != Backend::cpu) {
    if (!may_have_sycl_gpu()) {
      obstacles = "\n  a SYCL GPU: there is no /dev/dri";
    } else if (opens(MemoryKind::sycl, DeviceFilter::Kind::gpu, "a SYCL GPU")) {
      return placement;
    }
    if (opens(MemoryKind::cuda, DeviceFilter::Kind::gpu, "a CUDA GPU") || backend == Backend::gpu_or_host)
      return placement;
  }
  if (backend == Backend::gpu)
    throw std::runtime_error("found no GPU; --sycl_dev_type cpu takes SYCL's CPU device. Tried:" + obstacles);
  if (!opens(MemoryKind::sycl, DeviceFilter::Kind::cpu, "SYCL's CPU device"))
    throw std::runtime_error("found no device for the buffers; without --backend, none is needed. Tried:" +
                             obstacles);
  if (backend == Backend::gpu_or_cpu && index == 0)
    fmt::print(stderr, "Warning: found no GPU, so the buffers are on SYCL's CPU device\n");
  return placement;
}

}  // namespace tutti::cli

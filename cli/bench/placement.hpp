// Where a benchmark's buffers are.
#pragma once

#include <tutti/tutti.hpp>

#include <memory>

#include "memory/device.hpp"

namespace tutti::cli {

struct Placement {
  core::MemoryKind memory = core::MemoryKind::host;
  /// Null for the host. Calls go on its stream.
  std::shared_ptr<core::Device> device;
  core::Device::Side side = core::Device::Side::device;
};

/// Throws an error that says what is lacking.
Placement open_device(core::MemoryKind memory, const core::DeviceFilter& filter);

/// So that the ranks of a host take different devices. All ranks call it.
int rank_on_host(Communicator& world);

}  // namespace tutti::cli

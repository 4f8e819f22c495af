#include "bench/placement.hpp"

#include <climits>

#include "memory/modules.hpp"
#include "topology/layout.hpp"

namespace tutti::cli {

Placement open_device(core::MemoryKind memory, const core::DeviceFilter& filter) {
  // The text lies in libtutti.so, where a function's address may be that of a stub in the program.
  return {memory, core::device_module(memory, tutti_version()).open_any(filter)};
}

int rank_on_host(Communicator& world) {
  if (world.hosts() == 1) return world.rank();
  const auto color = static_cast<int>(std::hash<std::string>()(core::host_name()) % INT_MAX);
  const auto neighbours = world.split(color);
  return neighbours ? neighbours->rank() : 0;
}

}  // namespace tutti::cli

#include "topology/domains.hpp"

#include <set>

namespace tutti::core {

Hardware load_hardware(const char* synthetic) {
  hwloc_topology_t handle = nullptr;
  Hardware hardware(hwloc_topology_init(&handle) == 0 ? handle : nullptr, hwloc_topology_destroy);
  if (!hardware) return hardware;
  // This component visits every processor in turn, which is slow on a busy host, and adds nothing to sysfs.
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  // One rank asks for all of its host, whose control groups may allow other processors.
  hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if ((synthetic != nullptr && hwloc_topology_set_synthetic(handle, synthetic) != 0) ||
      hwloc_topology_load(handle) != 0) {
    hardware.reset();
  }
  return hardware;
}

Domains domains_of(const Hardware& hardware, const Cpus& cpus) {
  // Each is named by its first node or processor, which is the same in every rank's view of the host.
  std::set<int> sockets;
  std::set<int> nodes;
  std::set<int> caches;
  for (const int cpu : hardware ? cpus : Cpus()) {
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(hardware.get(), static_cast<unsigned>(cpu));
    if (thread == nullptr) return {};
    nodes.insert(hwloc_bitmap_first(thread->nodeset));
    const auto first_in = [&](hwloc_obj_type_t type) {
      const hwloc_obj* domain = hwloc_get_ancestor_obj_by_type(hardware.get(), type, thread);
      return domain == nullptr ? -1 : hwloc_bitmap_first(domain->complete_cpuset);
    };
    sockets.insert(first_in(HWLOC_OBJ_PACKAGE));
    caches.insert(first_in(HWLOC_OBJ_L3CACHE));
  }
  const auto only = [](const std::set<int>& all) { return all.size() == 1 ? *all.begin() : -1; };
  return {only(sockets), only(nodes), only(caches)};
}

}  // namespace tutti::core

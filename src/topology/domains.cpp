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
  std::set<int> nodes;
  std::set<int> caches;
  for (const int cpu : hardware ? cpus : Cpus()) {
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(hardware.get(), static_cast<unsigned>(cpu));
    if (thread == nullptr) return {};
    nodes.insert(hwloc_bitmap_first(thread->nodeset));
    const hwloc_obj* cache = hwloc_get_ancestor_obj_by_type(hardware.get(), HWLOC_OBJ_L3CACHE, thread);
    caches.insert(cache == nullptr ? -1 : hwloc_bitmap_first(cache->complete_cpuset));
  }
  return {nodes.size() == 1 ? *nodes.begin() : -1, caches.size() == 1 ? *caches.begin() : -1};
}

}  // namespace tutti::core

#include "launch/shares.hpp"

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "topology/domains.hpp"

namespace tutti::cli {
namespace {

std::size_t core_count(const std::vector<NumaNode>& nodes) {
  std::size_t count = 0;
  for (const NumaNode& node : nodes) count += node.size();
  return count;
}

std::vector<NumaNode> threads_as_cores(const std::vector<NumaNode>& nodes) {
  std::vector<NumaNode> result;
  for (const NumaNode& node : nodes) {
    NumaNode& threads = result.emplace_back();
    for (const Core& core : node) {
      for (const int cpu : core) threads.push_back({cpu});
    }
  }
  return result;
}

template <class T>
std::span<const T> piece(const std::vector<T>& items, std::size_t index, std::size_t pieces) {
  return {items.data() + items.size() * index / pieces, items.data() + items.size() * (index + 1) / pieces};
}

void add(Share& share, std::span<const Core> cores) {
  for (const Core& core : cores) share.cpus.insert(share.cpus.end(), core.begin(), core.end());
  std::ranges::sort(share.cpus);
  share.cores += static_cast<int>(cores.size());
}

/// Each rank in turn goes where it gets most cores, which makes the smallest share as large as it can be.
std::vector<std::size_t> ranks_per_node(const std::vector<NumaNode>& nodes, std::size_t ranks) {
  std::vector<std::size_t> counts(nodes.size());
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    std::size_t best = 0;
    for (std::size_t node = 1; node < nodes.size(); ++node) {
      if (nodes[node].size() * (counts[best] + 1) > nodes[best].size() * (counts[node] + 1)) best = node;
    }
    ++counts[best];
  }
  return counts;
}

std::vector<Share> divide_cores(const std::vector<NumaNode>& nodes, std::size_t ranks) {
  std::vector<Share> shares;
  if (ranks < nodes.size()) {
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      Share& share = shares.emplace_back();
      for (const NumaNode& node : piece(nodes, rank, ranks)) add(share, node);
    }
    return shares;
  }
  const std::vector<std::size_t> counts = ranks_per_node(nodes, ranks);
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (std::size_t i = 0; i < counts[node]; ++i)
      add(shares.emplace_back(), piece(nodes[node], i, counts[node]));
  }
  return shares;
}

}  // namespace

std::vector<NumaNode> numa_nodes(const core::Cpus& allowed, const char* synthetic) {
  const core::Hardware topology = core::load_hardware(synthetic);
  if (!topology) core::fail_system("read the host's layout (--bind none does without it)");
  std::vector<NumaNode> nodes;
  hwloc_obj_t previous = nullptr;
  hwloc_obj_t thread = nullptr;
  while ((thread = hwloc_get_next_obj_by_type(topology.get(), HWLOC_OBJ_PU, thread)) != nullptr) {
    const int cpu = static_cast<int>(thread->os_index);
    if (!std::ranges::binary_search(allowed, cpu)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology.get(), HWLOC_OBJ_CORE, thread);
    if (core == nullptr) core = thread;
    if (previous == nullptr || hwloc_bitmap_isequal(previous->nodeset, core->nodeset) == 0)
      nodes.emplace_back();
    if (core != previous) nodes.back().emplace_back();
    nodes.back().back().push_back(cpu);
    previous = core;
  }
  return nodes;
}

std::vector<Share> divide(const std::vector<NumaNode>& nodes, int ranks) {
  const auto wanted = static_cast<std::size_t>(ranks);
  if (wanted <= core_count(nodes)) return divide_cores(nodes, wanted);
  const std::vector<NumaNode> threads = threads_as_cores(nodes);
  return wanted <= core_count(threads) ? divide_cores(threads, wanted) : std::vector<Share>();
}

}  // namespace tutti::cli

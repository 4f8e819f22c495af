// The neighbourhood collectives. Each is an alltoallv whose other blocks are empty, and nobody waits for
// those.
#include <algorithm>
#include <cstring>
#include <utility>

#include "collectives.hpp"
#include "edge_order.hpp"
#include "policy.hpp"
#include "regions.hpp"

namespace tutti::mpi {
namespace {

/// An alltoallv spends some 15 ns on each empty block, and a neighbour's block gains about 300.
constexpr int most_ranks = 32;

/// One block that holds those of several edges, in their order. Its type has no handle.
Region join_blocks(std::span<const Region* const> regions, JoinedBlocks& joined) {
  Word begin = UINTPTR_MAX;
  Word end = 0;
  Datatype type;
  type.size = 0;
  type.is_run = true;
  for (const Region* region : regions) {
    type.is_run &= region->is_run() && region->start() == regions.front()->start() + type.size;
    type.size += region->bytes;
    begin = std::min(begin, region->reach().first);
    end = std::max(end, region->reach().second);
  }
  type.extent = type.span = static_cast<std::int64_t>(end - begin);
  if (type.is_run) return {begin, 1, type, type.size};

  bool is_known = joined.layout && joined.parts.size() == regions.size();
  joined.parts.resize(regions.size());
  for (std::size_t i = 0; i < regions.size(); ++i) {
    const Region& region = *regions[i];
    const auto offset = static_cast<std::int64_t>(reinterpret_cast<Word>(region.start()) - begin);
    // A type that tutti cannot read leaves the whole unreadable.
    if (!region.is_run() && region.layout() == nullptr) return {begin, 1, type, type.size};
    const tutti_layout_part part =
        region.is_run() ? tutti_layout_part{offset, 1, 0, static_cast<std::uint64_t>(region.bytes)}
                        : tutti_layout_part{offset, static_cast<std::uint64_t>(region.count),
                                            region.type.extent, 0, region.layout()};
    // Another type's layout may have come to lie at the same address.
    is_known &= part.inner == nullptr && std::memcmp(&part, &joined.parts[i], sizeof part) == 0;
    joined.parts[i] = part;
  }
  if (!is_known) joined.layout = make_layout(joined.parts, type.extent);
  type.layout = joined.layout.get();
  return {begin, 1, type, type.size};
}

class NeighbourReader {
 public:
  NeighbourReader(const Invocation& call, const Topology& topology, Translation& translation)
      : call_(call), topology_(topology), to_(translation) {}

  /// False if MPI would refuse it.
  bool read(bool sends, EdgeOrder order) {
    const bool by_direction = order == EdgeOrder::by_direction;
    const std::vector<int>& peers = sends ? topology_.destinations : topology_.sources;
    read_edges(sends, static_cast<int>(peers.size()));
    std::vector<Region>& blocks = (sends ? to_.send : to_.receive).set_blocks();
    blocks.resize(to_.ranks);
    to_.joined.resize(2 * blocks.size());
    for (int rank = 0; rank < to_.ranks; ++rank) {
      to_.edges_of_rank.clear();
      for (std::size_t index = 0; index < peers.size(); ++index) {
        if (peers[index] != rank) continue;
        const Region& edge = to_.edges[by_direction && peers[index ^ 1] == rank ? index ^ 1 : index];
        if (edge.bytes < 0) return false;
        if (edge.bytes > 0) to_.edges_of_rank.push_back(&edge);
      }
      if (order == EdgeOrder::reversed) std::ranges::reverse(to_.edges_of_rank);
      blocks[rank] = to_.edges_of_rank.empty() ? Region()
                     : to_.edges_of_rank.size() == 1
                         ? *to_.edges_of_rank.front()
                         : join_blocks(to_.edges_of_rank, to_.joined[2 * rank + (sends ? 1 : 0)]);
    }
    return true;
  }

 private:
  void read_edges(bool sends, int count) {
    const Call kind = call_.entry.call;
    const bool has_arrays = kind >= Call::Neighbor_alltoallv;
    const int first = sends ? 0 : has_arrays ? 4 : 3;
    const RegionReader reader(call_, to_);
    if (has_arrays || (!sends && kind == Call::Neighbor_allgatherv))
      return reader.blocks(to_.edges, count, first, sends);
    const bool is_shared = sends && kind != Call::Neighbor_alltoall;
    const Region whole = reader.whole(first, sends, is_shared ? 1 : count);
    to_.edges.assign(count, whole);
    for (int index = 0; index < count && !is_shared && whole.bytes > 0; ++index)
      to_.edges[index] = whole.block(index, count);
  }

  const Invocation& call_;
  const Topology& topology_;
  Translation& to_;
};

}  // namespace

Reason translate_among_neighbours(const Invocation& call, Mirror& mirror, Translation& translation) {
  const Call kind = call.entry.call;
  if (!mirror.topology) mirror.topology = read_topology(mirror.handle);
  const Topology& topology = *mirror.topology;
  if (!topology.exists || call.words[0] == pmpi.in_place) return Reason::invalid;
  if (!policy.is_named(kind)) {
    // Each block makes one hop, whoever sends it.
    if (mirror.spans_hosts) return Reason::no_gain;
    if (mirror.size > most_ranks) return Reason::many_ranks;
    if (policy.is_inherited(kind)) return Reason::inherited_rule;
  }
  const EdgeOrder order = edge_order_of(call.entry, topology.is_cartesian);
  if (order == EdgeOrder::unknown) return Reason::edge_order;
  NeighbourReader reader(call, topology, translation);
  if (!reader.read(true, EdgeOrder::as_listed) || !reader.read(false, order)) return Reason::invalid;
  Region& sent = translation.send.regions[mirror.rank];
  Region& received = translation.receive.regions[mirror.rank];
  if (sent.bytes != received.bytes) [[unlikely]]
    translation.uneven_block = {std::exchange(sent, {}), std::exchange(received, {})};
  return Reason::none;
}

}  // namespace tutti::mpi

#include "edge_order.hpp"

#include <mutex>

namespace tutti::mpi {
namespace {

constexpr int edges = 4;
using Edges = std::array<std::int64_t, edges>;

/// Zero on failure.
Handle make_loops(bool is_cartesian) {
  std::array<int, edges> ones{1, 1, 1, 1};
  std::array<int, edges> zeros{};
  Handle comm = 0;
  const int code = is_cartesian
                       ? pmpi.Cart_create(pmpi.alone, edges / 2, ones.data(), ones.data(), 0, &comm)
                       : pmpi.Dist_graph_create_adjacent(pmpi.alone, edges, zeros.data(), ones.data(), edges,
                                                         zeros.data(), ones.data(), pmpi.no_info, 0, &comm);
  return code == 0 ? comm : 0;
}

/// The index of the sent block that each received one holds.
Edges try_edges(const Entry& entry, Handle comm) {
  const Edges sent{0, 1, 2, 3};
  Edges received{};
  const std::array<int, edges> ones{1, 1, 1, 1};
  const std::array<int, edges> places{0, 1, 2, 3};
  const Edges offsets{0, 8, 16, 24};
  std::array<Handle, edges> types{};
  const auto word = [](const auto& array) { return reinterpret_cast<Word>(array.data()); };
  for (int edge = 0; edge < edges; ++edge) pmpi.set_handle(pmpi.address_in(word(types), edge), pmpi.int64);

  Invocation call{entry, {word(sent), 1, pmpi.int64, word(received), 1, pmpi.int64, comm}};
  if (entry.call != Call::Neighbor_alltoall) {
    const Word displacements = has_types(entry.call) ? word(offsets) : word(places);
    const Word type = has_types(entry.call) ? word(types) : pmpi.int64;
    call.words = {word(sent), word(ones),    displacements, type, word(received),
                  word(ones), displacements, type,          comm};
  }
  Handle request = 0;
  const auto place = reinterpret_cast<Word>(&request);
  const bool is_persistent = entry.style == Style::persistent;
  call.words[entry.counts.size()] = is_persistent ? pmpi.no_info : place;
  call.words[entry.counts.size() + 1] = place;
  if (call.pass_to(entry.title()) != 0 || entry.style == Style::blocking) return received;
  Status status;
  if (is_persistent) pmpi.Start(place);
  pmpi.Wait(&request, &status);
  if (is_persistent) pmpi.Request_free(&request);
  return received;
}

[[gnu::cold]] EdgeOrder find_edge_order(const Entry& entry, bool is_cartesian) {
  // Collectives on `alone` must not meet.
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Handle comm = make_loops(is_cartesian);
  if (comm == 0) return EdgeOrder::unknown;
  const Edges received = try_edges(entry, comm);
  pmpi.Comm_free(&comm);
  return received == Edges{0, 1, 2, 3}                   ? EdgeOrder::as_listed
         : received == Edges{1, 0, 3, 2} && is_cartesian ? EdgeOrder::by_direction
         : received == Edges{3, 2, 1, 0}                 ? EdgeOrder::reversed
                                                         : EdgeOrder::unknown;
}

}  // namespace

EdgeOrder edge_order_of(const Entry& entry, bool is_cartesian) {
  // An allgather sends the same along every edge.
  if (entry.call < Call::Neighbor_alltoall) return EdgeOrder::as_listed;
  static constinit std::array<std::array<std::array<std::atomic<EdgeOrder>, 2>, 3>, 3> known{};
  std::atomic<EdgeOrder>& order =
      known[static_cast<int>(entry.call) - static_cast<int>(Call::Neighbor_alltoall)]
           [static_cast<std::size_t>(entry.style)][is_cartesian ? 1 : 0];
  if (order == EdgeOrder::untried) order = find_edge_order(entry, is_cartesian);
  return order;
}

}  // namespace tutti::mpi

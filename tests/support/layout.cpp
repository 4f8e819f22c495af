#include "support/layout.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "support/reference.hpp"

namespace tutti::testing {
namespace {

bool among(tutti_operation operation, std::initializer_list<tutti_operation> operations) {
  return std::ranges::find(operations, operation) != operations.end();
}

/// Elements in a rank's block or, for alltoallv, in the one that it sends to `peer`.
std::uint64_t block_count(const Shape& shape, int rank, int peer = 0) {
  if (!is_uneven(shape.operation)) return shape.count;
  if (shape.in_place && rank < peer) std::swap(rank, peer);  // In place, a pair swaps equal blocks.
  const std::array<std::uint64_t, 4> counts{shape.count, (shape.count + 2) / 3, 0, shape.count / 2 * 3};
  return counts.at(mix(shape.count + shape.size, rank, peer) % counts.size());
}

Side blocks(const Shape& shape, const std::function<std::uint64_t(int)>& count_of) {
  const bool gaps = shape.gaps && is_uneven(shape.operation);
  Side side;
  side.counts.resize(shape.size);
  side.offsets.resize(shape.size);
  for (int place = 0; place < shape.size; ++place) {
    const int rank = gaps ? (shape.size + 1 - place) % shape.size : place;
    side.counts[rank] = count_of(rank);
    side.offsets[rank] = side.length + (gaps ? 1 + place % 3 : 0);
    side.length = side.offsets[rank] + side.counts[rank];
  }
  return side;
}

std::uint64_t padded_block(const Shape& shape) { return (shape.count + shape.size - 1) / shape.size; }

}  // namespace

std::vector<tutti_operation> all_collectives() {
  std::vector<tutti_operation> operations;
  for (int next = 0; next <= TUTTI_BARRIER; ++next) operations.push_back(static_cast<tutti_operation>(next));
  return operations;
}

bool is_reduction(tutti_operation operation) {
  return among(operation, {TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV,
                           TUTTI_REDUCE_SCATTER_PADDED, TUTTI_SCAN, TUTTI_EXSCAN});
}

bool is_rooted(tutti_operation operation) {
  return among(operation,
               {TUTTI_REDUCE, TUTTI_BROADCAST, TUTTI_GATHER, TUTTI_GATHERV, TUTTI_SCATTER, TUTTI_SCATTERV});
}

bool is_uneven(tutti_operation operation) {
  return among(operation,
               {TUTTI_ALLGATHERV, TUTTI_REDUCE_SCATTERV, TUTTI_ALLTOALLV, TUTTI_GATHERV, TUTTI_SCATTERV});
}

Layout layout_of(const Shape& shape, int rank) {
  const std::uint64_t own = block_count(shape, rank);
  const bool is_root = !is_rooted(shape.operation) || rank == shape.root;
  const Side unused{.used = false};
  const Side per_rank = is_root ? blocks(shape, [&](int peer) { return block_count(shape, peer); }) : unused;
  const Side whole{.length = own};
  const Side own_block{.length = own, .start = is_root ? per_rank.offsets[rank] : 0};
  switch (shape.operation) {
    case TUTTI_REDUCE:
      return {own, whole, is_root || shape.in_place ? whole : unused};
    case TUTTI_BROADCAST:
      return {own, is_root || shape.in_place ? whole : unused, whole};
    case TUTTI_ALLGATHER:
    case TUTTI_ALLGATHERV:
    case TUTTI_GATHER:
    case TUTTI_GATHERV:
      return {own, own_block, per_rank};
    case TUTTI_SCATTER:
    case TUTTI_SCATTERV:
    case TUTTI_REDUCE_SCATTER:
    case TUTTI_REDUCE_SCATTERV:
      return {own, per_rank, own_block};
    case TUTTI_REDUCE_SCATTER_PADDED:
      return {own, whole, {.length = padded_block(shape), .start = rank * padded_block(shape)}};
    case TUTTI_ALLTOALL:
      return {own, per_rank, per_rank};
    case TUTTI_ALLTOALLV:
      return {0, blocks(shape, [&](int peer) { return block_count(shape, rank, peer); }),
              blocks(shape, [&](int peer) { return block_count(shape, peer, rank); })};
    case TUTTI_BARRIER:
      return {0, unused, unused};
    default:
      return {own, whole, whole};
  }
}

std::vector<Origin> origins_of(const Shape& shape, int rank) {
  const Layout layout = layout_of(shape, rank);
  const std::uint64_t count = layout.receive.length;
  const auto my_block_at = [&](int peer) {
    const Side send = layout_of(shape, peer).send;
    return send.offsets.empty() ? 0 : send.offsets[rank];
  };
  std::vector<Origin> origins;
  switch (shape.operation) {
    case TUTTI_ALLREDUCE:
    case TUTTI_REDUCE_SCATTER:
    case TUTTI_REDUCE_SCATTERV:
      return {{0, count, my_block_at(rank), 0, shape.size}};
    case TUTTI_REDUCE:
      if (rank == shape.root) origins.push_back({0, count, 0, 0, shape.size});
      return origins;
    case TUTTI_REDUCE_SCATTER_PADDED: {
      const std::uint64_t from = std::min(layout.receive.start, shape.count);
      const std::uint64_t real = std::min(count, shape.count - from);
      return {{0, real, from, 0, shape.size}, {real, count - real, 0, 0, 0}};
    }
    case TUTTI_SCAN:
      return {{0, count, 0, 0, rank + 1}};
    case TUTTI_EXSCAN:
      if (rank > 0) origins.push_back({0, count, 0, 0, rank});
      return origins;
    case TUTTI_BROADCAST:
    case TUTTI_SCATTER:
    case TUTTI_SCATTERV:
      return {{0, count, my_block_at(shape.root), shape.root, 1}};
    default:
      for (int peer = 0; peer < std::ssize(layout.receive.counts); ++peer) {
        origins.push_back(
            {layout.receive.offsets[peer], layout.receive.counts[peer], my_block_at(peer), peer, 1});
      }
      return origins;
  }
}

}  // namespace tutti::testing

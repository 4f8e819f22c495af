// The algorithms, as functions that others can be composed of. catalogue.cpp names them for users.
//
// In their comments p is the number of ranks, n the bytes of the whole vector, lg = ceil(log2 p) and k the
// radix. Steps and bytes are those of the longest chain, where a rank sends one message at a time.
#pragma once

#include <algorithm>

#include "schedule/schedule.hpp"

namespace tutti::core {

/// Open MPI's default for fan-outs and radices.
inline constexpr int default_radix = 4;
inline constexpr int default_max_transfers = 4;

/// A radix of 1 would never finish, and one above the number of ranks changes nothing.
inline int radix_for(int ranks, const Parameters& parameters, int otherwise = default_radix) {
  return std::max(2, std::min(ranks, parameters.radix > 0 ? parameters.radix : otherwise));
}

inline int chains_for(int ranks, const Parameters& parameters) {
  return std::max(1, std::min(ranks - 1, parameters.radix > 0 ? parameters.radix : default_radix));
}

/// An allreduce in two phases, in which each rank owns one part of the vector.
template <auto reduce_scatter, auto allgather>
void allreduce_of(Schedule& s, const Group& g, const Block& data) {
  reduce_scatter(s, g, cut(data, g));
  allgather(s, g, cut(data, g));
}

/// An allreduce through the first rank.
template <auto reduce, auto broadcast>
void reduce_then_broadcast(Schedule& s, const Group& g, const Block& data) {
  reduce(s, g, data, g.at(0));
  broadcast(s, g, data, g.at(0));
}

// direct.cpp
void direct_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void direct_allgather(Schedule& s, const Group& g, const Blocks& data);
void one_shot_allreduce(Schedule& s, const Group& g, const Block& data);
inline constexpr int ranks_per_leader = 4;
constexpr int leaders_among(int ranks) { return (ranks + ranks_per_leader - 1) / ranks_per_leader; }
void multi_leader_allreduce(Schedule& s, const Group& g, const Block& data);
void linear_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_gather(Schedule& s, const Group& g, const Blocks& data, Rank root);
void linear_sync_gather(Schedule& s, const Group& g, const Blocks& data, Rank root);
void linear_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root);
void capped_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root);
void capped_sends(Schedule& s, const Group& peers, const Blocks& data);

/// The first rank gets the sum of all blocks, and hands them out.
template <auto reduce>
void reduce_then_scatter(Schedule& s, const Group& g, const Blocks& data) {
  reduce(s, g, data.of(g), g.at(0));
  linear_scatter(s, g, data, g.at(0));
}

/// Each rank sums one part, and gives it straight to the root. 2(p-1) steps, 2n(p-1)/p bytes.
template <auto reduce_scatter>
void reduce_of(Schedule& s, const Group& g, const Block& data, Rank root) {
  reduce_scatter(s, g, cut(data, g));
  linear_gather(s, g, cut(data, g), root);
}

// ring.cpp
void ring_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void ring_allgather(Schedule& s, const Group& g, const Blocks& data);
void meet_in_middle_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void meet_in_middle_allgather(Schedule& s, const Group& g, const Blocks& data);
void neighbor_allgather(Schedule& s, const Group& g, const Blocks& data);

/// A phase on the ring, the other way round (GCL).
template <auto phase>
void anticlockwise(Schedule& s, const Group& g, const Blocks& data) {
  phase(s, g.reversed(), data);
}

/// Half of each block goes each way round (GCL). On each of two links, p-1 steps and n(p-1)/2p bytes.
template <auto phase>
void both_ways(Schedule& s, const Group& g, const Blocks& data) {
  phase(s, g, data.part(0, 2));
  phase(s, g.reversed(), data.part(1, 2));
}

/// Half of each block goes both ways on the ring 0 1 3 2 4 5 7 6 ..., and half on its mirror, 1 0 2 3 5 4 6 7
/// ... (GCL). p must be even. On each of four links, p-1 steps and n(p-1)/4p bytes.
template <auto phase>
void on_both_rails(Schedule& s, const Group& g, const Blocks& data) {
  for (const int rail : {0, 1}) {
    std::vector<Rank> ring(g.size());
    for (int i = 0; i < g.size(); ++i) ring[i] = g.at(i ^ (i >> 1 & 1) ^ rail);
    both_ways<phase>(s, Group(std::move(ring), g.self()), data.part(rail, 2));
  }
}

// butterfly.cpp
void recursive_doubling_allreduce(Schedule& s, const Group& g, const Block& data);
void recursive_exchange_allreduce(Schedule& s, const Group& g, const Block& data);
void rabenseifner_allreduce(Schedule& s, const Group& g, const Block& data);
void rabenseifner_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void recursive_doubling_allgather(Schedule& s, const Group& g, const Blocks& data);
void recursive_exchange_allgather(Schedule& s, const Group& g, const Blocks& data);
void recursive_halving_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void recursive_doubling_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void butterfly_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void recursive_doubling_barrier(Schedule& s, const Group& g);

// circulant.cpp
void circulant_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void circulant_allgather(Schedule& s, const Group& g, const Blocks& data);
void bruck_allgather(Schedule& s, const Group& g, const Blocks& data);
void bruck_rounds(Schedule& s, const Group& g, const Blocks& data, int radix);
void sparbit_allgather(Schedule& s, const Group& g, const Blocks& data);

// tree.cpp
void chain_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void chain_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void pipeline_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void pipeline_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void binary_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void binary_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void in_order_binary_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void split_binary_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void binomial_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void binomial_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void knomial_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void knomial_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void double_tree_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void double_tree_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void binomial_gather(Schedule& s, const Group& g, const Blocks& data, Rank root);
void binomial_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root);
void scatter_allgather_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void scatter_ring_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_allgather(Schedule& s, const Group& g, const Blocks& data);
void multi_broadcast_allgather(Schedule& s, const Group& g, const Blocks& data);

// alltoall.cpp
enum class Partners : std::uint8_t { ring, pair };
enum class Pacing : std::uint8_t { none, light_barrier, full_barrier, one_barrier };
void stepwise_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in, Partners, Pacing);
template <Partners partners, Pacing pacing = Pacing::none>
void pairwise_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  stepwise_alltoall(s, g, out, in, partners, pacing);
}
void linear_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);
void capped_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);
void bruck_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);

// scan.cpp
void linear_scan(Schedule& s, const Group& g, const Block& data);
void linear_exscan(Schedule& s, const Group& g, const Block& data);
void recursive_doubling_scan(Schedule& s, const Group& g, const Block& data);
void recursive_doubling_exscan(Schedule& s, const Group& g, const Block& data);

// barrier.cpp
void linear_barrier(Schedule& s, const Group& g);
void tree_barrier(Schedule& s, const Group& g);
void double_ring_barrier(Schedule& s, const Group& g);
void dissemination_barrier(Schedule& s, const Group& g);

// nested.cpp
/// How many levels of the binary tree one round covers.
int depth_for(const Parameters& parameters);
void nested_one_shot_allreduce(Schedule& s, const Group& g, const Block& data);
void nested_tree_allreduce(Schedule& s, const Group& g, const Block& data);
void nested_doubling_allreduce(Schedule& s, const Group& g, const Block& data);
void nested_halving_allreduce(Schedule& s, const Group& g, const Block& data);
void nested_topo_allreduce(Schedule& s, const Group& g, const Block& data);
void nested_linear_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void nested_tree_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void nested_halving_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void nested_topo_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void nested_direct_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void nested_halving_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void nested_topo_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);

// hierarchy.cpp
void two_d_allreduce(Schedule& s, const Group& g, const Block& data);
void topo_allreduce(Schedule& s, const Group& g, const Block& data);
void topo_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void topo_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void topo_allgather(Schedule& s, const Group& g, const Blocks& data);
void topo_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void topo_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);
void topo_barrier(Schedule& s, const Group& g);

}  // namespace tutti::core

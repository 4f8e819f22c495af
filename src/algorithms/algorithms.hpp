// The algorithms, as functions that others can be composed of. registry.cpp names them for users.
//
// In their comments p is the number of ranks, n the bytes of the whole vector and lg = ceil(log2 p).
#pragma once

#include "schedule/schedule.hpp"

namespace tutti::core {

// direct.cpp: every rank talks straight to the rank that needs its data.
void direct_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void direct_allgather(Schedule& s, const Group& g, const Blocks& data);
void one_shot_allreduce(Schedule& s, const Group& g, const Block& data);
void two_shot_allreduce(Schedule& s, const Group& g, const Block& data);
void two_shot_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_reduce(Schedule& s, const Group& g, const Block& data, Rank root);
void linear_allreduce(Schedule& s, const Group& g, const Block& data);
void linear_gather(Schedule& s, const Group& g, const Blocks& data, Rank root);
void linear_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root);

// ring.cpp
void ring_reduce_scatter(Schedule& s, const Group& g, const Blocks& data);
void ring_allgather(Schedule& s, const Group& g, const Blocks& data);
void ring_allreduce(Schedule& s, const Group& g, const Block& data);

// butterfly.cpp
void recursive_doubling_allreduce(Schedule& s, const Group& g, const Block& data);

// tree.cpp
void binomial_broadcast(Schedule& s, const Group& g, const Block& data, Rank root);
void binomial_reduce(Schedule& s, const Group& g, const Block& data, Rank root);

// alltoall.cpp
void linear_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);
void pairwise_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in);

// scan.cpp
void linear_scan(Schedule& s, const Group& g, const Block& data);
void linear_exscan(Schedule& s, const Group& g, const Block& data);
void recursive_doubling_scan(Schedule& s, const Group& g, const Block& data);
void recursive_doubling_exscan(Schedule& s, const Group& g, const Block& data);

// barrier.cpp
void linear_barrier(Schedule& s, const Group& g);
void dissemination_barrier(Schedule& s, const Group& g);

}  // namespace tutti::core

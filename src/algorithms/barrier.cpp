#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// All report to the first rank, which then releases them. 2(p-1) messages.
void linear_barrier(Schedule& s, const Group& g) {
  if (g.index() > 0) {
    s.signal(g.at(0));
    s.await(g.at(0));
    return;
  }
  for (const Rank peer : g.others()) s.await(peer);
  s.fence();
  for (const Rank peer : g.others()) s.signal(peer);
}

/// After round k, each rank has heard of the 2^k ranks up to itself (Hensgen, Finkel and Manber). lg steps.
void dissemination_barrier(Schedule& s, const Group& g) {
  for (int reach = 1; reach < g.size(); reach *= 2) {
    if (reach > 1) s.fence();
    s.signal(g.peer(+reach));
    s.await(g.peer(-reach));
  }
}

}  // namespace tutti::core

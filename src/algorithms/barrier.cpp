#include "algorithms/algorithms.hpp"
#include "algorithms/node.hpp"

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

/// All report up a binomial tree, and are released down it. 2 lg steps.
void tree_barrier(Schedule& s, const Group& g) {
  const Node node = knomial_tree(g, g.at(0), 2);
  signal_up(s, node);
  signal_down(s, node);
}

/// A token goes round once to learn that all have come, and again to tell them (Open MPI). 2p steps.
void double_ring_barrier(Schedule& s, const Group& g) {
  Schedule::Event token = Schedule::start;
  for (int lap = 0; lap < 2 && g.size() > 1; ++lap) {
    if (g.index() > 0) token = s.await(g.peer(-1));
    s.signal(g.peer(+1), token);
    if (g.index() == 0) token = s.await(g.peer(-1));
  }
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

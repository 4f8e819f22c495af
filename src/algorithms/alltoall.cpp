#include "algorithms/algorithms.hpp"

namespace tutti::core {

void linear_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  s.copy(in.of(g.self()), out.of(g.self()));
  for (const Rank peer : g.others()) s.send(peer, out.of(peer));
  for (const Rank peer : g.others()) s.receive(peer, in.of(peer));
}

void pairwise_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  s.copy(in.of(g.self()), out.of(g.self()));
  for (int step = 1; step < g.size(); ++step) {
    s.send(g.peer(+step), out.of(g.peer(+step)));
    s.receive(g.peer(-step), in.of(g.peer(-step)));
    s.fence();
  }
}

}  // namespace tutti::core

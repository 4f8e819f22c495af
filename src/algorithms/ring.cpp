// Each rank talks only to its neighbours.
#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// Each block travels once round the ring, gaining one rank's data per hop. p-1 steps, n(p-1)/p bytes.
void ring_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  for (int step = 1; step < g.size(); ++step) {
    s.send(g.peer(+1), data.of(g.peer(-step)));
    s.receive_and_reduce(g.peer(-1), data.of(g.peer(-step - 1)));
  }
}

/// Each block travels once round the ring, and every rank keeps a copy. p-1 steps, n(p-1)/p bytes.
void ring_allgather(Schedule& s, const Group& g, const Blocks& data) {
  for (int step = 0; step < g.size() - 1; ++step) {
    s.send(g.peer(+1), data.of(g.peer(-step)));
    s.receive(g.peer(-1), data.of(g.peer(-step - 1)));
  }
}

/// 2(p-1) steps, 2n(p-1)/p bytes.
void ring_allreduce(Schedule& s, const Group& g, const Block& data) {
  ring_reduce_scatter(s, g, cut(data, g));
  ring_allgather(s, g, cut(data, g));
}

}  // namespace tutti::core

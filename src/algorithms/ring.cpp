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

/// Each block is summed along two chains, which start across the ring and meet at its owner (GCL). On each of
/// two links, floor(p/2) steps of n/p bytes.
void meet_in_middle_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  for (int hops = g.size() / 2; hops > 0; --hops) {
    for (const int way : {+1, -1}) {
      if (way < 0 && 2 * hops == g.size()) continue;  // The rank opposite is on one chain only.
      s.send(g.peer(way), data.of(g.peer(way * hops)));
      s.receive_and_reduce(g.peer(-way), data.of(g.peer(way * (hops - 1))));
    }
  }
}

/// Each block travels half way round in both directions.
void meet_in_middle_allgather(Schedule& s, const Group& g, const Blocks& data) {
  for (int hops = 1; hops <= g.size() / 2; ++hops) {
    for (const int way : {+1, -1}) {
      if (way < 0 && 2 * hops == g.size()) continue;
      s.send(g.peer(way), data.of(g.peer(-way * (hops - 1))));
      s.receive(g.peer(-way), data.of(g.peer(-way * hops)));
    }
  }
}

/// Pairs of ranks swap blocks; then each rank swaps the newest pair of blocks with its two neighbours in turn
/// (Chen, Zhang, Zhang and Yuan). p/2 steps, n(p-1)/p bytes. Needs an even p.
void neighbor_allgather(Schedule& s, const Group& g, const Blocks& data) {
  const auto pair = [&](int offset) { return g.range(g.index() / 2 * 2 + 2 * offset, 2); };
  direct_allgather(s, pair(0), data);
  Block newest = data.of(pair(0));
  for (int step = 1; step < g.size() / 2; ++step) {
    const int way = (g.index() + step) % 2 == 0 ? +1 : -1;
    s.send(g.peer(way), newest);
    newest = data.of(pair(way * ((step + 1) / 2)));
    s.receive(g.peer(way), newest);
  }
}

}  // namespace tutti::core

// In each round, all ranks send the same distance round the circle. So any p takes lg rounds, with no
// folding.
#include <bit>

#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// A rank holds partial sums for the `held` ranks from itself on, and hands the farther half to the first
/// rank of that half (Traeff, 2024). lg steps and n(p-1)/p bytes, both optimal. The operator must commute.
void circulant_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  for (int held = g.size(); held > 1; held = (held + 1) / 2) {
    const int skip = (held + 1) / 2;
    s.send(g.peer(+skip), data.of(g.range(g.index() + skip, held - skip)));
    s.receive_and_reduce(g.peer(-skip), data.of(g.range(g.index(), held - skip)));
  }
}

/// The same rounds, backwards. lg steps, n(p-1)/p bytes.
void circulant_allgather(Schedule& s, const Group& g, const Blocks& data) {
  for (int round = std::bit_width(unsigned(g.size() - 1)); round-- > 0;) {
    const int held = ((g.size() - 1) >> round) + 1;
    const int skip = (held + 1) / 2;
    s.send(g.peer(-skip), data.of(g.range(g.index(), held - skip)));
    s.receive(g.peer(+skip), data.of(g.range(g.index() + skip, held - skip)));
  }
}

/// A rank holds the blocks of the `held` ranks from itself on, and fetches k-1 times as many (Bruck, Ho,
/// Kipnis, Upfal and Weathersby). Blocks keep their places, so no rotation follows. At most (k-1) ceil(log_k
/// p) steps, n(p-1)/p bytes.
void bruck_rounds(Schedule& s, const Group& g, const Blocks& data, int radix) {
  for (int held = 1; held < g.size(); held *= radix) {
    for (int skip = held; skip < std::min(held * radix, g.size()); skip += held) {
      const int count = std::min(held, g.size() - skip);
      s.send(g.peer(-skip), data.of(g.range(g.index(), count)));
      s.receive(g.peer(+skip), data.of(g.range(g.index() + skip, count)));
    }
  }
}

void bruck_allgather(Schedule& s, const Group& g, const Blocks& data) {
  bruck_rounds(s, g, data, radix_for(g.size(), s.parameters(), 2));
}

/// The distance halves as the data doubles, so the longest messages stay nearest (Loch and Koslovski).
/// lg steps, n(p-1)/p bytes.
void sparbit_allgather(Schedule& s, const Group& g, const Blocks& data) {
  for (int skip = static_cast<int>(std::bit_floor(unsigned(g.size() - 1))); skip > 0; skip /= 2) {
    const int count = (g.size() + skip - 1) / (2 * skip);
    s.send(g.peer(+skip), data.of(g.range(g.index(), count, -2 * skip)));
    s.receive(g.peer(-skip), data.of(g.range(g.index() - skip, count, -2 * skip)));
  }
}

}  // namespace tutti::core

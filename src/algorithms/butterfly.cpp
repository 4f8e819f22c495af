// In each round, partners' indices differ in one bit.
#include <bit>

#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// Partners swap whole vectors and both sum them, the lower rank's first. Ranks beyond a power of two hand
/// their vectors to a neighbour before, and get the result after. log2 p steps of n bytes, or 2 more.
void recursive_doubling_allreduce(Schedule& s, const Group& g, const Block& data) {
  const int size = static_cast<int>(std::bit_floor(static_cast<unsigned>(g.size())));
  const int extra = g.size() - size;
  const bool paired = g.index() < 2 * extra;
  if (paired && g.index() % 2 == 0) {
    s.send(g.peer(+1), data);
    s.receive(g.peer(+1), data);
    return;
  }
  if (paired) s.receive_and_reduce(g.peer(-1), data);
  const int index = paired ? g.index() / 2 : g.index() - extra;
  for (int bit = 1; bit < size; bit *= 2) {
    const int other = index ^ bit;
    const Rank partner = g.at(other < extra ? 2 * other + 1 : other + extra);
    s.send(partner, data);
    const Block theirs = s.receive_new(partner, data);
    s.reduce(data, other < index ? std::vector{theirs, data} : std::vector{data, theirs});
  }
  if (paired) s.send(g.peer(-1), data);
}

}  // namespace tutti::core

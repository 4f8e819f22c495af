// Prefix reductions. All keep the ranks' order.
#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// The running sum passes along the ranks. p-1 steps of n bytes.
void linear_scan(Schedule& s, const Group& g, const Block& data) {
  if (g.index() > 0) s.receive_and_reduce(g.peer(-1), data);
  if (g.index() + 1 < g.size()) s.send(g.peer(+1), data);
}

/// The same, but each rank keeps the sum that it was given.
void linear_exscan(Schedule& s, const Group& g, const Block& data) {
  const Block before = g.index() > 0 ? s.receive_new(g.peer(-1), data) : Block();
  if (g.index() + 1 < g.size()) {
    if (g.index() > 0) s.reduce(data, {before, data});
    s.send(g.peer(+1), data);
  }
  if (g.index() > 0) s.copy(data, before);
}

/// After round k, each rank holds the sum of the 2^k ranks up to itself (Hillis and Steele). lg steps of n
/// bytes.
void recursive_doubling_scan(Schedule& s, const Group& g, const Block& data) {
  for (int reach = 1; reach < g.size(); reach *= 2) {
    if (g.index() + reach < g.size()) s.send(g.peer(+reach), data);
    if (g.index() >= reach) s.receive_and_reduce(g.peer(-reach), data);
  }
}

/// The same, with a second sum that leaves the rank's own data out.
void recursive_doubling_exscan(Schedule& s, const Group& g, const Block& data) {
  const Block before = s.temporary(data);
  for (int reach = 1; reach < g.size(); reach *= 2) {
    if (g.index() + reach < g.size()) s.send(g.peer(+reach), data);
    if (g.index() < reach) continue;
    const Block theirs = s.receive_new(g.peer(-reach), data);
    s.reduce(before, reach == 1 ? std::vector{theirs} : std::vector{theirs, before});
    if (g.index() + 2 * reach < g.size()) s.reduce(data, {theirs, data});
  }
  if (g.index() > 0) s.copy(data, before);
}

}  // namespace tutti::core

#include <bit>

#include "algorithms/algorithms.hpp"

namespace tutti::core {

void binomial_broadcast(Schedule& s, const Group& ranks, const Block& data, Rank root) {
  const Group g = ranks.starting_at(root);
  const int reach =
      g.index() == 0 ? static_cast<int>(std::bit_ceil(unsigned(g.size()))) : g.index() & -g.index();
  if (g.index() > 0) s.receive(g.peer(-reach), data);
  for (int step = reach / 2; step > 0; step /= 2) {
    if (g.index() + step < g.size()) s.send(g.peer(step), data);
  }
}

void binomial_reduce(Schedule& s, const Group& ranks, const Block& data, Rank root) {
  const Group g = ranks.starting_at(root);
  const int reach = g.index() == 0 ? g.size() : g.index() & -g.index();
  for (int step = 1; step < reach && g.index() + step < g.size(); step *= 2)
    s.receive_and_reduce(g.peer(step), data);
  if (g.index() > 0) s.send(g.peer(-reach), data);
}

}  // namespace tutti::core

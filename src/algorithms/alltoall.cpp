// All but Bruck's send the same p-1 messages, n(p-1)/p bytes in all, and differ in what holds each back.
#include "algorithms/algorithms.hpp"

namespace tutti::core {

/// All at once.
void linear_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  s.copy(in.of(g.self()), out.of(g.self()));
  for (const Rank peer : g.others()) s.send(peer, out.of(peer));
  for (const Rank peer : g.others()) s.receive(peer, in.of(peer));
}

/// With a cap on the messages in flight (Open MPI).
void capped_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  s.copy(in.of(g.self()), out.of(g.self()));
  capped_sends(s, g.others(), out);
  for (const Rank peer : g.others()) s.receive(peer, in.of(peer));
}

/// One message at a time: to rank + step on a ring, or in pairs to rank XOR step, for which p must be a power
/// of two (Faraj, Yuan and Lowenthal's STAR-MPI). Barriers keep a fast rank from sending to one that is still
/// busy. A light one, where the receiver invites its next sender, adds p-2 steps; full ones (p-2) lg; a
/// single one lg.
void stepwise_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in, Partners partners,
                       Pacing pacing) {
  s.copy(in.of(g.self()), out.of(g.self()));
  for (int step = 1; step < g.size(); ++step) {
    const Rank to = partners == Partners::ring ? g.peer(+step) : g.at(g.index() ^ step);
    const Rank from = partners == Partners::ring ? g.peer(-step) : to;
    Schedule::Event invited = Schedule::start;
    if (step > 1 && pacing == Pacing::light_barrier) {
      s.signal(from);
      invited = s.await(to);
    }
    if (pacing == (step > 1 ? Pacing::full_barrier : Pacing::one_barrier)) {
      dissemination_barrier(s, g);
      s.fence();
    }
    s.send(to, out.of(to), invited);
    s.receive(from, in.of(from));
    s.fence();
  }
}

/// A block that must go d ranks on makes one hop for each non-zero digit of d, together with all others that
/// have that digit (Bruck, Ho, Kipnis, Upfal and Weathersby). For k = 2, lg steps of at most n/2 bytes. A
/// block rests in the place of one that has left, so all must be equally long.
void bruck_alltoall(Schedule& s, const Group& g, const Blocks& out, const Blocks& in) {
  const int radix = radix_for(g.size(), s.parameters(), 2);
  for (int weight = 1; weight < g.size(); weight *= radix) {
    for (int hop = weight; hop < std::min(weight * radix, g.size()); hop += weight) {
      Block moving;
      for (int first = hop; first < g.size(); first += weight * radix) {
        for (int d = first; d < std::min(first + weight, g.size()); ++d) moving += out.of(g.peer(d));
      }
      s.send(g.peer(+hop), moving);
      s.receive(g.peer(-hop), moving);
    }
  }
  for (int d = 0; d < g.size(); ++d) s.copy(in.of(g.peer(-d)), out.of(g.peer(+d)));
}

}  // namespace tutti::core

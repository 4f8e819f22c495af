// The costs of the phases that algorithms are made of. A row of the catalogue adds them up with `cost`.
#pragma once

#include "algorithms/registry.hpp"

namespace tutti::core::costs {

struct Terms {
  Terms(const Layout& ranks, const Parameters& chosen);

  const Layout& layout;
  const Parameters& parameters;
  int p;
  double f;   ///< (p-1)/p
  double lg;  ///< ceil(log2 p)
};

/// One after the other.
Cost operator+(const Cost& a, const Cost& b);

template <auto... phases>
Cost cost(const Layout& layout, const Parameters& parameters) {
  const Terms terms(layout, parameters);
  return (phases(terms) + ...);
}

/// The same messages, with no data.
template <auto phase>
Cost signals(const Terms& t) {
  Cost cost = phase(t);
  cost.bytes = 0;
  return cost;
}

Cost each_block(const Terms& t);   ///< p-1 messages of one block.
Cost each_vector(const Terms& t);  ///< p-1 messages of the whole vector.
Cost lg_blocks(const Terms& t);    ///< lg messages that hold p-1 blocks together.
Cost lg_vectors(const Terms& t);   ///< lg messages of the whole vector.

Cost ring_pair(const Terms& t);
Cost quad_ring(const Terms& t);
Cost meet_in_middle(const Terms& t);
Cost neighbor(const Terms& t);
Cost token_ring(const Terms& t);

Cost doubling(const Terms& t);
Cost exchange(const Terms& t);
Cost exchange_allgather(const Terms& t);
Cost rabenseifner(const Terms& t);
Cost rabenseifner_to_root(const Terms& t);
Cost halving(const Terms& t);
Cost butterfly(const Terms& t);
Cost doubling_reduce_scatter(const Terms& t);
Cost bruck(const Terms& t);
Cost bruck_forwarding(const Terms& t);

Cost chains(const Terms& t);
Cost binary(const Terms& t);
Cost in_order(const Terms& t);
Cost split_binary(const Terms& t);
Cost knomial(const Terms& t);
Cost double_tree(const Terms& t);
Cost multi_broadcast(const Terms& t);
Cost scatter_allgather(const Terms& t);
Cost called_in_turn(const Terms& t);

Cost light_barriers(const Terms& t);
Cost full_barriers(const Terms& t);

Cost nested_tree(const Terms& t);
Cost nested_doubling(const Terms& t);
Cost nested_halving(const Terms& t);
Cost nested_levels(const Terms& t);
/// A reduce-scatter among only some of the ranks, and then their parts' way to the root.
Cost among_owners(const Terms& t, const Cost& among_all);
template <auto reduce_scatter>
Cost to_root(const Terms& t) {
  return among_owners(t, reduce_scatter(t));
}

Cost two_d(const Terms& t);
Cost topo_of(Pattern pattern, const Terms& t);
template <Pattern pattern>
Cost topo(const Terms& t) {
  return topo_of(pattern, t);
}

}  // namespace tutti::core::costs

// The example of docs/contributing.md.
#include <gmock/gmock.h>

#include "algorithms/algorithms.hpp"
#include "algorithms/cases.hpp"
#include "algorithms/costs.hpp"
#include "schedule/verifier.hpp"

namespace tutti::testing {
namespace example {

using namespace core;
using namespace costs;
using enum Pattern;

/// The sum grows along the ranks, and the last one hands it back down a binomial tree.
/// p - 1 + lg steps of n bytes.
void relay_allreduce(Schedule& s, const Group& g, const Block& data) {
  if (g.index() > 0) s.receive_and_reduce(g.peer(-1), data);
  if (g.index() + 1 < g.size()) s.send(g.peer(+1), data);
  binomial_broadcast(s, g, data, g.at(-1));
}

constexpr auto rows = std::to_array<Algorithm>({
    {allreduce, "relay", "", relay_allreduce, ordered, cost<each_vector, lg_vectors>,
     "The sum grows along the ranks, and comes back down a tree."},
});

TEST(Example, IsRightAndAsDeclared) {
  for (int ranks = 1; ranks <= 20; ++ranks) {
    const Case c{{rows.data()}, Layout::even(ranks, ranks)};
    const Traffic traffic = c.traffic();
    EXPECT_TRUE(verify(traffic, Operation::allreduce).ordered);
    EXPECT_EQ(counted_cost(traffic, 1).steps, rows[0].cost(c.layout, {}).steps);
    EXPECT_EQ(counted_cost(traffic, 1).bytes, rows[0].cost(c.layout, {}).bytes);
  }
}

}  // namespace example
}  // namespace tutti::testing

// The proofs are worth something only if the verifier refuses what is wrong.
#include <gmock/gmock.h>

#include "algorithms/algorithms.hpp"
#include "algorithms/flow_spec.hpp"
#include "schedule/verifier.hpp"

namespace tutti::testing {
namespace {

using namespace core;
using ::testing::HasSubstr;
using enum Operation;

/// The verifier's objection to `body` on that many ranks.
std::string fault_of(Operation operation, Body body, int ranks = 3) {
  const Algorithm algorithm{pattern_of(operation), "broken", "", body, plain, nullptr, ""};
  try {
    verify(FlowSpec{&algorithm}.traffic(Layout::even(ranks, ranks)), operation);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(Verifier, AcceptsWhatIsRight) {
  EXPECT_EQ(fault_of(allreduce, allreduce_of<ring_reduce_scatter, ring_allgather>), "none");
}

TEST(Verifier, RefusesAMissingInput) {
  const auto body = [](Schedule& s, const Group& g, const Block& data) {
    s.send(g.peer(+1), data);
    s.receive_and_reduce(g.peer(-1), data);
  };
  EXPECT_THAT(fault_of(allreduce, +body), HasSubstr("2 of share 0, where 3"));
}

TEST(Verifier, RefusesADoubledInput) {
  const auto body = [](Schedule& s, const Group& g, const Block& data, Rank root) {
    if (g.self() == root) s.reduce(data, {data, data});
    linear_reduce(s, g, data, root);
  };
  EXPECT_THAT(fault_of(reduce, +body), HasSubstr("4 of share 0, where 3"));
}

TEST(Verifier, RefusesOneInputInPlaceOfAnother) {
  const auto body = [](Schedule& s, const Group& g, const Block& data, Rank root) {
    if (g.self() == root) s.reduce(data, {data, data});
    if (g.index() < 2) linear_reduce(s, g.range(0, 2), data, root);
  };
  EXPECT_THAT(fault_of(reduce, +body), HasSubstr("wrong inputs"));
}

TEST(Verifier, RefusesAWrongBlock) {
  const auto body = [](Schedule& s, const Group& g, const Blocks& data) {
    s.share(g.others(), data.of(g.self()));
    for (const int way : {+1, -1}) s.receive(g.peer(way), data.of(g.peer(-way)));
  };
  EXPECT_THAT(fault_of(allgather, +body), HasSubstr("wrong inputs"));
  EXPECT_THAT(fault_of(allgatherv, +body), HasSubstr("two different lengths"));
}

TEST(Verifier, RefusesAnUnmatchedMessage) {
  EXPECT_THAT(fault_of(
                  barrier, +[](Schedule& s, const Group& g) { s.signal(g.peer(1)); }),
              HasSubstr("never receives"));
  EXPECT_THAT(fault_of(
                  barrier, +[](Schedule& s, const Group& g) { s.await(g.peer(1)); }),
              HasSubstr("never sends"));
}

TEST(Verifier, RefusesADeadlock) {
  const auto body = [](Schedule& s, const Group& g) { s.signal(g.peer(+1), s.await(g.peer(-1))); };
  EXPECT_THAT(fault_of(barrier, +body), HasSubstr("deadlock"));
}

TEST(Verifier, RefusesDifferingOrders) {
  const auto body = [](Schedule& s, const Group& g, const Block& data) {
    one_shot_allreduce(s, g.starting_at(g.self()), data);
  };
  EXPECT_THAT(fault_of(allreduce, +body), HasSubstr("different orders"));
}

TEST(Verifier, RefusesDifferingShapes) {
  const auto body = [](Schedule& s, const Group& g, const Block& data, Rank root) {
    linear_broadcast(s, g, g.self() == root ? data.part(0, 2) : data, root);
  };
  EXPECT_THAT(fault_of(broadcast, +body), HasSubstr("different shapes"));
}

TEST(Verifier, RefusesAnEarlyExitFromABarrier) {
  const auto body = [](Schedule& s, const Group& g) {
    for (int round = 0; round < 2; ++round) {
      s.signal(g.peer(+1));
      s.await(g.peer(-1));
    }
  };
  EXPECT_THAT(fault_of(barrier, +body), HasSubstr("may leave the barrier"));
}

TEST(Verifier, RefusesReadingNothing) {
  const auto body = [](Schedule& s, const Group& g, const Block& data) {
    allreduce_of<ring_reduce_scatter, ring_allgather>(s, g, s.temporary(data));
  };
  EXPECT_THAT(fault_of(allreduce, +body), HasSubstr("holds nothing"));
}

TEST(Verifier, RefusesForwardingWherePeersDoNotKnowTheCounts) {
  EXPECT_THAT(fault_of(alltoallv, bruck_alltoall, 4), HasSubstr("one whole share"));
  EXPECT_THAT(fault_of(gatherv, linear_sync_gather), HasSubstr("one whole share"));
}

}  // namespace
}  // namespace tutti::testing

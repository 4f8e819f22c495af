// What lets tutti stand in for an MPI: blocks of other counts, no waits for empty ones, and peeking.
#include <latch>
#include <map>

#include "support/checker.hpp"

namespace tutti::testing {
namespace {

/// A communicator whose candidate serves nothing, and keeps the blocks that are redirected.
struct Lenient {
  explicit Lenient(tutti_comm* parent) {
    const tutti_candidate candidate{.size = sizeof candidate,
                                    .name = "none",
                                    .comm_context = this,
                                    .run = [](void*, const tutti_call*) { return TUTTI_ERROR_UNSUPPORTED; },
                                    .adds_no_waits = 1,
                                    .redirect = [](void* context, int source, std::uint64_t count) -> void* {
                                      std::vector<int>& room =
                                          static_cast<Lenient*>(context)->redirected[source];
                                      room.assign(count + 1, -1);
                                      return room.data();
                                    }};
    const tutti_config config{
        .size = sizeof config, .settings = "gather=linear slice_size=4K", .candidate = &candidate};
    tutti_comm* made = nullptr;
    MUST(tutti_duplicate(parent, &config, &made));
    comm = OwnedComm(made);
  }

  std::map<int, std::vector<int>> redirected;
  OwnedComm comm;
};

TEST(MpiSemantics, ABlockOfAnotherCountGoesWhereTheCandidateSays) {
  run_on_each_link({.size = 3}, [](Member& me) {
    Lenient lenient(me.comm);
    for (const auto& [given, sent] : {std::pair{5, 2}, {2, 5}, {5000, 3}, {3, 5000}, {5000, 2500}, {4, 0}}) {
      const std::vector send(me.rank == 1 ? sent : given, me.rank);
      std::vector all(3 * static_cast<std::size_t>(given), -1);
      MUST(tutti_gather(lenient.comm.get(), send.data(), all.data(), send.size(), TUTTI_INT32, 0));
      if (me.rank != 0) continue;
      std::vector<int> expected;
      for (const int value : {0, -1, 2}) expected.insert(expected.end(), given, value);
      EXPECT_EQ(all, expected);
      expected.assign(sent, 1);
      expected.push_back(-1);
      EXPECT_EQ(std::exchange(lenient.redirected, {}), (std::map<int, std::vector<int>>{{1, expected}}));
    }
    MUST(tutti_barrier(lenient.comm.get()));
  });
}

TEST(MpiSemantics, SendersFinishBeforeALateRootHasBegun) {
  constexpr int calls = 1500;  // Of 4 KiB, so more than the credit.
  std::latch sent(1);
  run({.size = 2}, [&](Member& me) {
    const Lenient lenient(me.comm);
    std::vector data(1024, me.rank);
    std::vector all(2048, -1);
    if (me.rank == 0) sent.wait();
    for (int call = 0; call < calls; ++call)
      MUST(tutti_gather(lenient.comm.get(), data.data(), all.data(), data.size(), TUTTI_INT32, 0));
    if (me.rank == 1) sent.count_down();
    EXPECT_EQ(all.back(), me.rank == 0 ? 1 : -1);
    MUST(tutti_barrier(lenient.comm.get()));
  });
}

TEST(MpiSemantics, PeekingShowsARanksNextCallWhetherOrNotItSends) {
  run_on_each_link({.size = 2}, [](Member& me) {
    for (const int root : {0, 1}) {
      if (me.rank == 0) {
        tutti_call next{sizeof next};
        std::uint64_t count = 0;
        EXPECT_EQ(tutti_peek(me.comm, 0, &next, &count), TUTTI_ERROR_ARGUMENT);
        MUST(tutti_peek(me.comm, 1, &next, &count));
        EXPECT_EQ(std::tuple(next.operation, next.type, next.op, next.rank, count),
                  std::tuple(TUTTI_REDUCE, TUTTI_INT32, TUTTI_MAX, root, std::uint64_t{3}));
      }
      std::vector data(3, me.rank);
      MUST(tutti_reduce(me.comm, data.data(), data.data(), 3, TUTTI_INT32, TUTTI_MAX, root));
    }
  });
}

}  // namespace
}  // namespace tutti::testing

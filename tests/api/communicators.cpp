// Splitting, duplicating, and using several communicators at once.
#include <vector>

#include "support/checker.hpp"

namespace tutti::testing {
namespace {

std::vector<int> members_of(const OwnedComm& part, int world_rank) {
  std::vector<int> members(tutti_size(part.get()));
  MUST(tutti_allgather(part.get(), &world_rank, members.data(), 1, TUTTI_INT32));
  EXPECT_EQ(members.at(tutti_rank(part.get())), world_rank);
  return members;
}

TEST(Communicators, SplitOrdersByKeyThenRank) {
  run_on_each_link({.size = 7}, [](Member& me) {
    const std::vector colors{5, 0, 5, TUTTI_NO_COLOR, 5, 0, 1 << 30};
    const std::vector keys{1, 3, 1, 0, -2, 2, 0};
    const OwnedComm part = split(me.comm, colors[me.rank], keys[me.rank]);
    ASSERT_EQ(part == nullptr, me.rank == 3);
    if (!part) return;
    const std::vector<std::vector<int>> expected{{4, 0, 2}, {5, 1}, {4, 0, 2}, {}, {4, 0, 2}, {5, 1}, {6}};
    EXPECT_EQ(members_of(part, me.rank), expected[me.rank]);
    for (const tutti_operation operation : all_collectives()) {
      check_case(part.get(), {.operation = operation, .count = 331, .root = 1});
    }
  });
}

TEST(Communicators, NestedOnesOutliveTheirParents) {
  run_on_each_link({.size = 8, .ranks = Ranks::processes}, [](Member& me) {
    OwnedComm half = split(me.comm, me.rank % 2, -me.rank);
    OwnedComm copy = duplicate(half.get());
    const OwnedComm pair = split(copy.get(), tutti_rank(copy.get()) / 2, 0);
    me.leave();
    half.reset();
    copy.reset();
    EXPECT_EQ(members_of(pair, me.rank), (std::vector{me.rank | 2, me.rank & ~2}));
    check_case(pair.get(), {.count = 70'001});
  });
}

TEST(Communicators, RanksMayHaveMadeDifferentNumbersOfThem) {
  run_on_each_link({.size = 4}, [](Member& me) {
    const OwnedComm half = split(me.comm, me.rank / 2, 0);
    std::vector<OwnedComm> copies(me.rank < 2 ? 3 : 0);
    for (OwnedComm& copy : copies) copy = duplicate(half.get());
    expect_working(duplicate(me.comm).get());
    for (const OwnedComm& copy : copies) expect_working(copy.get());
  });
}

TEST(Communicators, SettingsAreInheritedAndOverridden) {
  run({.size = 4, .settings = "allreduce=ring"}, [](Member& me) {
    const OwnedComm copy = duplicate(me.comm);
    const OwnedComm other = duplicate(me.comm, "allreduce=two_shot");
    EXPECT_EQ(last_algorithm(copy.get()), "");
    check_case(copy.get(), {.settings = "allreduce=one_shot"});
    EXPECT_EQ(last_algorithm(copy.get()), "one_shot");
    for (tutti_comm* comm : {me.comm, copy.get(), other.get()}) {
      expect_working(comm);
      EXPECT_EQ(last_algorithm(comm), comm == other.get() ? "two_shot" : "ring");
    }
  });
}

TEST(Communicators, ThreadsUseDifferentOnesAtOnce) {
  run_on_each_link({.size = 3}, [](Member& me) {
    std::vector<OwnedComm> copies(3);
    for (OwnedComm& copy : copies) copy = duplicate(me.comm);
    spawn(Ranks::threads, 3, [&](int thread) {
      for (const tutti_operation operation : all_collectives()) {
        for (const std::uint64_t count : {3, 40'009}) {
          const Mode mode = thread == 0 ? Mode::nonblocking : Mode::blocking;
          check_case(copies[thread].get(), {.operation = operation, .count = count + thread, .mode = mode});
        }
      }
    });
  });
}

TEST(Communicators, AStalledOneDoesNotBlockAnother) {
  run_on_each_link({.size = 3}, [](Member& me) {
    const OwnedComm other = duplicate(me.comm);
    std::vector<int> data(1'000'003, 1);
    const Call large{.buffers = {data.data(), data.data(), data.size()}};
    OwnedRequest request;
    if (me.rank != 1) request = large.start(me.comm);
    check_case(other.get(), {.count = 1'000'003});
    if (me.rank == 1) request = large.start(me.comm);
    MUST(tutti_request_wait(request.get()));
    EXPECT_TRUE(data == std::vector(data.size(), 3));
  });
}

TEST(Communicators, NullHasNoRankOrSize) {
  EXPECT_EQ(tutti_rank(nullptr), -1);
  EXPECT_EQ(tutti_size(nullptr), -1);
}

TEST(Communicators, TheSameArgumentsMeanWhatEachCommunicatorMakesOfThem) {
  run({.size = 3}, [](Member& me) {
    tutti_comm* part = nullptr;
    MUST(tutti_split(me.comm, me.rank / 2, -me.rank, nullptr, &part));
    const OwnedComm reversed(part);
    const int own = me.rank;
    std::array<int, 3> all{};
    for (int round = 0; round < 3; ++round) {
      MUST(tutti_allgather(me.comm, &own, all.data(), 1, TUTTI_INT32));
      EXPECT_EQ(all, (std::array{0, 1, 2}));
      all.fill(-1);
      MUST(tutti_allgather(part, &own, all.data(), 1, TUTTI_INT32));
      EXPECT_EQ(all, own < 2 ? (std::array{1, 0, -1}) : (std::array{2, -1, -1}));
      EXPECT_ERROR(tutti_broadcast(me.comm, all.data(), 1, TUTTI_INT32, 3), TUTTI_ERROR_ARGUMENT, "root");
    }
    // Fused calls that differ only in a later buffer.
    for (int last = 1; last < 3; ++last) {
      all.fill(1);
      const std::array<tutti_buffers, 2> two{
          {{all.data(), all.data(), 1}, {&all.at(last), &all.at(last), 1}}};
      const tutti_call call{sizeof call, TUTTI_ALLREDUCE, TUTTI_INT32, TUTTI_SUM, 0, 0, two.data(), 2};
      MUST(tutti_run(me.comm, &call));
      EXPECT_EQ(all, last == 1 ? (std::array{3, 3, 1}) : (std::array{3, 1, 3}));
    }
    std::array<tutti_received, 2> received{};
    for (int tag = 0; tag < 2; ++tag) {
      if (own == 0) MUST(tutti_send(me.comm, &own, 1, TUTTI_INT32, 1, tag + 5));
      if (own == 1)
        MUST(tutti_receive(me.comm, all.data(), 1, TUTTI_INT32, 0, TUTTI_ANY_TAG, &received.at(tag)));
    }
    EXPECT_EQ(std::pair(received[0].tag, received[1].tag), own == 1 ? std::pair(5, 6) : std::pair(0, 0));
  });
}

}  // namespace
}  // namespace tutti::testing

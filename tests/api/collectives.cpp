// Every collective against the scalar reference.
#include <array>

#include "support/checker.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

constexpr std::uint64_t KiB = 1024;
constexpr std::array all_modes{Mode::blocking, Mode::nonblocking, Mode::polled, Mode::persistent};

/// Every collective at each count, with the details that `vary` leaves alone drawn at random.
template <class Vary>
void add_each_collective(std::vector<Case>& cases, const std::vector<std::uint64_t>& counts, Vary vary) {
  for (const tutti_operation operation : all_collectives()) {
    for (const std::uint64_t count : counts) {
      const std::uint64_t random = mix(cases.size());
      vary(cases.emplace_back(Case{.operation = operation,
                                   .count = count,
                                   .root = static_cast<int>(random >> 8 & 0xfff),
                                   .in_place = (random & 1) != 0,
                                   .gaps = (random & 2) != 0}));
    }
  }
}

std::vector<Case> in_and_out_of_place(const std::vector<std::uint64_t>& counts) {
  std::vector<Case> cases;
  for (const bool in_place : {false, true}) {
    add_each_collective(cases, counts, [&](Case& test) { test.in_place = in_place; });
  }
  return cases;
}

std::vector<Case> every_type_and_operator(std::uint64_t count) {
  std::vector<Case> cases;
  for (const tutti_type type : all_types()) {
    for (const tutti_operator op : all_operators()) {
      if (!operator_fits(op, type)) continue;
      add_each_collective(cases, {count}, [&](Case& test) {
        test.type = type;
        test.op = op;
      });
    }
  }
  // Calls that only move data need each type once.
  std::erase_if(cases,
                [](const Case& test) { return !is_reduction(test.operation) && test.op != TUTTI_USER; });
  for (Case& test : cases) {
    if (!is_reduction(test.operation)) test.op = TUTTI_SUM;
  }
  return cases;
}

TEST(Collectives, EveryTypeAndOperator) { sweep(every_type_and_operator(67), 9); }

TEST(Collectives, EveryTypeAndOperatorInSlices) { sweep(every_type_and_operator(331), 27, "slice_size=256"); }

TEST(Collectives, SmallCounts) { sweep(in_and_out_of_place({0, 1, 2, 5, 8, 13, 55, 56, 57, 257}), 4); }

/// The one test of all collectives that starts few enough jobs for the sample over libfabric.
TEST(Collectives, EachSmallAndLargeInOneJob) {
  run_on_each_link({.size = 5}, [](Member& me) {
    for (const Case& test : in_and_out_of_place({3, 40'009})) check_case(me.comm, test);
  });
}

TEST(Collectives, CountsRoundInternalLimits) {
  std::vector<Case> cases;
  for (const std::uint64_t bytes : {std::uint64_t{224}, 32 * KiB, 64 * KiB, 128 * KiB}) {
    add_each_collective(cases, {bytes - 1, bytes, bytes + 1}, [](Case& test) { test.type = TUTTI_UINT8; });
    add_each_collective(cases, {bytes / 4 - 1, bytes / 4, bytes / 4 + 1}, [](Case&) {});
  }
  sweep(cases, 9);
}

TEST(Collectives, Megabytes) {
  std::vector<Case> cases = in_and_out_of_place({786'433});
  for (Case& test : cases) {
    const Layout layout = layout_of({test.operation, 2, 0, test.count, false, false}, 0);
    // These hold a block per rank, which adds up to as much.
    if (!layout.send.counts.empty() || !layout.receive.counts.empty()) test.count = 131'101;
  }
  sweep(cases, 9);
}

TEST(Collectives, WithAndWithoutTheBoard) {
  for (const char* settings : {"board=on", "board=off"}) {
    run({.size = 5, .settings = settings}, [](Member& me) {
      for (const tutti_operation operation : {TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_BROADCAST}) {
        for (const Memory memory : {Memory::ordinary, Memory::shared_on_odd_ranks}) {
          for (const std::uint64_t count : {2048, 100'003})
            check_case(me.comm, {.operation = operation, .count = count, .memory = memory});
        }
      }
    });
  }
}

TEST(Collectives, SeveralWorkersGiveTheSameBits) {
  const std::vector<Case> cases{
      {.count = 300'007, .rounding = true},
      {.type = TUTTI_BFLOAT16, .count = 600'011, .in_place = true, .rounding = true, .misalign = 1},
      {.type = TUTTI_FLOAT16, .op = TUTTI_SCALED_SUM, .count = 600'011},
      {.count = 300'007, .fused = 3, .mode = Mode::nonblocking},
      {.operation = TUTTI_REDUCE_SCATTER, .count = 150'001, .memory = Memory::shared},
      {.operation = TUTTI_ALLTOALL, .count = 150'001},
      {.operation = TUTTI_BROADCAST, .count = 600'011, .root = 1}};
  for (const Ranks ranks : {Ranks::threads, Ranks::processes}) {
    // The cores are listed so that a small host gets all the workers too.
    const std::string settings = "worker_count=3 worker_affinity=0-11 log_level=error";
    run({.size = ranks == Ranks::threads ? 3 : 2, .ranks = ranks, .settings = settings}, [&](Member& me) {
      for (const Case& test : cases) check_case(me.comm, test);
    });
  }
}

TEST(Collectives, ManySlices) { sweep(in_and_out_of_place({1, 63, 64, 65, 641, 2503}), 9, "slice_size=256"); }

TEST(Collectives, EveryRoot) {
  std::vector<Case> cases;
  for (int root = 0; root < 9; ++root)
    add_each_collective(cases, {11}, [&](Case& test) { test.root = root; });
  std::erase_if(cases, [](const Case& test) { return !is_rooted(test.operation); });
  sweep(cases, 2);
}

TEST(Collectives, UnevenBlocksWithAndWithoutGaps) {
  std::vector<Case> cases;
  for (const bool gaps : {false, true}) {
    add_each_collective(cases, {1, 2, 3, 10, 101, 20'011}, [&](Case& test) { test.gaps = gaps; });
  }
  std::erase_if(cases, [](const Case& test) { return !is_uneven(test.operation); });
  sweep(cases, 3);
}

TEST(Collectives, UnalignedBuffers) {
  std::vector<Case> cases;
  for (const tutti_type type : {TUTTI_BFLOAT16, TUTTI_FLOAT32, TUTTI_INT64}) {
    for (const std::size_t misalign : {1, 4}) {
      add_each_collective(cases, {5, 20'011}, [&](Case& test) {
        test.type = type;
        test.misalign = misalign;
      });
    }
  }
  sweep(cases, 9);
}

TEST(Collectives, NonblockingAndPersistent) {
  std::vector<Case> cases;
  for (const Mode mode : {Mode::nonblocking, Mode::polled, Mode::persistent}) {
    add_each_collective(cases, {0, 7, 1201, 40'009}, [&](Case& test) { test.mode = mode; });
  }
  sweep(cases, 9);
}

TEST(Collectives, Fused) {
  std::vector<Case> cases;
  for (const int fused : {2, 4, 37}) {
    add_each_collective(cases, {0, 7, fused > 4 ? 101U : 20'011U}, [&](Case& test) {
      test.fused = fused;
      test.mode = all_modes.at(cases.size() % all_modes.size());
      test.type = cases.size() % 5 == 0 ? TUTTI_FLOAT16 : TUTTI_FLOAT32;
    });
  }
  std::erase_if(cases, [](const Case& test) { return test.operation == TUTTI_BARRIER; });
  sweep(cases, 9);
  std::erase_if(cases, [](const Case& test) { return test.count > 101; });
  sweep(cases, 18, "slice_size=256");
}

TEST(Collectives, SharedAndOrdinaryMemory) {
  std::vector<Case> cases;
  for (const Memory memory :
       {Memory::ordinary, Memory::shared, Memory::shared_on_odd_ranks, Memory::shared_input}) {
    add_each_collective(cases, {9, 70'001}, [&](Case& test) {
      test.memory = memory;
      test.mode = all_modes.at(mix(cases.size(), 1) % all_modes.size());
    });
  }
  sweep(cases, 9, "single_copy=on");
  sweep(cases, 18, "single_copy=off");
}

TEST(Collectives, UserFunctions) {
  std::vector<Case> cases;
  for (const bool commutative : {false, true}) {
    add_each_collective(cases, {1, 14, 30'011}, [&](Case& test) {
      test.type = TUTTI_OPAQUE;
      test.op = TUTTI_USER;
      test.commutative = commutative;
      test.mode = all_modes.at(mix(cases.size(), 1) % all_modes.size());
    });
  }
  std::erase_if(cases, [](const Case& test) { return !is_reduction(test.operation); });
  sweep(cases, 4);
}

TEST(Collectives, Groups) {
  struct Grouping {
    int ranks, size, stride;
  };
  for (const Grouping group : {Grouping{4, 1, 1}, {4, 2, 2}, {6, 3, 1}, {6, 3, 2}, {8, 2, 2}, {5, 5, 1}}) {
    std::vector<Case> cases;
    add_each_collective(cases, {full_run() ? 20'011U : 331U, 2}, [&](Case& test) {
      test.group_size = group.size;
      test.group_stride = group.stride;
      if (is_reduction(test.operation)) test.op = test.count == 2 ? TUTTI_USER : TUTTI_MEAN;
    });
    run_on_each_link({.size = group.ranks}, [&](Member& me) {
      for (const Case& test : cases) check_case(me.comm, test);
    });
  }
}

TEST(Collectives, NamedAlgorithms) {
  struct Named {
    tutti_operation operation;
    std::string setting;
    std::vector<std::string> algorithms;
  };
  const std::vector<Named> table{
      {TUTTI_ALLREDUCE, "allreduce", {"one_shot", "two_shot", "ring", "recursive_doubling"}},
      {TUTTI_BROADCAST, "broadcast", {"linear", "binomial"}},
      {TUTTI_REDUCE, "reduce", {"linear", "binomial"}},
      {TUTTI_ALLTOALL, "alltoall", {"linear", "pairwise"}}};
  std::vector<Case> cases;
  for (const auto& [operation, setting, algorithms] : table) {
    for (const std::string& algorithm : algorithms) {
      Case test{.operation = operation, .settings = setting + "=" + algorithm};
      run({.size = 4}, [&](Member& me) {
        check_case(me.comm, test);
        EXPECT_EQ(last_algorithm(me.comm), algorithm);
      });
      for (const std::uint64_t count : {3, 331, 40'009}) {
        for (const bool in_place : {false, true}) {
          test.count = count;
          test.in_place = in_place;
          test.root = static_cast<int>(cases.size());
          cases.push_back(test);
        }
      }
    }
  }
  sweep(cases, 4);
}

TEST(Collectives, BarrierHoldsEveryRankUntilTheLastArrives) {
  for (const int size : {2, 5, 8}) {
    for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
      const Counter arrived;
      run({size, link}, [&](Member& me) {
        for (int round = 1; round <= 20; ++round) {
          arrived.add();
          MUST(tutti_barrier(me.comm));
          EXPECT_GE(arrived.value(), round * size);
        }
      });
    }
  }
}

TEST(Collectives, Shorthands) {
  run({.size = 2}, [](Member& me) {
    using Pair = std::array<int, 2>;
    const bool first = me.rank == 0;
    const Pair in = first ? Pair{1, 2} : Pair{30, 40};
    Pair out{};
    const auto take = [&](tutti_status status) {
      MUST(status);
      return std::exchange(out, {});
    };
    constexpr tutti_type type = TUTTI_INT32;
    EXPECT_EQ(take(tutti_allreduce(me.comm, &in, &out, 2, type, TUTTI_PRODUCT)), (Pair{30, 80}));
    EXPECT_EQ(take(tutti_reduce(me.comm, &in, &out, 2, type, TUTTI_MIN, 1)), (first ? Pair{} : Pair{1, 2}));
    EXPECT_EQ(take(tutti_allgather(me.comm, &in, &out, 1, type)), (Pair{1, 30}));
    EXPECT_EQ(take(tutti_reduce_scatter(me.comm, &in, &out, 1, type, TUTTI_MAX)), (Pair{first ? 30 : 40, 0}));
    EXPECT_EQ(take(tutti_alltoall(me.comm, &in, &out, 1, type)), (first ? Pair{1, 30} : Pair{2, 40}));
    EXPECT_EQ(take(tutti_gather(me.comm, &in, &out, 1, type, 1)), (first ? Pair{} : Pair{1, 30}));
    EXPECT_EQ(take(tutti_scatter(me.comm, &in, &out, 1, type, 1)), (Pair{first ? 30 : 40, 0}));
    EXPECT_EQ(take(tutti_scan(me.comm, &in, &out, 2, type, TUTTI_SUM)), (first ? in : Pair{31, 42}));
    EXPECT_EQ(take(tutti_exscan(me.comm, &in, &out, 2, type, TUTTI_SUM)), (first ? Pair{} : Pair{1, 2}));
    out = in;
    EXPECT_EQ(take(tutti_broadcast(me.comm, &out, 2, type, 1)), (Pair{30, 40}));
  });
}

}  // namespace
}  // namespace tutti::testing

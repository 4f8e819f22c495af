// Every algorithm of the registry on real data, and the settings that steer them.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "algorithms/registry.hpp"
#include "base/text.hpp"
#include "support/checker.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

std::string forcing(tutti_operation operation, std::string_view algorithm) {
  return std::string(core::operation_names.at(operation)) + "=" + std::string(algorithm);
}

bool serves(const core::Algorithm& algorithm, tutti_operation given, int ranks) {
  const auto operation = static_cast<core::Operation>(given);
  return core::pattern_of(operation) == algorithm.pattern &&
         (algorithm.needs == nullptr || algorithm.needs(ranks).empty()) &&
         (!core::has_private_counts(operation) || algorithm.is(core::private_counts)) &&
         (operation == core::plain_operation(algorithm.pattern) || !algorithm.is(core::even_counts));
}

void check_algorithm(Member& me, const core::Algorithm& algorithm, tutti_operation operation,
                     std::uint64_t turn) {
  const std::string forced = forcing(operation, algorithm.name);
  const int root = static_cast<int>(turn % 7);
  std::vector<Case> cases{
      {.operation = operation, .count = 1, .root = root, .settings = forced},
      {.operation = operation,
       .count = 1201,
       .root = root + 1,
       .in_place = true,
       .memory = Memory::shared,
       .settings = forced + " slice_size=1000 radix=3 max_transfers=2"},
      {.operation = operation,
       .type = TUTTI_INT64,
       .count = 20'011,
       .root = root + 2,
       .mode = Mode::nonblocking,
       .memory = turn % 2 == 0 ? Memory::shared : Memory::ordinary,
       .settings = forced},
      {.operation = operation,
       .type = TUTTI_BFLOAT16,
       .op = TUTTI_MEAN,
       .count = 67,
       .root = root,
       .fused = 3,
       .settings = forced},
      {.operation = operation,
       .type = TUTTI_OPAQUE,
       .op = TUTTI_USER,
       .count = 37,
       .root = root + 3,
       .commutative = !algorithm.is(core::ordered),
       .settings = forced},
  };
  for (const Case& test : cases) {
    check_case(me.comm, test);
    ASSERT_EQ(last_algorithm(me.comm), algorithm.name);
  }
}

TEST(Algorithms, EachGivesRightResultsOnEachLink) {
  for (const int size : full_run() ? std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9} : std::vector{2, 4, 7}) {
    run_on_each_link({.size = size}, [](Member& me) {
      std::uint64_t turn = 0;
      for (const core::Algorithm& algorithm : core::all_algorithms()) {
        for (const tutti_operation operation : all_collectives()) {
          const bool sampled =
              full_run() ||
              static_cast<core::Operation>(operation) == core::plain_operation(algorithm.pattern) ||
              me.size == 4;
          if (sampled && serves(algorithm, operation, me.size))
            check_algorithm(me, algorithm, operation, ++turn);
        }
      }
    });
  }
}

TEST(Algorithms, AnAliasRunsItsAlgorithm) {
  run({}, [](Member& me) {
    for (const core::Algorithm& algorithm : core::all_algorithms()) {
      const auto operation = static_cast<tutti_operation>(core::plain_operation(algorithm.pattern));
      for (const std::string_view alias : core::split(algorithm.aliases, " ")) {
        check_case(
            me.comm,
            {.operation = operation, .count = 5, .settings = forcing(operation, core::upper_case(alias))});
        EXPECT_EQ(last_algorithm(me.comm), algorithm.name) << alias;
      }
    }
  });
}

TEST(Algorithms, TopoRunsEachScaleOutAlgorithmOnUnequalHosts) {
  run({.size = 7, .link = Link::mixed}, [](Member& me) {
    constexpr int hosts = 3;
    for (const core::Algorithm& algorithm : core::all_algorithms()) {
      const core::Operation plain = core::plain_operation(algorithm.pattern);
      const auto operation = static_cast<tutti_operation>(plain);
      if (core::find_algorithm(algorithm.pattern, "topo") == nullptr || algorithm.is(core::hierarchical) ||
          algorithm.is(core::even_counts) || !serves(algorithm, operation, hosts))
        continue;
      check_case(me.comm, {.operation = operation,
                           .count = 5003,
                           .root = 4,
                           .settings = forcing(operation, "topo") + " slice_size=8K " +
                                       std::string(core::name_of(plain)) +
                                       "_scale_out=" + std::string(algorithm.name)});
    }
  });
}

TEST(Algorithms, AnUnfitOneIsRefusedWithThoseThatFit) {
  run({.size = 3}, [](Member& me) {
    std::vector<int> data(6, 7);
    Call call{TUTTI_ALLGATHER, {&data[2 * me.rank], data.data(), 2}};
    call.options.settings = "allgather=quad_directional_ring";
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_SETTING, "quad_directional_ring", "even", "ring", "bruck");
    call = {TUTTI_ALLREDUCE, {data.data(), data.data(), 6}};
    call.options.settings = "allreduce=ring deterministic=true";
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_SETTING, "ring", "deterministic", "two_shot");
    call.options = {sizeof call.options, nullptr, nullptr, 2};
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "group_size", "divide");
    call.options = {sizeof call.options, nullptr, nullptr, 1, 2};
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "group_stride", "divide");
    EXPECT_THAT(data, ::testing::Each(7));
    expect_working(me.comm);
  });
}

TEST(Algorithms, RangesChooseBySizeAndTheLaterWins) {
  run({.settings = "allreduce=ring;linear:0-1K;auto:1M-max"}, [](Member& me) {
    for (const auto& [count, name] : {std::pair{256, "linear"}, {257, "ring"}, {262'144, "two_shot"}}) {
      check_case(me.comm, {.count = static_cast<std::uint64_t>(count)});
      EXPECT_EQ(last_algorithm(me.comm), name);
    }
  });
}

TEST(Deterministic, BitsAreThoseOfRankOrderWhateverTheSizeAndPlacement) {
  for (const int size : {3, 8}) {
    run_on_each_link({.size = size, .settings = "deterministic=true"}, [](Member& me) {
      for (const tutti_operation operation : {TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_REDUCE_SCATTER}) {
        for (const tutti_type type : {TUTTI_FLOAT32, TUTTI_BFLOAT16}) {
          for (const std::uint64_t count : {5, 1000, 70'001}) {
            check_case(me.comm, {.operation = operation,
                                 .type = type,
                                 .count = count,
                                 .root = 2,
                                 .rounding = true,
                                 .fused = count == 1000 ? 4 : 1});
          }
        }
      }
    });
  }
}

TEST(Groups, AllRunAtOnceWithAndWithoutForwarding) {
  run_on_each_link({.size = 8}, [](Member& me) {
    for (const auto& [members, stride] : {std::pair{1, 1}, {2, 1}, {2, 2}, {2, 4}, {4, 1}, {4, 2}, {8, 1}}) {
      for (const tutti_operation operation : all_collectives()) {
        Case test{.operation = operation,
                  .count = 301,
                  .root = 1,
                  .in_place = stride == 2,
                  .group_size = members,
                  .group_stride = stride};
        check_case(me.comm, test);
        if (core::has_private_counts(static_cast<core::Operation>(operation))) continue;
        test.settings = stride == 4 ? "reach=3 slice_size=256" : "forwarding=true";
        check_case(me.comm, test);
      }
    }
  });
}

TEST(Groups, PrivateCountsCannotBeForwarded) {
  run({.settings = "forwarding=true"}, [](Member& me) {
    const std::array<std::uint64_t, 2> counts{};
    const Call call{TUTTI_ALLTOALLV, {.send_counts = counts.data(), .receive_counts = counts.data()}};
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_SETTING, "alltoallv", "forwarding");
  });
}

TEST(Graphs, AJobWritesOneForEachDistinctPlan) {
  const std::filesystem::path folder = ::testing::TempDir() + "tutti graphs " + std::to_string(getpid());
  run({.size = 4, .settings = "graph_folder='" + folder.string() + "'"}, [](Member& me) {
    for (const std::uint64_t count : {8, 800})
      check_case(me.comm, {.count = count, .settings = "allreduce=ring"});
    for (const int root : {0, 2, 2})
      check_case(me.comm, {.operation = TUTTI_BROADCAST, .root = root, .settings = "broadcast=binomial"});
  });
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
    std::ifstream file(entry.path());
    EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}), ::testing::HasSubstr("digraph"));
  }
  std::filesystem::remove_all(folder);
  using ::testing::MatchesRegex;
  EXPECT_THAT(names,
              ::testing::UnorderedElementsAre(MatchesRegex("allreduce-ring-4ranks-....\\.dot"),
                                              MatchesRegex("broadcast-binomial-4ranks-....\\.dot"),
                                              MatchesRegex("broadcast-binomial-4ranks-root2-....\\.dot")));
}

}  // namespace
}  // namespace tutti::testing

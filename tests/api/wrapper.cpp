// The C++ interface maps ranges, operators and errors onto the C one.
#include <tutti/tutti.hpp>

#include <array>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

using Ints = std::vector<int>;
using CountList = std::vector<std::uint64_t>;

static_assert(type_of<std::int16_t> == TUTTI_INT16 && type_of<std::uint64_t> == TUTTI_UINT64);
static_assert(type_of<bool> == TUTTI_BOOL && type_of<std::array<int, 3>> == TUTTI_OPAQUE);
static_assert(Input<const Ints&> && !Output<const Ints&>);
static_assert(!Input<Ints>, "a request would outlive a temporary");
static_assert(!OutputFor<std::vector<float>&, Ints&>);

void in_world(int size, const std::function<void(Communicator&, bool first)>& body) {
  const Store store;
  spawn(Ranks::threads, size, [&](int rank) {
    Communicator world = join(store.describe(), rank, size, "interface=lo");
    body(world, rank == 0);
  });
}

TEST(Wrapper, EvenCollectives) {
  in_world(2, [](Communicator& world, bool first) {
    const Ints in = first ? Ints{1, 2} : Ints{30, 40};
    const std::span head(in.data(), 1);
    Ints out(2);
    Ints one(1);
    world.allreduce(in, out, product);
    EXPECT_EQ(out, (Ints{30, 80}));
    world.reduce(in, out, 1);
    EXPECT_EQ(out, (first ? Ints{30, 80} : Ints{31, 42}));
    world.broadcast(out, 1);
    EXPECT_EQ(out, (Ints{31, 42}));
    world.exscan(in, out);
    EXPECT_EQ(out, (first ? Ints{31, 42} : Ints{1, 2}));
    world.scan(in, out);
    EXPECT_EQ(out, (first ? in : Ints{31, 42}));
    world.allgather(head, out);
    EXPECT_EQ(out, (Ints{1, 30}));
    world.alltoall(in, out);
    EXPECT_EQ(out, (first ? Ints{1, 30} : Ints{2, 40}));
    world.gather(head, out, 1);
    EXPECT_EQ(out, (Ints{1, 30}));
    world.scatter(in, one, 1);
    EXPECT_EQ(one[0], first ? 30 : 40);
    world.reduce_scatter(in, one);
    EXPECT_EQ(one[0], first ? 31 : 42);
    world.reduce_scatter_padded(head, one);
    EXPECT_EQ(one[0], first ? 31 : 0);
    world.barrier();
  });
}

TEST(Wrapper, InPlace) {
  in_world(2, [](Communicator& world, bool first) {
    Ints data = first ? Ints{1, 2} : Ints{30, 40};
    world.alltoall(data);
    EXPECT_EQ(data, (first ? Ints{1, 30} : Ints{2, 40}));
    world.reduce_scatter(data);
    world.allgather(data);
    EXPECT_EQ(data, (Ints{3, 70}));
  });
}

TEST(Wrapper, UnevenCollectives) {
  in_world(2, [](Communicator& world, bool first) {
    const CountList counts{1, 2};
    Ints mine = first ? Ints{1} : Ints{2, 3};
    Ints all(3);
    world.allgatherv(mine, all, counts);
    EXPECT_EQ(all, (Ints{1, 2, 3}));
    world.reduce_scatterv(all, counts, mine);
    world.gatherv(mine, all, counts, 1);
    EXPECT_EQ(all, (first ? Ints{1, 2, 3} : Ints{2, 4, 6}));
    world.scatterv(all, counts, mine, 0);
    EXPECT_EQ(mine, (first ? Ints{1} : Ints{2, 3}));
    Ints swapped(2 * mine.size());
    world.alltoallv(all, counts, swapped, CountList(2, mine.size()));
    EXPECT_EQ(swapped, (first ? Ints{1, 2} : Ints{2, 3, 4, 6}));
  });
}

TEST(Wrapper, RequestsFusionAndSharedVectors) {
  in_world(2, [](Communicator& world, bool /*first*/) {
    shared_vector<int> large(70'001, 1);
    Ints small{5};
    world.nonblocking().allreduce(small).wait();
    Request both = world.persistent().fused([&](auto& batch) {
      batch.allreduce(large);
      batch.allreduce(small);
    });
    both.start();
    both.wait();
    both.start();
    while (!both.test()) continue;
    EXPECT_EQ(small[0], 40);
    EXPECT_TRUE(large == shared_vector<int>(large.size(), 4));
  });
}

TEST(Wrapper, Operators) {
  struct Digits {
    int value, base;
  };
  in_world(3, [](Communicator& world, bool /*first*/) {
    std::array<Digits, 1> digits{{{world.rank() + 1, 10}}};
    const auto append = [](const Digits& a, const Digits& b) {
      return Digits{a.value * b.base + b.value, a.base * b.base};
    };
    world.allreduce(digits, user_operator<Digits>(append));
    EXPECT_EQ(digits[0].value, 123);
    std::array values{2.0};
    world.allreduce(values, scaled_sum(world.rank() + 0.5));
    EXPECT_EQ(values[0], 9);
  });
}

TEST(Wrapper, MessagesGroupsAndSplits) {
  in_world(4, [](Communicator& world, bool first) {
    Ints data{world.rank()};
    world.with({.group_size = 2, .group_stride = 2}).allreduce(data);
    EXPECT_EQ(data[0], world.rank() % 2 == 0 ? 2 : 4);
    world.with("allreduce=ring").allreduce(data);
    EXPECT_EQ(world.last_choice().algorithm, "ring");
    EXPECT_NE(world.last_choice().reason, "");

    std::optional<Communicator> rest = world.duplicate().split(first ? TUTTI_NO_COLOR : 0);
    ASSERT_EQ(rest.has_value(), !first);
    if (first) return;
    if (rest->rank() == 2) rest->send(data, 0, 5);
    if (rest->rank() != 0) return;
    Ints room(2);
    Received received{};
    rest->receive(room, any_source, any_tag, &received);
    EXPECT_EQ(room, (Ints{12, 0}));
    EXPECT_EQ((Ints{received.source, received.tag, static_cast<int>(received.count)}), (Ints{2, 5, 1}));
  });
}

TEST(Wrapper, ErrorsBecomeExceptions) {
  in_world(2, [](Communicator& world, bool /*first*/) {
    const auto status_of = [](const std::function<void()>& call) {
      try {
        call();
      } catch (const Error& error) {
        return error.status();
      }
      return TUTTI_SUCCESS;
    };
    Ints three(3);
    Ints two(2);
    const auto unlike = [&](auto& batch) {
      batch.allreduce(three);
      batch.allreduce(two, max);
    };
    EXPECT_EQ(status_of([&] { world.allreduce(three, two); }), TUTTI_ERROR_ARGUMENT);
    EXPECT_EQ(status_of([&] { world.alltoall(three); }), TUTTI_ERROR_ARGUMENT);
    EXPECT_EQ(status_of([&] { world.broadcast(two, 2); }), TUTTI_ERROR_ARGUMENT);
    EXPECT_EQ(status_of([&] { world.fused(unlike); }), TUTTI_ERROR_ARGUMENT);
    EXPECT_EQ(status_of([&] { world.with("colour=red").barrier(); }), TUTTI_ERROR_SETTING);
    world.abort("enough");
    EXPECT_EQ(status_of([&] { world.barrier(); }), TUTTI_ERROR_ABORTED);
  });
}

}  // namespace
}  // namespace tutti::testing

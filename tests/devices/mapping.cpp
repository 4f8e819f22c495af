// Reading a peer's CUDA buffers where they are.
#include <csignal>
#include <cstdlib>
#include <deque>
#include <thread>

#include "devices/driver.hpp"

namespace tutti::testing {
namespace {

/// An allocation of its own, which is freed at once.
class Fresh {
 public:
  explicit Fresh(std::size_t count) : data_(own_device().allocate(count * sizeof(int), Residence::device)) {}
  Fresh(const Fresh&) = delete;
  Fresh& operator=(const Fresh&) = delete;
  ~Fresh() { own_device().free(data_, Residence::device); }

  /// Returns how many bytes went through the host.
  std::size_t expect_right_sum(Member& me, int value, std::size_t first = 0) {
    std::vector<int> values(many, value + me.rank);
    std::byte* part = data_ + first * sizeof(int);
    own_device().copy(part, reinterpret_cast<std::byte*>(values.data()), many * sizeof(int));
    const auto bytes_to_host = [] { return is_simulated() ? counts().bytes_to_host : 0; };
    const std::size_t before = bytes_to_host();
    MUST(Call{.buffers = {part, part, many}}.placed().run(me.comm));
    const std::size_t through_host = bytes_to_host() - before;
    own_device().copy(reinterpret_cast<std::byte*>(values.data()), part, many * sizeof(int));
    own_device().finish();
    EXPECT_TRUE(values == std::vector(many, value * me.size + me.size * (me.size - 1) / 2)) << value;
    return through_host;
  }

 private:
  std::byte* data_;
};

/// What tutti has copied to the host during a checked sum.
std::size_t bytes_through_host(Member& me) {
  Array data(many, 1);
  const std::size_t before = counts().bytes_to_host;
  MUST(sum_of(data).run(me.comm));
  const std::size_t bytes = counts().bytes_to_host - before;
  EXPECT_TRUE(holds_only(data, me.size));
  return bytes;
}

bool comes_to_map(std::size_t allocations) {
  for (int tries = 0; tries < 3000 && counts().open != allocations; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return counts().open == allocations;
}

// NOLINTBEGIN(concurrency-mt-unsafe): each rank is a process that has no other thread yet.
Job on_two_gpus(bool peer_access) {
  return {.ranks = Ranks::processes, .configure = [=](int rank, tutti_config&) {
            setenv("CUDA_VISIBLE_DEVICES", rank == 0 ? "0" : "1,0", 1);
            setenv("SIMULATED_PEER_ACCESS", peer_access ? "1" : "0", 1);
          }};
}
// NOLINTEND(concurrency-mt-unsafe)

TEST(Mapping, IsRightWhenAddressesAreFreedAndReused) {
  NEEDS_CUDA();
  for (const Ranks ranks : {Ranks::processes, Ranks::threads}) {
    run({.ranks = ranks, .settings = "allreduce=two_shot"}, [](Member& me) {
      for (int round = 0; round < 12; ++round) Fresh(many * (1 + round / 2 % 3)).expect_right_sum(me, round);
      if (is_simulated()) {
        EXPECT_LE(counts().open, 3U);
      }
    });
  }
}

TEST(Mapping, OfFreedMemoryEndsWithoutAnotherCall) {
  NEEDS_THE_SIMULATOR();
  run({.ranks = Ranks::processes, .settings = "allreduce=two_shot"}, [](Member& me) {
    Fresh kept(many);
    kept.expect_right_sum(me, 0);
    const std::size_t before = counts().open;
    {
      std::deque<Fresh> buffers;
      for (int i = 0; i < 40; ++i) buffers.emplace_back(many).expect_right_sum(me, i);
      EXPECT_GE(counts().open, before + 40);
      MUST(tutti_barrier(me.comm));
    }
    EXPECT_TRUE(comes_to_map(before));
    const std::size_t opened = counts().opened;
    kept.expect_right_sum(me, 1);
    EXPECT_EQ(counts().opened, opened);
    MUST(tutti_barrier(me.comm));
  });
}

TEST(Mapping, OfARankThatHasLeftOrDiedEnds) {
  NEEDS_THE_SIMULATOR();
  for (const int killed : {-1, 1}) {
    const Counter summed;
    run({.ranks = Ranks::processes, .settings = "allreduce=two_shot", .killed = killed}, [&](Member& me) {
      Fresh buffer(many);
      buffer.expect_right_sum(me, 0);
      EXPECT_GT(counts().open, 0U);
      summed.add();
      summed.await(2);
      if (me.rank == killed) raise(SIGKILL);
      if (me.rank == 1) return me.leave();
      EXPECT_TRUE(comes_to_map(0));
    });
  }
}

TEST(Mapping, ThatIsStaleInOneJobIsNotInTheWayOfAnother) {
  NEEDS_THE_SIMULATOR();
  const Store store;
  run({.ranks = Ranks::processes, .settings = "allreduce=two_shot"}, [&](Member& me) {
    OwnedComm second;
    MUST(join_store(store, me.rank, me.size, "allreduce=two_shot", second));
    Member other{second.get(), me.rank, me.size};
    for (int round = 0; round < 8; ++round)
      EXPECT_EQ(Fresh(many).expect_right_sum(round % 2 == 0 ? me : other, round), 0U) << round;

    Fresh shared(many);
    shared.expect_right_sum(me, 0);
    shared.expect_right_sum(other, 1);
    second.reset();
    EXPECT_EQ(shared.expect_right_sum(me, 2), 0U);
  });
}

TEST(Mapping, IsTriedAgainWhenTheDriverFindsAStaleOneInTheWay) {
  NEEDS_THE_SIMULATOR();
  run({.ranks = Ranks::processes}, [](Member& me) {
    constexpr std::size_t bytes = 32 << 10;
    core::Device& device = own_device();
    const auto send_from = [&](std::byte* data) {
      const std::size_t before = counts().bytes_to_host;
      auto* values = reinterpret_cast<int*>(data);
      MUST((me.rank == 0 ? send_call(values, bytes / 4, 1, 0) : receive_call(values, bytes / 4, 0, 0))
               .placed()
               .run(me.comm));
      EXPECT_EQ(counts().bytes_to_host, before);
    };
    std::byte* first = device.allocate(bytes, Residence::device);
    send_from(first);
    if (me.rank == 1) return send_from(first);
    device.free(first, Residence::device);
    // It overlaps the first by less than the pages in which lengths travel.
    ASSERT_EQ(device.allocate(bytes - 512, Residence::device), first);
    std::byte* second = device.allocate(bytes, Residence::device);
    ASSERT_EQ(second, first + bytes - 512);
    send_from(second);
  });
}

TEST(Mapping, ServesThePartsOfOneAllocationAsACachingAllocatorMakesThem) {
  NEEDS_CUDA();
  run({.ranks = Ranks::processes, .settings = "allreduce=two_shot"}, [](Member& me) {
    Fresh segment(8 * many);
    segment.expect_right_sum(me, 0);
    const std::size_t opened = is_simulated() ? counts().opened : 0;
    for (int part = 1; part < 7; ++part) segment.expect_right_sum(me, part, part * many + me.rank);
    if (is_simulated()) {
      EXPECT_GT(opened, 0U);
      EXPECT_EQ(counts().opened, opened);
    }
  });
}

TEST(Mapping, KeepsAsManyAsOneCclsVariableSays) {
  NEEDS_CUDA();
  for (const std::size_t most : {2, 100}) {
    const auto set_bound = [&](int, tutti_config&) {  // NOLINTNEXTLINE(concurrency-mt-unsafe)
      setenv("CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD", std::to_string(most).c_str(), 1);
    };
    run({.ranks = Ranks::processes, .settings = "allreduce=two_shot", .configure = set_bound},
        [&](Member& me) {
          std::deque<Fresh> buffers;
          for (int i = 0; i < 6; ++i) buffers.emplace_back(many);
          for (int i = 0; i < 12; ++i) buffers[i % 6].expect_right_sum(me, i);
          if (is_simulated()) {
            EXPECT_EQ(counts().open, std::min<std::size_t>(most, 6));
            EXPECT_EQ(counts().opened, most < 6 ? 12U : 6U);
          }
        });
  }
}

TEST(Mapping, NeverWaitsForAStreamThatTuttiHoldsUp) {
  NEEDS_CUDA();
  run(holding(2, "ipc_cache_size=1"), [](Member& me) {
    std::vector<Array<int>> buffers;
    std::array<OwnedRequest, 5> requests;
    for (int i = 0; i < 5; ++i) requests.at(i) = sum_of(buffers.emplace_back(many, i)).start(me.comm);
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(holds_only(buffers[i], 2 * i));
    if (is_simulated()) {
      EXPECT_LE(counts().open, 1U);
    }
  });
}

TEST(Mapping, StaysInItsBoundBesideAReceiveThatNeverEnds) {
  NEEDS_THE_SIMULATOR();
  run(holding(2, "ipc_cache_size=3"), [](Member& me) {
    const Array unused(1, 0);
    const auto other = open_device();
    Call receive = receive_call(unused.data(), 1, 1 - me.rank, 0).placed();
    receive.options.stream = other->stream();
    std::deque<Fresh> buffers;
    const OwnedRequest standing = receive.start(me.comm);
    for (int i = 0; i < 10; ++i) buffers.emplace_back(many).expect_right_sum(me, i);
    EXPECT_EQ(counts().open, 3U);
  });
}

TEST(Mapping, KeepsDataOffTheHostOnOneGpuAndWithPeerAccess) {
  NEEDS_THE_SIMULATOR();
  for (const Job& job : {Job{.size = 3, .ranks = Ranks::processes}, on_two_gpus(true)})
    run(job,
        [](Member& me) { EXPECT_LT(bytes_through_host(me), many * sizeof(int) / 20); });  // The last slice.
}

TEST(Mapping, SlicesWidenOnceAllRanksAreKnownToBeOnDevices) {
  NEEDS_THE_SIMULATOR();
  run({.ranks = Ranks::processes}, [](Member& me) {
    const Array data(std::size_t{1} << 20, 0);
    std::vector<std::size_t> launches;
    for (int call = 0; call < 12; ++call) {
      const std::size_t before = counts().launches;
      MUST(sum_of(data).run(me.comm));
      launches.push_back(counts().launches - before);
    }
    EXPECT_LE(launches.back(), 2U) << ::testing::PrintToString(launches);
  });
}

TEST(Mapping, GivesWayToCopiesWithoutPeerAccessAndSaysSo) {
  NEEDS_THE_SIMULATOR();
  run(on_two_gpus(false), [](Member& me) {
    ::testing::internal::CaptureStderr();
    for (int round = 0; round < 30; ++round) EXPECT_GE(bytes_through_host(me), many * sizeof(int));
    for (const tutti_operation operation : all_collectives())
      check_case(me.comm, {.operation = operation, .count = 20'011});
    EXPECT_NE(::testing::internal::GetCapturedStderr().find("PEER_ACCESS_UNSUPPORTED"), std::string::npos);
  });
}

TEST(Mapping, ScratchDoesNotGrowWithTheCallAndGoesWithTheJob) {
  NEEDS_THE_SIMULATOR();
  for (const Link link : {Link::shm, Link::tcp}) {
    run({.link = link, .ranks = Ranks::processes, .settings = "allreduce=ring"}, [](Member& me) {
      Array data(std::size_t{16} << 20, 1);
      const std::size_t before = counts().bytes_allocated;
      MUST(sum_of(data).run(me.comm));
      EXPECT_TRUE(holds_only(data, 2));
      EXPECT_LT(counts().bytes_allocated - before, data.size() * sizeof(int) * 2 / 3);
      me.leave();
      EXPECT_EQ(counts().bytes_allocated, before);
      EXPECT_EQ(counts().open, 0U);
    });
  }
}

}  // namespace
}  // namespace tutti::testing

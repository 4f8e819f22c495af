// Jobs whose TCP connections are reset under them.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/checker.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"
#include "support/usage.hpp"

namespace tutti::testing {
namespace {

/// Both ends see a reset, and this one also loses what it has not read. The thread sanitizer would take
/// libc's `connect` for a race on the descriptor. Gives their number.
int reset_own_connections() {
  int count = 0;
  for (int descriptor = 3; descriptor < 128; ++descriptor) {
    sockaddr_in peer{};
    socklen_t length = sizeof peer;
    const sockaddr nowhere{AF_UNSPEC, {}};
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        peer.sin_family == AF_INET && ntohl(peer.sin_addr.s_addr) == INADDR_LOOPBACK)
      count += syscall(SYS_connect, descriptor, &nowhere, sizeof nowhere) == 0 ? 1 : 0;
  }
  return count;
}

/// Until it is stopped, or there have been so many in the job. Some come in the midst of a repair.
std::jthread start_resets(unsigned seed, const Counter& resets, int most) {
  return std::jthread([seed, &resets, most](const std::stop_token& stop) {
    std::mt19937 random(seed);
    while (!stop.stop_requested() && resets.value() < most) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % (sanitized ? 200'000 : 40'000)));
      for (int count = reset_own_connections(); count > 0; --count) resets.add();
    }
  });
}

Case random_case(std::mt19937& random) {
  constexpr std::array operations{TUTTI_ALLREDUCE, TUTTI_ALLREDUCE, TUTTI_ALLTOALL,      TUTTI_BROADCAST,
                                  TUTTI_ALLGATHER, TUTTI_SCAN,      TUTTI_REDUCE_SCATTER};
  constexpr std::array<std::uint64_t, 4> counts{3, 2'500, 30'011, 200'003};
  constexpr std::array allreduces{"", "allreduce=ring", "allreduce=recursive_doubling", "slice_size=32K"};
  const auto pick = [&](const auto& items) { return items.at(random() % items.size()); };
  return {.operation = pick(operations),
          .op = pick(std::array{TUTTI_SUM, TUTTI_SUM, TUTTI_MEAN}),
          .count = pick(counts),
          .root = static_cast<int>(random() % 4),
          .in_place = random() % 2 == 0,
          .fused = pick(std::array{1, 1, 1, 3}),
          .mode = pick(std::array{Mode::blocking, Mode::nonblocking}),
          .settings = pick(allreduces)};
}

/// Each rank overwrites its buffer as soon as its send has ended.
void pass_round_the_ring(const Member& me, int turn, std::size_t count) {
  std::vector<int> sent(count, turn * 100 + me.rank);
  std::vector<int> received(count);
  const int source = (me.rank + me.size - 1) % me.size;
  const OwnedRequest receive = receive_call(received.data(), count, source, 0).start(me.comm);
  MUST(send_call(sent.data(), count, (me.rank + 1) % me.size, 0).run(me.comm));
  std::ranges::fill(sent, -1);
  MUST(tutti_request_wait(receive.get()));
  ASSERT_EQ(std::ranges::count(received, turn * 100 + source), count);
}

TEST(Resets, NoCallNoticesThem) {
  if (over_ofi()) GTEST_SKIP() << "libfabric's connections are not tutti's to repair";
  for (const auto& [size, settings] : {std::pair{2, ""}, {4, ""}, {3, "encrypt=on"}}) {
    const int most = full_run() ? 1000 : sanitized ? 20 : 100;
    const Counter resets;
    run({size, Link::tcp, Ranks::processes, settings}, [&](Member& me) {
      std::mt19937 random(me.size);
      const auto sum_through = [&](int count) {
        const std::jthread resetter = start_resets(me.rank + count, resets, count);
        for (int turn = 0, seen = 0; seen < count; ++turn) {
          const Case next = random_case(random);
          check_case(me.comm, next);
          pass_round_the_ring(me, turn, next.count * 3);
          seen = resets.value();
          MUST(tutti_allreduce(me.comm, &seen, &seen, 1, TUTTI_INT32, TUTTI_MIN));
        }
      };
      const auto settled_usage = [&] {
        for (int turn = 0; turn < 3; ++turn) check_case(me.comm, {.operation = TUTTI_ALLTOALL});
        return Usage();
      };
      sum_through(most / 2);
      const Usage before = settled_usage();
      sum_through(most / 2 + most);
      const Usage after = settled_usage();
      EXPECT_GT(section_of(me.comm).at("links").at(0).at("repairs"), 0);
      // A call that has lost to the peer's may not have been closed yet.
      EXPECT_LT(after.descriptors, before.descriptors + me.size);
      if (sanitized) return;
      EXPECT_LT(after.resident_bytes - before.resident_bytes, 24 << 20);
    });
  }
}

TEST(Resets, ARankThatDiesDuringRepairsIsNamedAndLeftOut) {
  if (over_ofi()) GTEST_SKIP() << "libfabric's connections are not tutti's to repair";
  for (int attempt = 0; attempt < (full_run() ? 60 : 6); ++attempt) {
    SCOPED_TRACE("attempt " + std::to_string(attempt));
    const int size = 2 + attempt % 3;
    const int victim = attempt / 3 % size;
    const Counter ready;
    run({.size = size, .link = Link::tcp, .ranks = Ranks::processes, .killed = victim}, [&](Member& me) {
      check_case(me.comm, {.operation = TUTTI_ALLTOALL});
      ready.add();
      ready.await(me.size);
      const std::jthread killer([&] {
        if (me.rank != victim) return;
        reset_own_connections();
        std::this_thread::sleep_for(std::chrono::microseconds(150 * attempt));
        raise(SIGKILL);
      });
      std::vector<int> data(attempt % 2 == 0 ? 2 : 100'003);
      tutti_status status = TUTTI_SUCCESS;
      for (int step = 1; status == TUTTI_SUCCESS; ++step) {
        data.assign(data.size(), step);
        status = Call{.buffers = {data.data(), data.data(), data.size()}}.run(me.comm);
        ASSERT_TRUE(status != TUTTI_SUCCESS || std::ranges::count(data, step * size) == std::ssize(data));
      }
      EXPECT_ERROR(status, TUTTI_ERROR_PEER, "rank " + std::to_string(victim), "died");
      tutti_comm* rest = nullptr;
      MUST(tutti_shrink(me.comm, nullptr, 0, nullptr, &rest));
      EXPECT_EQ(tutti_size(rest), size - 1);
      expect_working(OwnedComm(rest).get());
    });
  }
}

}  // namespace
}  // namespace tutti::testing

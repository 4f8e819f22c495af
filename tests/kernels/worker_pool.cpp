#include "kernels/worker_pool.hpp"

#include <gtest/gtest.h>

#include <latch>
#include <random>

#include "kernels/workers.hpp"

namespace tutti::core {
namespace {

TEST(WorkerPool, EachWorkerTakesAPartAlsoAfterSleeping) {
  WorkerPool worker_pool;
  worker_pool.grow_to(3);
  for (int round = 0; round < 3; ++round) {
    // No part ends before all four have begun.
    std::latch begun(4);
    std::atomic<std::size_t> covered = 0;
    Workers(worker_pool, 4).spread(MiB, 1, [&](std::size_t /*first*/, std::size_t count) {
      begun.arrive_and_wait();
      covered += count;
    });
    EXPECT_EQ(covered, MiB);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(WorkerPool, DriversThatShareItCoverEachElementOnce) {
  WorkerPool worker_pool;
  worker_pool.grow_to(2);
  const auto drive = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 300; ++round) {
      std::vector<char> visits(random() % 3000);
      const Workers workers(worker_pool, static_cast<int>(1 + random() % 256));
      workers.spread(visits.size(), 1 << random() % 16, [&](std::size_t first, std::size_t count) {
        for (std::size_t i = first; i < first + count; ++i) ++visits.at(i);
      });
      ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
    }
  };
  const std::jthread other(drive, 1);
  drive(2);
}

TEST(WorkerPool, IsLeftAloneByShortCalls) {
  WorkerPool worker_pool;
  EXPECT_FALSE(Workers(worker_pool, 2).for_call_of(MiB - 1).are_several());
  EXPECT_TRUE(Workers(worker_pool, 2).for_call_of(MiB).are_several());
}

}  // namespace
}  // namespace tutti::core

#include "memory/host/heap.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "base/error.hpp"

namespace tutti::core {
namespace {

TEST(Heap, LiveBuffersNeverOverlapAndAPeerSeesThem) {
  Heap heap;
  HeapView view(Fd::open("duplicate", [descriptor = heap.file().get()] { return dup(descriptor); }));
  std::mt19937 random(1);
  std::vector<std::span<std::byte>> live;
  for (int round = 0; round < 2000; ++round) {
    const std::size_t bytes = 1 + random() % (round % 50 == 0 ? MiB : 500);
    live.emplace_back(heap.allocate(bytes), bytes);
    std::ranges::fill(live.back(), static_cast<std::byte>(bytes));
    if (random() % 2 == 0) continue;
    std::swap(live[random() % live.size()], live.back());
    const Bytes own = live.back();
    const Bytes seen(view.find(heap.offset_of(own).value(), own.size()), own.size());
    ASSERT_EQ(std::ranges::count(seen, static_cast<std::byte>(own.size())), std::ssize(own));
    ASSERT_TRUE(heap.free(own.data()));
    ASSERT_FALSE(heap.free(own.data()));
    live.pop_back();
  }
  EXPECT_EQ(view.find(file_size(heap.file()), 1), nullptr);
  EXPECT_EQ(view.find(1, SIZE_MAX), nullptr);
}

TEST(Heap, FreedMemoryIsReused) {
  Heap heap;
  std::byte* first = heap.allocate(MiB);
  heap.free(first);
  EXPECT_EQ(heap.allocate(MiB), first);
  EXPECT_THROW(heap.allocate(SIZE_MAX), Error);
}

}  // namespace
}  // namespace tutti::core

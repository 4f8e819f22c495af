// Pointers and streams that tutti cannot serve. The communicator goes on working.
#include <sys/mman.h>

#include "devices/driver.hpp"

namespace tutti::testing {
namespace {

void expect_refusal(const std::function<void(tutti_comm*, Call, Array<int>&)>& misuse) {
  run({.ranks = Ranks::processes}, [&](Member& me) {
    Array data(1024, 1);
    if (me.rank == 0) misuse(me.comm, sum_of(data), data);
    MUST(sum_of(data).run(me.comm));
    EXPECT_TRUE(holds_only(data, 2));
  });
}

TEST(Refusals, AnAddressThatTheHostCannotRead) {
  constexpr std::size_t region = 2 << 20;
  // Far from whatever a call has been given before.
  void* const reserved =
      mmap(nullptr, 512 * region, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(reserved, MAP_FAILED);
  int* const unreadable = static_cast<int*>(reserved) + region;
  run({.size = 1}, [&](Member& me) {
    int value = 0;
    EXPECT_ERROR(tutti_allreduce(me.comm, unreadable, &value, 1, TUTTI_INT32, TUTTI_SUM),
                 TUTTI_ERROR_ARGUMENT, "send", "cannot read", "memory");
    EXPECT_ERROR(tutti_allgather(me.comm, &value, unreadable, 1, TUTTI_INT32), TUTTI_ERROR_ARGUMENT,
                 "receive", "cannot read");
    EXPECT_ERROR(tutti_send(me.comm, unreadable, 1, TUTTI_INT32, 0, 0), TUTTI_ERROR_ARGUMENT, "cannot read");
    expect_working(me.comm);
  });
  munmap(reserved, 512 * region);
}

TEST(Refusals, AGpusBufferAsHostMemory) {
  NEEDS_CUDA();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    call.options = {sizeof call.options};
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "allreduce", "cannot read", "memory", "stream");
  });
}

TEST(Refusals, HostMemoryAsADevicesBuffer) {
  NEEDS_A_DEVICE();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>& data) {
    std::vector<int> ordinary(data.size());
    call.buffers.receive = ordinary.data();
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "allreduce", "a buffer is not");
  });
}

TEST(Refusals, ACountPastTheAllocation) {
  NEEDS_A_DEVICE();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    call.buffers.count = 1UL << 31;
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "longer than its allocation");
  });
}

TEST(Refusals, NoneForAllocationsThatTouch) {
  NEEDS_THE_SIMULATOR();
  run({.ranks = Ranks::processes}, [](Member& me) {
    constexpr std::size_t count = 8192;
    Array first(count, me.rank + 1);
    Array second(count, 10 * (me.rank + 1));
    ASSERT_EQ(first.data() + count, second.data());
    const std::array both{tutti_buffers{first.data(), first.data(), count},
                          tutti_buffers{second.data(), second.data(), count}};
    const Call sum = sum_of(first);
    tutti_call fused = sum.describe();
    fused.buffers = both.data();
    fused.buffer_count = both.size();
    MUST(tutti_run(me.comm, &fused));
    EXPECT_TRUE(holds_only(first, 3) && holds_only(second, 30));

    const Array own(count, me.rank);
    const std::array<std::uint64_t, 2> counts{count, count};
    const std::array<std::uint64_t, 2> offsets{0, count};
    const tutti_buffers blocks{own.data(), first.data(),  count,         nullptr,
                               nullptr,    counts.data(), offsets.data()};
    MUST(Call{.operation = TUTTI_ALLGATHERV, .buffers = blocks}.placed().run(me.comm));
    EXPECT_TRUE(holds_only(first, 0) && holds_only(second, 1));
  });
}

TEST(Refusals, ACountThatEndsInTheNextAllocation) {
  NEEDS_CUDA();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>& data) {
    const Array next(data.size(), 0);
    ++call.buffers.count;
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "longer than its allocation");
  });
}

TEST(Refusals, TheProgramsOwnOperator) {
  NEEDS_A_DEVICE();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    call.op = TUTTI_USER;
    call.options.function = user_function;
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_UNSUPPORTED, "user", "host");
  });
}

TEST(Refusals, NoQueue) {
  if (test_memory() != TUTTI_SYCL) GTEST_SKIP() << "it is for TEST_MEMORY=sycl";
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    call.options.stream = nullptr;
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "stream", "sycl::queue");
  });
}

TEST(Refusals, AStreamThatIsBeingCaptured) {
  NEEDS_CUDA();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    constexpr int relaxed = 2;
    ASSERT_EQ(call_driver("cuStreamBeginCapture_v2", call.options.stream, relaxed), 0);
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "CUDA graph");
    void* graph = nullptr;
    ASSERT_EQ(call_driver("cuStreamEndCapture", call.options.stream, &graph), 0);
  });
}

TEST(Refusals, AStreamOfAnotherGpu) {
  NEEDS_THE_SIMULATOR();
  expect_refusal([](tutti_comm* comm, Call call, Array<int>&) {
    const auto other = open_device(1);
    call.options.stream = other->stream();
    EXPECT_ERROR(call.run(comm), TUTTI_ERROR_ARGUMENT, "GPU 0", "GPU 1");
  });
}

}  // namespace
}  // namespace tutti::testing

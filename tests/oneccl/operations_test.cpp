// Every operation of oneCCL's interface, in each of its forms, on three ranks.
#include <atomic>
#include <numeric>

#include "oneccl/ranks.hpp"

namespace oneccl_test {
namespace {

using Comm = ccl::communicator;
using Counts = std::vector<size_t>;
constexpr auto int32 = ccl::datatype::int32;
constexpr auto sum = ccl::reduction::sum;
constexpr auto custom = ccl::reduction::custom;

/// 100 * rank, and counting on.
Numbers input(int rank, size_t count) {
  Numbers values(count);
  std::iota(values.begin(), values.end(), 100 * rank);
  return values;
}

/// Calls `operation(tail...)` with and without a stream, an attribute and events, on a fresh `out` each time.
template <class Attr, class Operation>
void in_each_form(const Comm& comm, Numbers& out, const Numbers& expected, const Operation& operation) {
  const Numbers before = out;
  const auto check = [&](ccl::event event) {
    event.wait();
    EXPECT_EQ(out, expected);
    std::copy(before.begin(), before.end(), out.begin());
  };
  auto attr = ccl::create_operation_attr<Attr>();
  check(operation(comm));
  check(operation(comm, ccl::create_stream()));
  attr.template set<ccl::operation_attr_id::to_cache>(true);
  attr.template set<ccl::operation_attr_id::match_id>(ccl::string_class("name"));
  check(operation(comm, ccl::create_stream(), attr, std::vector<ccl::event>(1)));
  attr.template set<ccl::operation_attr_id::synchronous>(true);
  check(operation(comm, attr));
}

#define FORM(name, attr, ...)                  \
  in_each_form<ccl::attr>(comm, out, expected, \
                          [&](const auto&... tail) { return ccl::name(__VA_ARGS__, tail...); })

TEST(Operations, Reductions) {
  on_ranks(3, [](const Comm& comm, int rank) {
    const Numbers in = input(rank, 3);
    Numbers out = in;
    Numbers expected{300, 303, 306};
    FORM(allreduce, allreduce_attr, in.data(), out.data(), 3, sum);
    FORM(allreduce, allreduce_attr, out.data(), out.data(), 3, int32, sum);
    if (rank != 1) expected = in;
    FORM(reduce, reduce_attr, in.data(), out.data(), 3, sum, 1);
    FORM(reduce, reduce_attr, out.data(), out.data(), 3, int32, sum, 1);

    expected = in;
    expected[rank] = 300 + 3 * rank;
    FORM(reduce_scatter, reduce_scatter_attr, in.data(), &out[rank], 1, sum);
    FORM(reduce_scatter, reduce_scatter_attr, out.data(), &out[rank], 1, int32, sum);
    // With equal pointers the result goes to the front.
    expected[0] = expected[rank];
    FORM(reduce_scatter, reduce_scatter_attr, out.data(), out.data(), 1, sum);
  });
}

// In a process of its own, since the variable is read once.
TEST(OperationsDeathTest, OpSyncFinishesAReduceScatterInPlace) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto job = [] {
    setenv("CCL_OP_SYNC", "1", 1);  // NOLINT(concurrency-mt-unsafe): no rank has started.
    on_ranks(2, [](const Comm& comm, int rank) {
      Numbers data{1, 10};
      if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      const ccl::event unawaited = ccl::reduce_scatter(data.data(), data.data(), 1, sum, comm);
      EXPECT_EQ(data[0], rank == 0 ? 2 : 20);
    });
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(job(), testing::ExitedWithCode(0), "");
}

template <class T>
void check_operators(const Comm& comm) {
  std::vector<T> results;
  for (const auto op :
       {sum, ccl::reduction::prod, ccl::reduction::min, ccl::reduction::max, ccl::reduction::avg}) {
    T value = static_cast<T>(comm.rank()) + 2;
    ccl::allreduce(&value, &value, 1, op, comm).wait();
    results.push_back(value);
  }
  EXPECT_EQ(results, (std::vector<T>{9, 24, 2, 4, 3}));
  // Only here do signed and unsigned types differ.
  T value = static_cast<T>(comm.rank() - 1);
  ccl::allreduce(&value, &value, 1, ccl::reduction::min, comm).wait();
  EXPECT_EQ(value, static_cast<T>(std::is_signed<T>::value ? -1 : 0));
}

TEST(Operations, EveryDatatypeAndReduction) {
  on_ranks(3, [](const Comm& comm, int /*rank*/) {
    for (const auto check : {check_operators<int8_t>, check_operators<uint8_t>, check_operators<int16_t>,
                             check_operators<uint16_t>, check_operators<int32_t>, check_operators<uint32_t>,
                             check_operators<int64_t>, check_operators<uint64_t>, check_operators<float>,
                             check_operators<double>}) {
      check(comm);
    }
    // Three times one.
    ccl::float16 half(0x3c00);
    ccl::bfloat16 brain(0x3f80);
    ccl::allreduce(&half, &half, 1, sum, comm).wait();
    ccl::allreduce(&brain, &brain, 1, sum, comm).wait();
    EXPECT_THAT((Numbers{half.get_data(), brain.get_data()}), ElementsAre(0x4200, 0x4040));
  });
}

TEST(Operations, ACustomReductionOfARegisteredDatatype) {
  const auto pair =
      ccl::register_datatype(ccl::create_datatype_attr(ccl::attr_val<ccl::datatype_attr_id::size>(8)));
  const ccl::reduction_fn widen = [](const void* in, size_t count, void* inout, size_t*, ccl::datatype dtype,
                                     const ccl::fn_context* context) {
    EXPECT_EQ(ccl::get_datatype_size(dtype), 8U);
    EXPECT_STREQ(context->match_id, "range");
    const auto* left = static_cast<const int*>(in);
    auto* right = static_cast<int*>(inout);
    for (size_t i = 0; i < 2 * count; ++i)
      right[i] = i % 2 == 0 ? std::min(left[i], right[i]) : std::max(left[i], right[i]);
  };
  on_ranks(3, [&](const Comm& comm, int rank) {
    auto attr = ccl::create_operation_attr<ccl::allreduce_attr>();
    attr.set<ccl::allreduce_attr_id::reduction_fn>(widen);
    attr.set<ccl::operation_attr_id::match_id>(ccl::string_class("range"));
    Numbers values = input(rank, 4);
    ccl::allreduce(values.data(), values.data(), 2, pair, ccl::reduction::custom, comm, attr).wait();
    EXPECT_THAT(values, ElementsAre(0, 201, 2, 203));
  });
}

/// Keeps the larger of two numbers, if both say that they belong where `offset` says.
void max_in_position(const void* in, size_t count, void* inout, size_t* /*out_count*/,
                     ccl::datatype /*dtype*/, const ccl::fn_context* context) {
  const auto* left = static_cast<const int*>(in);
  auto* right = static_cast<int*>(inout);
  for (size_t i = 0; i < count; ++i) {
    const int position = static_cast<int>(context->offset / sizeof(int) + i);
    right[i] = left[i] / 10 == position && right[i] / 10 == position ? std::max(left[i], right[i]) : -10;
  }
}

/// Ten times the position, plus the rank.
Numbers positions(int rank, size_t count, size_t first = 0) {
  Numbers values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<int>(10 * (first + i)) + rank;
  return values;
}

template <class Attr = ccl::allreduce_attr>
Attr by_position(bool synchronous = false) {
  return ccl::create_operation_attr<Attr>(
      ccl::attr_val<ccl::allreduce_attr_id::reduction_fn>(max_in_position),
      ccl::attr_val<ccl::operation_attr_id::synchronous>(synchronous));
}

TEST(Operations, ACustomReductionIsToldItsOffset) {
  on_ranks(3, [](const Comm& comm, int rank) {
    for (const size_t count : {0, 1, 2, 3, 7, 4080, 4081, 100'003}) {
      for (const bool synchronous : {false, true}) {
        SCOPED_TRACE(count);
        const Numbers in = positions(rank, count);
        Numbers out(count);
        ccl::allreduce(in.data(), out.data(), count, custom, comm, by_position(synchronous)).wait();
        EXPECT_EQ(out, positions(2, count));

        out = in;
        ccl::event reducing = ccl::reduce(out.data(), rank == 1 ? out.data() : nullptr, count, custom, 1,
                                          comm, by_position<ccl::reduce_attr>(synchronous));
        while (!reducing.test()) std::this_thread::yield();
        EXPECT_EQ(out, rank == 1 ? positions(2, count) : in);

        out = positions(rank, 3 * count);
        ccl::reduce_scatter(out.data(), out.data(), count, custom, comm,
                            by_position<ccl::reduce_scatter_attr>(synchronous));
        out.resize(count);
        EXPECT_EQ(out, positions(2, count, rank * count));
      }
    }
  });
}

TEST(Operations, Broadcast) {
  on_ranks(3, [](const Comm& comm, int rank) {
    Numbers in = input(rank + 3, 2);
    Numbers out = input(rank, 2);
    Numbers expected{200, 201};
    FORM(broadcast, broadcast_attr, out.data(), 2, 2);
    FORM(broadcast, broadcast_attr, out.data(), 2, int32, 2);
    expected = {400, 401};
    FORM(broadcast, broadcast_attr, in.data(), out.data(), 2, 1);
    FORM(broadcast, broadcast_attr, in.data(), out.data(), 2, int32, 1);
  });
}

TEST(Operations, Allgather) {
  on_ranks(3, [](const Comm& comm, int rank) {
    const Numbers in = input(rank, 2);
    Numbers out(6, -1);
    Numbers expected{0, 1, 100, 101, 200, 201};
    FORM(allgather, allgather_attr, in.data(), out.data(), 2);
    std::copy(in.begin(), in.end(), &out[2 * rank]);
    for (const void* own : std::vector<const void*>{&out[2 * rank], out.data(), nullptr})
      FORM(allgather, allgather_attr, own, out.data(), 2, int32);

    expected = {200, 201, 0, 1, 100, 101};
    std::vector<int*> typed{&out[2], &out[4], &out[0]};
    const std::vector<void*> untyped(typed.begin(), typed.end());
    FORM(allgather, allgather_attr, in.data(), typed, 2);
    FORM(allgather, allgather_attr, in.data(), untyped, 2, int32);
  });
}

TEST(Operations, Allgatherv) {
  on_ranks(3, [](const Comm& comm, int rank) {
    const Counts counts{1, 0, 2};
    const size_t count = counts[rank];
    const Numbers in = input(rank, count);
    Numbers out(3, -1);
    Numbers expected{0, 200, 201};
    FORM(allgatherv, allgatherv_attr, in.data(), count, out.data(), counts);
    int* const block = &out[rank == 0 ? 0 : 1];
    std::copy(in.begin(), in.end(), block);
    // Horovod passes the start of the output.
    for (const void* own : std::vector<const void*>{block, out.data(), nullptr})
      FORM(allgatherv, allgatherv_attr, own, count, out.data(), counts, int32);

    expected = {200, 201, 0};
    std::vector<int*> typed{&out[2], nullptr, &out[0]};
    const std::vector<void*> untyped(typed.begin(), typed.end());
    FORM(allgatherv, allgatherv_attr, in.data(), count, typed, counts);
    std::copy(in.begin(), in.end(), typed[rank]);
    FORM(allgatherv, allgatherv_attr, nullptr, count, untyped, counts, int32);
  });
}

TEST(Operations, Alltoall) {
  on_ranks(3, [](const Comm& comm, int rank) {
    Numbers in = input(rank, 3);
    Numbers out = in;
    Numbers expected{rank, 100 + rank, 200 + rank};
    const Counts ones{1, 1, 1};
    FORM(alltoall, alltoall_attr, in.data(), out.data(), 1);
    FORM(alltoall, alltoall_attr, out.data(), out.data(), 1, int32);
    FORM(alltoallv, alltoallv_attr, out.data(), ones, out.data(), ones);

    std::reverse(expected.begin(), expected.end());
    const std::vector<int*> from{&in[0], &in[1], &in[2]};
    const std::vector<int*> to{&out[2], &out[1], &out[0]};
    const std::vector<void*> untyped_from(from.begin(), from.end());
    const std::vector<void*> untyped_to(to.begin(), to.end());
    FORM(alltoall, alltoall_attr, from, to, 1);
    FORM(alltoall, alltoall_attr, untyped_from, untyped_to, 1, int32);
    FORM(alltoallv, alltoallv_attr, from, ones, to, ones);
    FORM(alltoallv, alltoallv_attr, untyped_from, ones, untyped_to, ones, int32);

    // Rank r gets r elements of each.
    out.assign(3 * rank, -1);
    expected = std::vector<Numbers>{{}, {0, 100, 200}, {1, 2, 101, 102, 201, 202}}[rank];
    FORM(alltoallv, alltoallv_attr, in.data(), (Counts{0, 1, 2}), out.data(), Counts(3, rank), int32);
  });
}

TEST(Operations, SeparateBuffersMayLieAnywhere) {
  on_ranks(3, [](const Comm& comm, int rank) {
    // Their ranges interleave, and some are on the stack.
    int in_0 = 100 * rank;
    int out_0 = -1;
    Numbers heap{100 * rank + 1, -1, 100 * rank + 2, -1};
    ccl::alltoall(std::vector<int*>{&in_0, &heap[0], &heap[2]}, std::vector<int*>{&out_0, &heap[1], &heap[3]},
                  1, comm)
        .wait();
    EXPECT_THAT((Numbers{out_0, heap[1], heap[3]}), ElementsAre(rank, 100 + rank, 200 + rank));
  });
}

TEST(Operations, SendAndRecv) {
  on_ranks(2, [](const Comm& comm, int rank) {
    Numbers out = input(rank, 2);
    const Numbers expected{0, 1};
    if (rank == 0) {
      FORM(send, pt2pt_attr, out.data(), 2, 1);
      FORM(send, pt2pt_attr, out.data(), 2, int32, 1);
    } else {
      FORM(recv, pt2pt_attr, out.data(), 2, int32, 0);
      FORM(recv, pt2pt_attr, out.data(), 2, 0);
    }
  });
}

TEST(Operations, ABarrierHoldsItsCallerWithoutAWait) {
  std::atomic<int> arrived{0};
  on_ranks(3, [&](const Comm& comm, int /*rank*/) {
    ++arrived;
    const ccl::event event = ccl::barrier(comm);
    EXPECT_GE(arrived, 3);
    ++arrived;
    ccl::barrier(comm, ccl::create_stream(), ccl::create_operation_attr<ccl::barrier_attr>());
    EXPECT_EQ(arrived, 6);
  });
}

TEST(Events, TestDependAndDrop) {
  on_ranks(2, [](const Comm& comm, int rank) {
    EXPECT_TRUE(ccl::event().test());
    int value = 5 * rank;
    std::vector<ccl::event> events;
    if (rank == 0) {
      events.push_back(ccl::recv(&value, 1, 1, comm));
      EXPECT_FALSE(events[0].cancel() || events[0].test() || events[0]);
    }
    ccl::barrier(comm);
    if (rank == 1) ccl::send(&value, 1, 0, comm);
    ccl::event second = ccl::allreduce(&value, &value, 1, sum, comm, ccl::default_allreduce_attr, events);
    while (!second.test()) std::this_thread::yield();
    EXPECT_EQ(value, 10);
    // An event that is dropped waits.
    ccl::allreduce(&value, &value, 1, sum, comm);
    EXPECT_EQ(value, 20);
  });
}

TEST(Events, InAGroupBothRanksMayReceiveFirst) {
  on_ranks(2, [](const Comm& comm, int rank) {
    Numbers in = input(rank, 100'000);
    Numbers out(in.size());
    ccl::group_start();
    ccl::group_start();
    ccl::recv(out.data(), out.size(), 1 - rank, comm);
    ccl::group_end();
    ccl::send(in.data(), in.size(), 1 - rank, comm);
    ccl::group_end();
    EXPECT_EQ(out, input(1 - rank, in.size()));
  });
  EXPECT_THAT(refusal(ccl::group_end), HasSubstr("has not called group_start"));
}

TEST(Errors, ARefusedCallLeavesTheCommunicatorWorking) {
  on_ranks(2, [](const Comm& comm, int /*rank*/) {
    Numbers data(4);
    int* const at = data.data();
    const auto expect = [](const char* cause, const std::function<void()>& work) {
      EXPECT_THAT(refusal(work), HasSubstr(cause));
    };
    expect("receive counts has 3 entries", [&] { ccl::allgatherv(at, 1, at + 1, Counts{1, 1, 1}, comm); });
    expect("send counts has 1 entries", [&] { ccl::alltoallv(at, Counts{1}, at + 2, Counts{1, 1}, comm); });
    expect("receive buffers has 1 entries", [&] { ccl::allgather(at, std::vector<int*>{at}, 1, comm); });
    expect("for rank 1 is null", [&] { ccl::allgather(at, std::vector<int*>{at + 1, nullptr}, 1, comm); });
    expect("datatype 999", [&] { ccl::allreduce(at, at, 1, ccl::datatype(999), sum, comm); });
    expect("no reduction 9", [&] { ccl::allreduce(at, at, 1, ccl::reduction(9), comm); });
    expect("reduction_fn", [&] { ccl::allreduce(at, at, 1, ccl::reduction::custom, comm); });
    int* const null = nullptr;
    expect("send buffer is null", [&] { ccl::allreduce(null, at, 1, custom, comm, by_position()); });
    expect("receive buffer is null", [&] { ccl::allreduce(at, null, 1, custom, comm, by_position()); });
    expect("too large", [&] { ccl::allreduce(at, at, SIZE_MAX / 2, custom, comm, by_position()); });
    expect("peer is -1", [&] { ccl::recv(at, 1, -1, comm); });
    expect("root", [&] { ccl::broadcast(at, 1, 2, comm); });
    EXPECT_EQ(sum_of(1, comm), 2);
  });
}

TEST(Errors, AMismatchIsAnExceptionOnEveryRank) {
  on_ranks(2, [](const Comm& comm, int rank) {
    Numbers data(2);
    const auto differ = [&] { ccl::allreduce(data.data(), data.data(), 1 + rank, sum, comm).wait(); };
    EXPECT_THAT(refusal<ccl::exception>(differ), HasSubstr("allreduce"));
  });
}

// Both pairs of calls make packets of the same number and size.
TEST(Errors, SoIsASmallMismatchInACustomReduction) {
  for (const bool in_count : {false, true}) {
    on_ranks(2, [&](const Comm& comm, int rank) {
      Numbers data = positions(rank, 6);
      const size_t count = in_count ? 4 + 2 * rank : 4;
      const auto dtype = in_count || rank == 0 ? int32 : ccl::datatype::uint32;
      const auto differ = [&] {
        ccl::allreduce(data.data(), data.data(), count, dtype, custom, comm, by_position()).wait();
      };
      EXPECT_THAT(refusal<ccl::exception>(differ), HasSubstr("different counts or datatypes"));
      EXPECT_EQ(data, positions(rank, 6));
      EXPECT_THAT(refusal<ccl::exception>([&] { sum_of(1, comm); }),
                  HasSubstr("different counts or datatypes"));
    });
  }
}

#undef FORM

}  // namespace
}  // namespace oneccl_test

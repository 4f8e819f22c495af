// Buffers that are not contiguous.
#include <tutti/tutti.hpp>

#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

/// A layout, and beside it the plain list of its ints' places.
struct Modelled {
  [[nodiscard]] std::int64_t place_of(std::size_t index) const {
    return places[index % places.size()] + static_cast<std::int64_t>(index / places.size()) * extent;
  }

  std::shared_ptr<BufferLayout> layout;
  std::vector<std::int64_t> places;
  std::int64_t extent = 0;  ///< All places lie below it.
};

Modelled random_layout(std::minstd_rand& random, int depth) {
  constexpr std::int64_t width = sizeof(int);
  const auto any = [&](int choices) { return static_cast<std::int64_t>(random() / 7 % choices); };
  Modelled made;
  std::vector<Modelled> inner(1 + any(3));
  std::vector<tutti_layout_part> parts;
  for (Modelled& own : inner) {
    if (depth > 0 && any(2) == 0) {
      own = random_layout(random, depth - 1);
    } else {
      own.places.resize(own.extent = 1 + any(any(4) == 0 ? 1500 : 5));
      std::iota(own.places.begin(), own.places.end(), 0);
    }
    const std::int64_t count = 1 + any(6);
    const std::int64_t step = own.extent + any(2);
    const bool is_backwards = any(4) == 0;
    const std::int64_t first = made.extent + (is_backwards ? (count - 1) * step : 0);
    const std::int64_t stride = is_backwards ? -step : step;
    parts.push_back({first * width, static_cast<std::uint64_t>(count), stride * width,
                     own.layout ? 0 : own.places.size() * width,
                     own.layout ? own.layout->handle() : nullptr});
    for (std::int64_t i = 0; i < count; ++i) {
      for (const std::int64_t place : own.places) made.places.push_back(first + i * stride + place);
    }
    made.extent += count * step + any(2);
  }
  made.layout = std::make_shared<BufferLayout>(parts, made.extent * width);
  return made;
}

/// Holds `packed` at the places of a random layout, or of none.
class StridedInts {
 public:
  StridedInts(std::minstd_rand& random, const std::vector<int>& packed)
      : model_(random() % 4 == 0 ? Modelled{nullptr, {0}, 1} : random_layout(random, 2)),
        handle_(model_.layout ? model_.layout->handle() : nullptr),
        memory(spread(packed)) {}

  [[nodiscard]] std::vector<int> spread(const std::vector<int>& packed) const {
    std::vector<int> all((packed.size() / model_.places.size() + 1) * model_.extent, -1);
    for (std::size_t i = 0; i < packed.size(); ++i) all[model_.place_of(i)] = packed[i];
    return all;
  }
  [[nodiscard]] const tutti_layout* const* layouts() const { return &handle_; }

 private:
  Modelled model_;
  const tutti_layout* handle_;

 public:
  std::vector<int> memory;
};

std::vector<int> counting(std::size_t count, int first) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(Layouts, CopiesGoBetweenAnyTwo) {
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    const std::vector<int> packed = counting(1 + random() % 9000, round);
    const StridedInts from(random, packed);
    StridedInts to(random, std::vector(packed.size(), 0));
    MUST(tutti_layout_copy(to.memory.data(), *to.layouts(), from.memory.data(), *from.layouts(),
                           packed.size() * sizeof(int)));
    ASSERT_TRUE(to.memory == to.spread(packed)) << "round " << round;
  }
}

TEST(Layouts, RunsOfEveryLengthAreCopiedWhole) {
  for (std::int64_t length = 1; length <= 140; ++length) {
    const BufferLayout layout = BufferLayout::of_array(1, std::array{std::int64_t{9}, length},
                                                       std::array<std::int64_t, 2>{length + 1, 1});
    std::vector<char> expected;
    for (int run = 0; run < 9; ++run) {
      expected.insert(expected.end(), length, 'x');
      expected.push_back('.');
    }
    std::vector<char> spread(expected.size(), '.');
    MUST(tutti_layout_copy(spread.data(), layout.handle(), std::vector<char>(9 * length, 'x').data(), nullptr,
                           9 * length));
    ASSERT_EQ(spread, expected);
  }
}

/// Makes the call on packed buffers, and then on ones that each rank lays out in its own way.
void compare_with_packed(Member& me, Call call, std::uint64_t count, std::minstd_rand& own, bool in_place) {
  const std::vector<std::uint64_t> counts(me.size, count);
  const std::vector<int> input = counting(count * me.size, 1'000'000 * me.rank);
  const std::vector<int> before = in_place ? input : std::vector(input.size(), -2);
  std::vector<int> output = before;
  call.buffers = {
      in_place ? output.data() : input.data(), output.data(), count, counts.data(), nullptr, counts.data()};
  MUST(call.run(me.comm));

  const StridedInts send(own, input);
  StridedInts receive(own, before);
  call.buffers.send = (in_place ? receive : send).memory.data();
  call.buffers.receive = receive.memory.data();
  call.options.send_layouts = (in_place ? receive : send).layouts();
  call.options.receive_layouts = receive.layouts();
  MUST(call.run(me.comm));
  ASSERT_TRUE(receive.memory == receive.spread(output)) << "operation " << call.operation << " of " << count;
  ASSERT_TRUE(send.memory == send.spread(input));
}

TEST(Layouts, CollectivesGiveWhatTheyGiveOnPackedData) {
  for (const char* settings :
       {"", "staging=true slice_size=4K", "allgather=ring alltoall=bruck broadcast=chain"}) {
    run_on_each_link({.size = 3, .settings = settings}, [](Member& me) {
      std::minstd_rand own(me.rank + 1);
      for (const std::uint64_t count : {3, 2500, 70'000}) {
        for (int operation = TUTTI_ALLREDUCE; operation < TUTTI_BARRIER; ++operation) {
          if (operation == TUTTI_REDUCE_SCATTER_PADDED) continue;
          // A mean over several hops is converted on the way.
          const Call call{static_cast<tutti_operation>(operation),
                          {},
                          TUTTI_INT32,
                          count == 2500 ? TUTTI_MEAN : TUTTI_SUM,
                          1};
          compare_with_packed(me, call, count, own, false);
          if (operation == TUTTI_ALLREDUCE || operation == TUTTI_ALLTOALL)
            compare_with_packed(me, call, count, own, true);
        }
      }
    });
  }
}

TEST(Layouts, EachBlockWithAnOffsetHasItsOwnAndTheCallKeepsThem) {
  run({}, [](Member& me) {
    const std::array input{10 * me.rank, 10 * me.rank + 1, 10 * me.rank + 2, 10 * me.rank + 3};
    std::array output{-1, -1, -1, -1, -1};
    const std::array<std::uint64_t, 2> counts{2, 2};
    const std::array<std::uint64_t, 2> offsets{0, 3};
    Call call{TUTTI_ALLTOALLV,
              {input.data(), output.data(), 0, counts.data(), nullptr, counts.data(), offsets.data()}};
    OwnedRequest request;
    {
      const BufferLayout forwards = BufferLayout::of_array(sizeof(int), {}, {}, 2);
      const BufferLayout backwards = BufferLayout::of_array(sizeof(int), {}, {}, -2);
      const std::array layouts{forwards.handle(), backwards.handle()};
      call.options.receive_layouts = layouts.data();
      request = call.prepare(me.comm);
    }
    MUST(tutti_request_start(request.get()));
    MUST(tutti_request_wait(request.get()));
    EXPECT_EQ(output, (std::array{2 * me.rank, 11 + 2 * me.rank, 1 + 2 * me.rank, 10 + 2 * me.rank, -1}));
  });
}

TEST(Layouts, MessagesHaveThemToo) {
  run_on_each_link({}, [](Member& me) {
    std::minstd_rand own(me.rank + 1);
    for (const std::size_t count : {1, 50, 5000, 400'000}) {
      const std::vector<int> packed = counting(count, 7);
      StridedInts data(own, me.rank == 0 ? packed : std::vector(count, 0));
      Call call = me.rank == 0 ? send_call(data.memory.data(), count, 1, 0)
                               : receive_call(data.memory.data(), count, 0, 0);
      call.options.send_layouts = call.options.receive_layouts = data.layouts();
      MUST(call.run(me.comm));
      ASSERT_TRUE(data.memory == data.spread(packed));
    }
  });
}

TEST(Layouts, AColumnIsSummedInPlaceFromCpp) {
  run({}, [](Member& me) {
    std::array matrix{1, me.rank, 2, 3, 10 + me.rank, 4};
    const BufferLayout column =
        BufferLayout::of_array(sizeof(int), std::array<std::int64_t, 1>{2}, std::array<std::int64_t, 1>{3});
    Calls<Timing::blocking>(me.comm, {.send_layout = &column, .receive_layout = &column})
        .allreduce(std::span(&matrix[1], 2));
    EXPECT_EQ(matrix, (std::array{1, 1, 2, 3, 21, 4}));
  });
}

TEST(Layouts, BadOnesAreRefused) {
  const auto create = [](tutti_layout_part part, std::int64_t extent = 0) {
    tutti_layout* layout = nullptr;
    const tutti_status status = tutti_layout_create(&part, 1, extent, &layout);
    tutti_layout_free(layout);
    return status;
  };
  const BufferLayout apart = BufferLayout::of_array(sizeof(int), {}, {}, 2);
  EXPECT_ERROR(create({0, 0, 4, 4}), TUTTI_ERROR_ARGUMENT, "no bytes");
  EXPECT_ERROR(create({0, 1, 0, 4, apart.handle()}), TUTTI_ERROR_ARGUMENT, "both");
  EXPECT_ERROR(create({0, UINT64_MAX, 4, 4}), TUTTI_ERROR_ARGUMENT, "overflow");
  EXPECT_ERROR(create({0, 1 << 30, std::int64_t{1} << 40, 4}), TUTTI_ERROR_ARGUMENT, "overflow");
  EXPECT_ERROR(create({0, 1, 0, 4}, INT64_MIN), TUTTI_ERROR_ARGUMENT, "overflow");
  EXPECT_THROW(
      for (BufferLayout layout = BufferLayout::of_array(1, {}, {});;) {
        layout =
            BufferLayout(std::array<tutti_layout_part, 2>{{{0, 1, 0, 1}, {2, 1, 0, 0, layout.handle()}}}, 0);
      },
      Error);

  run({.size = 1}, [&](Member& me) {
    std::array<int, 8> data{};
    const tutti_layout* layout = apart.handle();
    Call call{TUTTI_ALLREDUCE, {data.data(), &data[1], 3}};
    call.options.send_layouts = call.options.receive_layouts = &layout;
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "interleave");
    call.operation = TUTTI_REDUCE_SCATTER_PADDED;
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_UNSUPPORTED, "padded");
    call.operation = TUTTI_SEND;
    call.type = TUTTI_INT64;
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "split its elements");
    const std::array buffers{call.buffers, call.buffers};
    tutti_call fused = call.describe();
    fused.buffers = buffers.data();
    fused.buffer_count = buffers.size();
    EXPECT_ERROR(tutti_run(me.comm, &fused), TUTTI_ERROR_UNSUPPORTED, "fused");
    expect_working(me.comm);
  });
}

}  // namespace
}  // namespace tutti::testing

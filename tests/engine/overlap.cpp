// What may run side by side: threads on different communicators, and two calls of one.
#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

/// An operator that says when it has begun, and goes on only when it is told to.
struct HeldOperator {
  static void add(const void* left, void* right, std::uint64_t count, void* context) {
    const auto& own = *static_cast<const HeldOperator*>(context);
    own.begun.add();
    own.released.await(1);
    for (std::uint64_t i = 0; i < count; ++i) static_cast<int*>(right)[i] += static_cast<const int*>(left)[i];
  }

  Call sum_of(std::vector<int>& data) {
    Call call{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}, TUTTI_INT32, TUTTI_USER};
    call.options.function = add;
    call.options.function_context = this;
    return call;
  }

  Counter begun;
  Counter released;
};

TEST(Overlap, AThreadInItsOperatorHoldsUpNoOtherCommunicator) {
  run_on_each_link({.size = 3, .settings = "allreduce=two_shot"}, [](Member& me) {
    const OwnedComm other = duplicate(me.comm);
    for (const std::size_t count : {3, 300'000}) {
      HeldOperator held;
      std::vector slow(count, me.rank);
      std::jthread thread([&] { EXPECT_EQ(held.sum_of(slow).run(me.comm), TUTTI_SUCCESS); });
      held.begun.await(1);
      std::vector quick(count, 1);
      EXPECT_EQ(tutti_allreduce(other.get(), quick.data(), quick.data(), count, TUTTI_INT32, TUTTI_SUM),
                TUTTI_SUCCESS);
      held.released.add();
      thread.join();
      EXPECT_EQ(quick, std::vector(count, 3));
      EXPECT_EQ(slow, std::vector(count, 3));
    }
  });
}

TEST(Overlap, AnAbortEndsACallOnlyOnceItsOperatorHasReturned) {
  run({.settings = "allreduce=two_shot"}, [](Member& me) {
    const OwnedComm doomed = duplicate(me.comm);
    HeldOperator held;
    std::vector data(300'000, 1);
    const Counter returned;
    std::jthread thread([&] {
      EXPECT_EQ(held.sum_of(data).run(doomed.get()), TUTTI_ERROR_ABORTED);
      returned.add();
    });
    held.begun.await(1);
    EXPECT_EQ(tutti_barrier(me.comm), TUTTI_SUCCESS);
    EXPECT_EQ(tutti_abort(doomed.get(), "on purpose"), TUTTI_SUCCESS);
    EXPECT_EQ(tutti_barrier(me.comm), TUTTI_SUCCESS);
    EXPECT_EQ(returned.value(), 0);
    held.released.add();
    thread.join();
    expect_working(me.comm);
  });
}

TEST(Overlap, OperatorsRunOneAtATime) {
  run({}, [](Member& me) {
    std::atomic<int> running = 0;
    const auto sum_on = [&running](tutti_comm* comm) {
      std::vector data(100'000, 1);
      Call call{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}, TUTTI_INT32, TUTTI_USER};
      call.options.function = [](const void*, void*, std::uint64_t, void* context) {
        auto& count = *static_cast<std::atomic<int>*>(context);
        EXPECT_EQ(++count, 1);
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        --count;
      };
      call.options.function_context = &running;
      EXPECT_EQ(call.run(comm), TUTTI_SUCCESS);
    };
    const OwnedComm other = duplicate(me.comm);
    const std::jthread thread(sum_on, other.get());
    sum_on(me.comm);
  });
}

// Rank 2 makes its calls only when rank 1 has finished both, and rank 0's first call needs rank 2.
TEST(Overlap, ASecondCallMovesWhileTheFirstWaitsButEndsAfterIt) {
  const std::string settings = "tuner=off reduce=linear broadcast=linear";
  run_on_each_link({.size = 3, .settings = settings}, [](Member& me) {
    constexpr std::size_t count = 10'000;
    for (const bool is_late : {false, true}) {
      std::vector sum(count, 1);
      std::vector news(count, me.rank == 0 ? 7 : -1);
      int token = 0;
      if (is_late && me.rank == 2) MUST(receive_call(&token, 1, 1, 0).run(me.comm));
      const OwnedRequest first = Call{TUTTI_REDUCE, {sum.data(), sum.data(), count}}.start(me.comm);
      const OwnedRequest second = Call{TUTTI_BROADCAST, {news.data(), news.data(), count}}.start(me.comm);
      MUST(tutti_request_wait(second.get()));
      EXPECT_EQ(sum, std::vector(count, me.rank == 0 ? 3 : 1));
      EXPECT_EQ(news, std::vector(count, 7));
      if (is_late && me.rank == 1) MUST(send_call(&token, 1, 2, 0).run(me.comm));
    }
  });
}

// Rank 3 waits in the broadcast behind the late rank 2. Rank 0 is still in the reduce, but rank 1 has had
// its broadcast all the same.
TEST(Overlap, ARankThatHasFinishedASecondCallMayLeave) {
  const Counter left;
  run({.size = 4, .settings = "tuner=off reduce=linear broadcast=binomial"}, [&](Member& me) {
    constexpr std::size_t count = 10'000;
    for (const bool is_late : {false, true}) {
      std::vector sum(count, 1);
      std::vector news(count, me.rank == 0 ? 7 : -1);
      if (is_late && me.rank == 2) {
        left.await(1);
        // Long enough for rank 3 to ask everyone twice.
        std::this_thread::sleep_for(std::chrono::seconds(2));
      }
      const OwnedRequest first = Call{TUTTI_REDUCE, {sum.data(), sum.data(), count}}.start(me.comm);
      MUST(tutti_request_wait(Call{TUTTI_BROADCAST, {news.data(), news.data(), count}}.start(me.comm).get()));
      EXPECT_EQ(news, std::vector(count, 7));
    }
    if (me.rank == 1) {
      me.leave();
      left.add();
    }
  });
}

TEST(Overlap, AnAbortDuringOneCallFailsTheNext) {
  run({.settings = "reduce=linear"}, [](Member& me) {
    HeldOperator held;
    std::vector data(3, 1);
    Call sum = held.sum_of(data);
    sum.operation = TUTTI_REDUCE;
    const OwnedComm doomed = duplicate(me.comm);
    if (me.rank == 1) MUST(sum.run(doomed.get()));
    if (me.rank == 0) {
      const std::jthread thread([&] { static_cast<void>(sum.run(doomed.get())); });
      held.begun.await(1);
      int news = 7;
      const OwnedRequest next = Call{TUTTI_BROADCAST, {&news, &news, 1}}.start(doomed.get());
      EXPECT_EQ(tutti_abort(doomed.get(), "on purpose"), TUTTI_SUCCESS);
      held.released.add();
      EXPECT_ERROR(tutti_request_wait(next.get()), TUTTI_ERROR_ABORTED, "on purpose");
    }
    MUST(tutti_barrier(me.comm));
  });
}

TEST(Overlap, ASecondCallThatDiffersIsNamedInItsTurn) {
  run_on_each_link({.size = 3, .settings = "tuner=off"}, [](Member& me) {
    constexpr std::size_t count = 10'000;
    std::vector one(count, 1);
    std::vector two(count, 1);
    const Call sum{TUTTI_ALLREDUCE, {one.data(), one.data(), count}};
    Call other{TUTTI_ALLREDUCE, {two.data(), two.data(), count}, TUTTI_INT32, TUTTI_MAX};
    for (const Call& call : {sum, other}) MUST(tutti_request_wait(call.start(me.comm).get()));
    if (me.rank == 1) other.op = TUTTI_SUM;
    const OwnedRequest first = sum.start(me.comm);
    const OwnedRequest second = other.start(me.comm);
    EXPECT_ERROR(tutti_request_wait(second.get()), TUTTI_ERROR_MISMATCH, "call 4");
  });
}

/// Starts random calls on a few buffers without waiting, and compares with what they give one by one.
void check_chain(tutti_comm* comm, unsigned seed) {
  constexpr int buffers = 4;
  constexpr std::size_t longest = 150'000;
  const int ranks = tutti_size(comm);
  const int self = tutti_rank(comm);
  std::mt19937 random(seed);
  // Each buffer holds its value plus the element's index, times its slope.
  std::vector<std::array<unsigned, buffers>> values(ranks);
  std::array<unsigned, buffers> slopes{};
  const std::size_t count = std::array<std::size_t, 3>{9'000, 40'000, longest}.at(random() % 3);
  std::vector<unsigned> memory(buffers * count);
  for (int buffer = 0; buffer < buffers; ++buffer) {
    slopes.at(buffer) = 1;
    for (auto& own : values) own.at(buffer) = random();
    for (std::size_t i = 0; i < count; ++i) memory[buffer * count + i] = values[self].at(buffer) + i;
  }
  std::vector<OwnedRequest> requests;
  for (int call = 0; call < 10; ++call) {
    const auto root = static_cast<int>(random() % ranks);
    const bool sums = random() % 2 == 0;
    const std::size_t from = random() % buffers;
    const std::size_t to = sums ? random() % buffers : from;
    requests.push_back(Call{sums ? TUTTI_ALLREDUCE : TUTTI_BROADCAST,
                            {&memory[from * count], &memory[to * count], count},
                            TUTTI_UINT32,
                            TUTTI_SUM,
                            sums ? 0 : root}
                           .start(comm));
    unsigned result = 0;
    for (int rank = 0; rank < ranks; ++rank) result += sums || rank == root ? values[rank].at(from) : 0;
    for (auto& own : values) own.at(to) = result;
    slopes.at(to) = slopes.at(from) * (sums ? ranks : 1);
  }
  MUST(tutti_request_wait(requests.back().get()));
  for (std::size_t at = 0; at < memory.size(); ++at) {
    const auto index = static_cast<unsigned>(at % count);
    ASSERT_EQ(memory[at], values[self].at(at / count) + index * slopes.at(at / count)) << "seed " << seed;
  }
}

TEST(Overlap, CallsOfSeveralThreadsGiveWhatTheyWouldOneByOne) {
  for (const char* settings : {"tuner=off", "slice_size=24K slices_in_flight=3"}) {
    run_on_each_link({.size = 3, .settings = settings}, [](Member& me) {
      const std::array comms{duplicate(me.comm), duplicate(me.comm), duplicate(me.comm)};
      std::vector<std::jthread> threads;
      for (unsigned index = 0; index < comms.size(); ++index) {
        threads.emplace_back([&comms, index] {
          for (unsigned round = 0; round < 6; ++round)
            EXPECT_NO_THROW(check_chain(comms.at(index).get(), 100 * index + round));
        });
      }
    });
  }
}

}  // namespace
}  // namespace tutti::testing

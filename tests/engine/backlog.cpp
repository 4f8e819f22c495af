// A sender that runs ahead is held back, so that its receiver keeps only so much. But any number of
// messages may be open.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "support/job.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

bool is_finished(const OwnedRequest& request) {
  int finished = 0;
  MUST(tutti_request_test(request.get(), &finished));
  return finished != 0;
}

TEST(Backlog, CallsThatOnlySendStopAtTheCredit) {
  constexpr int calls = 1000;
  constexpr std::size_t count = 4096;
  constexpr std::size_t most_held = 5 << 20;
  for (const tutti_operation operation : {TUTTI_SEND, TUTTI_BROADCAST}) {
    run_on_each_link({.settings = "tuner=off"}, [&](Member& me) {
      const OwnedComm aside = duplicate(me.comm);
      std::vector<int> data(count, me.rank == 0 ? 7 : 0);
      const Call call = operation == TUTTI_BROADCAST ? Call{operation, {data.data(), data.data(), count}}
                        : me.rank == 0               ? send_call(data.data(), count, 1, 0)
                                                     : receive_call(data.data(), count, 0, 0);
      std::vector<OwnedRequest> requests;
      for (int i = 0; i < calls && me.rank == 0; ++i) requests.push_back(call.start(me.comm));
      // The receiver takes in all that has come, to get at these.
      for (int round = 0; round < 200; ++round) MUST(tutti_barrier(aside.get()));
      EXPECT_LE(std::ranges::count_if(requests, is_finished) * count * sizeof(int), most_held);
      MUST(tutti_barrier(aside.get()));
      for (int i = 0; i < calls && me.rank == 1; ++i) MUST(call.run(me.comm));
      for (const OwnedRequest& request : requests) MUST(tutti_request_wait(request.get()));
      EXPECT_EQ(data.back(), 7);
    });
  }
}

// More than credit covers. In a full run, quadratic time would meet the watchdog.
TEST(Backlog, TheLastOfManyMessagesCanBeReceivedFirst) {
  const int messages = full_run() && !sanitized ? 300'000 : 40'000;
  for (const Link link : {Link::shm, Link::tcp}) {
    run({.link = link}, [&](Member& me) {
      std::vector<int> expected(messages);
      std::iota(expected.begin(), expected.end(), 0);
      std::vector<int> data = me.rank == 0 ? expected : std::vector(messages, -1);
      std::vector<OwnedRequest> requests;
      for (int i = 0; i < messages && me.rank == 0; ++i)
        requests.push_back(send_call(&data[i], 1, 1, i).start(me.comm));
      if (me.rank == 1) MUST(receive_call(&data.back(), 1, 0, messages - 1).run(me.comm));
      for (int i = messages - 2; i >= 0 && me.rank == 1; --i)
        requests.push_back(receive_call(&data[i], 1, i % 2 == 0 ? 0 : TUTTI_ANY_SOURCE, i).start(me.comm));
      for (const OwnedRequest& request : requests) MUST(tutti_request_wait(request.get()));
      EXPECT_TRUE(data == expected);
    });
  }
}

// Whichever comes first, each receive in turn gets the oldest message that fits it and is still to be had.
TEST(Backlog, LongQueuesMatchInOrder) {
  constexpr int messages = 1500;
  std::mt19937 random(3);
  std::vector<int> numbers(messages);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<int> tags(messages);
  for (int& tag : tags) tag = static_cast<int>(random() % 200);
  struct Receive {
    int source, tag, message;
  };
  std::vector<Receive> receives;
  for (std::vector<int> left = numbers; !left.empty();) {
    const int tag = random() % 4 == 0 ? TUTTI_ANY_TAG : tags[left[random() % left.size()]];
    const auto oldest = std::ranges::find_if(left, [&](int i) { return tag < 0 || tags[i] == tag; });
    receives.push_back({random() % 2 == 0 ? 0 : TUTTI_ANY_SOURCE, tag, *oldest});
    left.erase(oldest);
  }
  for (const int first : {0, 1}) {
    run_on_each_link({}, [&](Member& me) {
      std::vector<int> got(messages, -1);
      std::vector<OwnedRequest> requests;
      if (me.rank != first) MUST(tutti_barrier(me.comm));
      for (int i = 0; i < messages; ++i) {
        if (me.rank == 0) MUST(send_call(&numbers[i], 1, 1, tags[i]).run(me.comm));
        if (me.rank == 1)
          requests.push_back(receive_call(&got[i], 1, receives[i].source, receives[i].tag).start(me.comm));
      }
      if (me.rank == first) MUST(tutti_barrier(me.comm));
      for (int i = 0; i < std::ssize(requests); ++i) {
        MUST(tutti_request_wait(requests[i].get()));
        ASSERT_EQ(got[i], receives[i].message);
      }
    });
  }
}

}  // namespace
}  // namespace tutti::testing

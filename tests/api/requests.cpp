// The life of non-blocking and persistent calls.
#include <vector>

#include "support/checker.hpp"

namespace tutti::testing {
namespace {

Call sum_of(std::vector<int>& data) { return {.buffers = {data.data(), data.data(), data.size()}}; }

TEST(Requests, AdvanceWhileTheCallerMakesNoCall) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
    for (const Ranks ranks : {Ranks::threads, Ranks::processes}) {
      const Counter started;
      const Counter finished;
      run({3, link, ranks}, [&](Member& me) {
        std::vector<int> data(1'000'003, me.rank);
        if (me.rank == 0) {
          const OwnedRequest request = sum_of(data).start(me.comm);
          started.add();
          finished.await(2);
          MUST(tutti_request_wait(request.get()));
        } else {
          started.await(1);
          MUST(sum_of(data).run(me.comm));
          finished.add();
        }
        EXPECT_TRUE(data == std::vector(data.size(), 3));
      });
    }
  }
}

TEST(Requests, AreUnfinishedUntilThePeerArrives) {
  const Counter tested;
  run({}, [&](Member& me) {
    if (me.rank == 1) tested.await(1);
    const OwnedRequest request = Call{.operation = TUTTI_BARRIER}.start(me.comm);
    if (me.rank == 0) {
      int finished = 1;
      MUST(tutti_request_test(request.get(), &finished));
      EXPECT_EQ(finished, 0);
      EXPECT_ERROR(tutti_request_start(request.get()), TUTTI_ERROR_ARGUMENT, "request");
      tested.add();
    }
    MUST(poll(request));
  });
}

TEST(Requests, RunInIssueOrderWithBlockingCalls) {
  run_on_each_link({.size = 3}, [](Member& me) {
    // Each call reads the result of the one before.
    std::vector<int> data(20'011, 1);
    std::vector<OwnedRequest> requests(8);
    for (OwnedRequest& request : requests) request = sum_of(data).start(me.comm);
    MUST(sum_of(data).run(me.comm));
    for (; !requests.empty(); requests.pop_back()) MUST(tutti_request_wait(requests.back().get()));
    EXPECT_TRUE(data == std::vector(data.size(), 19'683));
  });
}

TEST(Requests, ModesMixBetweenRanks) {
  run_on_each_link({.size = 3}, [](Member& me) {
    for (const std::size_t count : {1, 70'001}) {
      std::vector<int> data(count, 2);
      if (me.rank == 0) {
        MUST(sum_of(data).run(me.comm));
      } else {
        const OwnedRequest request =
            me.rank == 1 ? sum_of(data).start(me.comm) : sum_of(data).prepare(me.comm);
        if (me.rank == 2) MUST(tutti_request_start(request.get()));
        MUST(tutti_request_wait(request.get()));
      }
      EXPECT_TRUE(data == std::vector(count, 6));
    }
  });
}

TEST(Requests, PreparingStartsNothing) {
  run({}, [](Member& me) {
    std::vector<int> data{7};
    const OwnedRequest unused = me.rank == 0 ? sum_of(data).prepare(me.comm) : nullptr;
    expect_working(me.comm);
    EXPECT_EQ(data[0], 7);
  });
}

TEST(Requests, CopyTheirDescription) {
  run({}, [](Member& me) {
    const int mine = me.rank + 1;
    std::vector<int> all(2);
    std::vector<std::uint64_t> counts{1, 1};
    std::vector<std::uint64_t> offsets{1, 0};
    Call call{.operation = TUTTI_ALLGATHERV,
              .buffers = {&mine, all.data(), 1, nullptr, nullptr, counts.data(), offsets.data()}};
    const OwnedRequest request = call.prepare(me.comm);
    call = {};
    counts.assign(2, 99);
    offsets.assign(2, 99);
    MUST(tutti_request_start(request.get()));
    MUST(tutti_request_wait(request.get()));
    EXPECT_EQ(all, (std::vector{2, 1}));
  });
}

TEST(Requests, KeepTheCommunicatorAliveAndFinishWhenFreed) {
  run_on_each_link({.size = 3}, [](Member& me) {
    std::vector<int> data(70'001, 1);
    OwnedRequest request = sum_of(data).start(me.comm);
    me.leave();
    MUST(tutti_request_free(request.release()));
    EXPECT_TRUE(data == std::vector(data.size(), 3));
  });
}

}  // namespace
}  // namespace tutti::testing

// Jobs that are right, but that a hasty check would fail or hold up.
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

TEST(Patience, GroupsMayDifferWhileOneRankIsLate) {
  // Every member is asked about its call after a quarter of the timeout.
  run({.size = 4, .settings = "timeout=4s"}, [](Member& me) {
    int value = me.rank;
    Call call{.operation = TUTTI_BROADCAST, .buffers = {&value, &value, 1}, .rank = me.rank / 2};
    call.options.group_size = 2;
    if (me.rank == 3) std::this_thread::sleep_for(2s);
    MUST(call.run(me.comm));
    EXPECT_EQ(value, me.rank < 2 ? 0 : 3);
    expect_working(me.comm);
  });
}

TEST(Patience, AReceiveThatIsOnlyTestedOutlivesTheTimeout) {
  run({}, [](Member& me) {
    const OwnedComm hasty = duplicate(me.comm, "timeout=100ms");
    int value = 0;
    const OwnedRequest standby = receive_call(&value, 1, TUTTI_ANY_SOURCE, 0).start(hasty.get());
    for (int round = 0, finished = 0; round < 8; ++round) {
      std::this_thread::sleep_for(50ms);
      MUST(tutti_request_test(standby.get(), &finished));
    }
    MUST(tutti_barrier(me.comm));
    const int sent = 7;
    MUST(send_call(&sent, 1, me.rank, 0).run(hasty.get()));
    MUST(tutti_request_wait(standby.get()));
    EXPECT_EQ(value, 7);
    // A receive from any rank fails once all others have left.
    MUST(tutti_barrier(me.comm));
  });
}

TEST(Patience, CallbacksThatStartEachOtherDoNotNest) {
  run({.size = 1}, [](Member& me) {
    struct Relay {
      std::array<OwnedRequest, 2> requests;
      int starts = 0;
    } relay;
    constexpr int starts = 100'000;
    int value = 0;
    Call call{.buffers = {&value, &value, 1}};
    call.options.completion_context = &relay;
    call.options.completion = [](tutti_status, const char*, void* context) {
      auto& own = *static_cast<Relay*>(context);
      if (++own.starts < starts) MUST(tutti_request_start(own.requests.at(own.starts % 2).get()));
    };
    relay.requests = {call.prepare(me.comm), call.prepare(me.comm)};
    MUST(tutti_request_start(relay.requests[0].get()));
    for (const OwnedRequest& request : relay.requests) MUST(tutti_request_wait(request.get()));
    EXPECT_EQ(relay.starts, starts);
  });
}

struct BlockingStore {
  static int set(void* context, const char* key, const void* value, std::size_t bytes) {
    auto& own = *static_cast<BlockingStore*>(context);
    const std::scoped_lock lock(own.mutex);
    own.values[key].assign(static_cast<const char*>(value), bytes);
    own.changed.notify_all();
    return 0;
  }

  static int get(void* context, const char* key, void* value, std::size_t capacity, std::size_t* bytes) {
    auto& own = *static_cast<BlockingStore*>(context);
    std::unique_lock lock(own.mutex);
    own.changed.wait(lock, [&] { return own.values.contains(key); });
    *bytes = own.values[key].size();
    own.values[key].copy(static_cast<char*>(value), capacity);
    return 1;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::string> values;
};

TEST(Patience, AStoreWhoseGetBlocksServesASecondJob) {
  BlockingStore values;
  const tutti_store store{sizeof store, &values, BlockingStore::set, BlockingStore::get};
  for (int job = 0; job < 2; ++job) {
    spawn(Ranks::threads, 3, [&](int rank) {
      // So that rank 0 meets the stale key first.
      if (rank == 1) std::this_thread::sleep_for(50ms);
      tutti_comm* comm = nullptr;
      MUST(tutti_join_store(&store, rank, 3, nullptr, &comm));
      expect_working(OwnedComm(comm).get());
    });
  }
}

}  // namespace
}  // namespace tutti::testing

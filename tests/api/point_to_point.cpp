// Sends and receives: matching, order and flow control.
#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "support/checker.hpp"
#include "support/memory.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

/// From empty, over those sent eagerly, to those that wait at the sender.
constexpr std::array<std::size_t, 8> message_counts{0, 1, 24, 25, 1201, 16'384, 32'769, 300'007};

std::vector<int> message(std::size_t count, int label) {
  std::vector<int> data(count);
  std::iota(data.begin(), data.end(), label * 1'000'003);
  return data;
}

void wait_for_all(const std::vector<OwnedRequest>& requests) {
  for (const OwnedRequest& request : requests) MUST(tutti_request_wait(request.get()));
}

void expect_message(tutti_comm* comm, int source, int tag, std::size_t count, int label) {
  Array data(count, -1);
  MUST(receive_call(data.data(), count, source, tag).placed().run(comm));
  EXPECT_TRUE(data.read() == message(count, label))
      << "tag " << tag << ", count " << count << ", label " << label;
}

/// Sends that have started, with the data that must outlive them.
class Outbox {
 public:
  void post(tutti_comm* comm, int destination, int tag, std::size_t count, int label) {
    const int* data = data_.emplace_back(message(count, label)).data();
    requests_.push_back(send_call(data, count, destination, tag).placed(true).start(comm));
  }
  void wait() const { wait_for_all(requests_); }

 private:
  std::vector<Array<int>> data_;
  std::vector<OwnedRequest> requests_;
};

TEST(PointToPoint, RoundARingAndToSelf) {
  for (const int size : {1, 2, 5}) {
    run_on_each_link({.size = size, .ranks = Ranks::processes}, [](Member& me) {
      for (const int hop : {1, 0}) {
        const int source = (me.rank + me.size - hop) % me.size;
        for (const std::size_t count : message_counts) {
          Outbox outbox;
          outbox.post(me.comm, (me.rank + hop) % me.size, 3, count, me.rank);
          expect_message(me.comm, source, 3, count, source);
          outbox.wait();
        }
      }
    });
  }
}

TEST(PointToPoint, EveryTypeFromUnalignedSharedMemory) {
  run_on_each_link({}, [](Member& me) {
    constexpr std::size_t count = 40'009;
    for (const tutti_type type : all_types()) {
      std::vector<char> sent(count * element_size(type));
      for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<char>(i % 251);
      void* memory = nullptr;
      MUST(tutti_allocate(sent.size() + 1, &memory));
      char* data = static_cast<char*>(memory) + 1;
      Call call{
          .operation = TUTTI_RECEIVE, .buffers = {nullptr, data, count}, .type = type, .rank = 1 - me.rank};
      call.options.element_size = element_size(type);
      if (me.rank == 0) {
        std::ranges::copy(sent, data);
        call.operation = TUTTI_SEND;
        call.buffers = {data, nullptr, count};
      }
      MUST(call.run(me.comm));
      EXPECT_TRUE(std::equal(sent.begin(), sent.end(), data)) << "type " << type;
      MUST(tutti_free(memory));
    }
  });
}

TEST(PointToPoint, FusedEndsMayBeCutDifferently) {
  run_on_each_link({.ranks = Ranks::processes}, [](Member& me) {
    constexpr std::size_t count = 72'000;
    for (const std::size_t length : {me.rank == 0 ? 250 : 9000, me.rank == 0 ? 6000 : 72'000, 36'000}) {
      // The pieces lie in reverse order.
      std::vector<int> expected;
      for (std::size_t i = 0; i < count; ++i)
        expected.push_back(static_cast<int>(count - (i / length + 1) * length + i % length));
      Array data(me.rank == 0 ? expected : std::vector(count, -1));
      std::vector<tutti_buffers> pieces;
      for (int* next = data.data() + count; next != data.data();) {
        next -= length;
        pieces.push_back({me.rank == 0 ? next : nullptr, me.rank == 0 ? nullptr : next, length});
      }
      const Call call =
          Call{.operation = me.rank == 0 ? TUTTI_SEND : TUTTI_RECEIVE, .rank = 1 - me.rank}.placed();
      tutti_call described = call.describe();
      described.buffers = pieces.data();
      described.buffer_count = pieces.size();
      MUST(tutti_run(me.comm, &described));
      EXPECT_TRUE(data.read() == expected) << "pieces of " << length;
    }
  });
}

TEST(PointToPoint, TagsMatchOutOfOrder) {
  run_on_each_link({}, [](Member& me) {
    constexpr int tags = message_counts.size();
    Outbox outbox;
    for (int tag = 0; tag < tags; ++tag) outbox.post(me.comm, 1 - me.rank, tag, message_counts.at(tag), tag);
    for (int tag = tags - 1; tag >= 0; --tag)
      expect_message(me.comm, 1 - me.rank, tag, message_counts.at(tag), tag);
    outbox.wait();
  });
}

TEST(PointToPoint, SmallMessagesDoNotOvertakeLargeOnes) {
  run_on_each_link({}, [](Member& me) {
    const auto count_of = [](int label) { return message_counts.at(mix(label) % message_counts.size()); };
    for (const int tag : {7, TUTTI_ANY_TAG}) {
      Outbox outbox;
      for (int label = 0; label < 24; ++label) {
        outbox.post(me.comm, 1 - me.rank, tag == TUTTI_ANY_TAG ? 24 - label : tag, count_of(label), label);
      }
      for (int label = 0; label < 24; ++label)
        expect_message(me.comm, 1 - me.rank, tag, count_of(label), label);
      outbox.wait();
    }
  });
}

TEST(PointToPoint, ReceivesMatchInTheOrderOfPosting) {
  run_on_each_link({}, [](Member& me) {
    std::array<int, 3> got{};
    std::vector<OwnedRequest> requests;
    requests.push_back(receive_call(&got.at(0), 1, TUTTI_ANY_SOURCE, 4).start(me.comm));
    requests.push_back(receive_call(&got.at(1), 1, 1 - me.rank, 4).start(me.comm));
    requests.push_back(receive_call(&got.at(2), 1, 1 - me.rank, TUTTI_ANY_TAG).start(me.comm));
    MUST(tutti_barrier(me.comm));
    for (const int value : {1, 2, 3}) MUST(tutti_send(me.comm, &value, 1, TUTTI_INT32, 1 - me.rank, 4));
    wait_for_all(requests);
    EXPECT_EQ(got, (std::array{1, 2, 3}));
  });
}

TEST(PointToPoint, WildcardsReportSourceTagAndShortLength) {
  run_on_each_link({.size = message_counts.size()}, [](Member& me) {
    if (me.rank != 1) {
      const Array data(message(message_counts.at(me.rank), me.rank));
      return MUST(send_call(data.data(), data.size(), 1, 100 + me.rank).placed().run(me.comm));
    }
    std::vector<int> sources;
    for (int i = 1; i < me.size; ++i) {
      Array data(message_counts.back() + 5, -1);
      tutti_received received{};
      MUST(receive_call(data.data(), data.size(), TUTTI_ANY_SOURCE, TUTTI_ANY_TAG, &received)
               .placed()
               .run(me.comm));
      EXPECT_EQ(received.tag, 100 + received.source);
      EXPECT_EQ(received.count, message_counts.at(received.source));
      std::vector<int> expected = message(message_counts.at(received.source), received.source);
      expected.resize(data.size(), -1);
      EXPECT_TRUE(data.read() == expected) << "from rank " << received.source;
      sources.push_back(received.source);
    }
    std::ranges::sort(sources);
    EXPECT_EQ(sources, (std::vector{0, 2, 3, 4, 5, 6, 7}));
  });
}

TEST(PointToPoint, AFloodBlocksNeitherCollectivesNorLaterTags) {
  const int messages = on_devices() ? 300 : full_run() ? 16'000 : 3000;
  run_on_each_link({}, [&](Member& me) {
    const int peer = 1 - me.rank;
    Outbox outbox;
    for (int i = 0; i < messages; ++i) outbox.post(me.comm, peer, 0, 300, i % 2000);
    outbox.post(me.comm, peer, 1, 1, 77);
    expect_working(me.comm);
    expect_message(me.comm, peer, 1, 1, 77);
    for (int i = 0; i < messages; ++i) expect_message(me.comm, peer, 0, 300, i % 2000);
    outbox.wait();
  });
}

TEST(PointToPoint, PushedMessagesNeedNoReceiveAndTheirCreditComesBack) {
  if (on_devices()) GTEST_SKIP() << "a device's messages always wait for their receive";
  run_on_each_link({}, [](Member& me) {
    const int peer = 1 - me.rank;
    for (int label = 0; label < 40; ++label) {
      const std::vector<int> data = message(60'001 + label, label);
      MUST(tutti_send(me.comm, data.data(), data.size(), TUTTI_INT32, peer, 0));
      if (label % 2 == 0) MUST(tutti_barrier(me.comm));
      expect_message(me.comm, peer, 0, data.size(), label);
    }
  });
}

TEST(PointToPoint, PushingLeavesCreditForSmallSends) {
  run_on_each_link({}, [](Member& me) {
    const int peer = 1 - me.rank;
    // Together they are the whole credit.
    constexpr int messages = 16;
    constexpr std::size_t count = 65'472;
    Outbox outbox;
    for (int label = 0; label < messages; ++label) outbox.post(me.comm, peer, 0, count, label);
    MUST(tutti_send(me.comm, message(1, 77).data(), 1, TUTTI_INT32, peer, 1));
    expect_message(me.comm, peer, 1, 1, 77);
    for (int label = 0; label < messages; ++label) expect_message(me.comm, peer, 0, count, label);
    outbox.wait();
  });
}

TEST(PointToPoint, BlockingSendersOutrunOneReceiver) {
  run_on_each_link({.size = 4}, [](Member& me) {
    constexpr int messages = 2000;
    if (me.rank > 0) {
      for (int i = 0; i < messages; ++i) MUST(tutti_send(me.comm, &i, 1, TUTTI_INT32, 0, 0));
      return;
    }
    std::vector<int> next(me.size);
    for (int i = 0; i < messages * (me.size - 1); ++i) {
      int value = -1;
      tutti_received received{};
      MUST(tutti_receive(me.comm, &value, 1, TUTTI_INT32, TUTTI_ANY_SOURCE, 0, &received));
      ASSERT_EQ(value, next.at(received.source)++);
    }
  });
}

TEST(PointToPoint, PollingAloneCompletesPersistentPairs) {
  run_on_each_link({}, [](Member& me) {
    for (const std::size_t count : message_counts) {
      Array out(count, 0);
      Array in(count, 0);
      const OwnedRequest send = send_call(out.data(), count, 1 - me.rank, 0).placed(true).prepare(me.comm);
      const OwnedRequest receive = receive_call(in.data(), count, 1 - me.rank, 0).placed().prepare(me.comm);
      for (int round = 1; round <= 3; ++round) {
        out.write(message(count, round));
        MUST(tutti_request_start(send.get()));
        MUST(tutti_request_start(receive.get()));
        MUST(poll(send));
        MUST(poll(receive));
        EXPECT_TRUE(in.read() == message(count, round)) << "count " << count << ", round " << round;
      }
    }
  });
}

TEST(PointToPoint, FreeingAnUnmatchedReceiveCancelsIt) {
  run_on_each_link({}, [](Member& me) {
    Array cancelled(1, -1);
    MUST(tutti_request_free(
        receive_call(cancelled.data(), 1, 1 - me.rank, 0).placed(true).start(me.comm).release()));
    MUST(tutti_barrier(me.comm));
    Outbox outbox;
    outbox.post(me.comm, 1 - me.rank, 0, 1, 9);
    expect_message(me.comm, 1 - me.rank, 0, 1, 9);
    outbox.wait();
    EXPECT_EQ(cancelled.read().front(), -1);
  });
}

TEST(PointToPoint, CommunicatorsKeepTheirMessagesApart) {
  run_on_each_link({}, [](Member& me) {
    const OwnedComm copy = duplicate(me.comm);
    Outbox outbox;
    outbox.post(me.comm, 1 - me.rank, 0, 5, 1);
    outbox.post(copy.get(), 1 - me.rank, 0, 5, 2);
    expect_message(copy.get(), TUTTI_ANY_SOURCE, TUTTI_ANY_TAG, 5, 2);
    expect_message(me.comm, TUTTI_ANY_SOURCE, TUTTI_ANY_TAG, 5, 1);
    outbox.wait();
  });
}

}  // namespace
}  // namespace tutti::testing

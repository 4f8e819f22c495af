// Both ends of a link in one thread, so that every interleaving is the test's choice.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <numeric>
#include <random>
#include <thread>

#include "engine/core/arrival.hpp"
#include "engine/core/copy_strategy.hpp"
#include "transport/shm/shm_transport.hpp"
#include "transport/tcp/stream_link.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t test_buffer = 16 * KiB;

std::array<Fd, 2> socket_pair() {
  std::array<int, 2> numbers{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, numbers.data()), 0);
  return {Fd::try_open([&] { return numbers[0]; }), Fd::try_open([&] { return numbers[1]; })};
}

/// Rank 0 of a host, with a link to each of the others.
struct Star {
  explicit Star(int size) {
    ShmTransport::Options options{std::vector<Rank>(size), 0, test_buffer};
    std::iota(options.ranks.begin(), options.ranks.end(), 0);
    const Fd file = Segment::make_file(options.offsets());
    for (; options.self < size; ++options.self)
      ranks.push_back(std::make_unique<ShmTransport>(Fd::try_open([&] { return dup(file.get()); }), options));
    for (Rank peer = 0; peer < size; ++peer) {
      to.push_back(peer == 0 ? nullptr : ranks[0]->make_link(peer));
      from.push_back(peer == 0 ? nullptr : ranks[peer]->make_link(0));
    }
  }

  /// A whole frame for that rank.
  bool send(Rank peer) {
    const std::vector<std::byte> data(test_buffer);
    return to[peer]->send_copy({.size = test_buffer}, data);
  }
  bool is_rung(Rank rank) {
    pollfd doorbell{ranks[rank]->segment().descriptor(), POLLIN, 0};
    return poll(&doorbell, 1, 0) == 1;
  }

  std::vector<std::unique_ptr<ShmTransport>> ranks;
  std::vector<std::unique_ptr<ShmLink>> to;    ///< Rank 0's ends.
  std::vector<std::unique_ptr<ShmLink>> from;  ///< The others'.
};

class ShmPair : public ::testing::Test {
 protected:
  Star host{2};
  const std::array<ShmLink*, 2> links{host.to[1].get(), host.from[1].get()};
};

// Covers the wrap of the 16-bit stamp, and buffers that drift to one side.
TEST_F(ShmPair, ASenderGetsThroughWheneverBothRingsAreDrained) {
  std::mt19937 random(1);
  std::array<std::uint32_t, 2> sent{};
  std::array<std::uint32_t, 2> received{};
  std::array<std::deque<Loan>, 2> loans;
  for (int round = 0; round < 60'000; ++round) {
    const std::size_t side = random() % 2;
    const std::size_t other = 1 - side;
    for (auto burst = random() % 12; burst > 0; --burst) {
      const std::vector<std::byte> data(random() % 4 == 0 ? 8 : 300, static_cast<std::byte>(sent[side]));
      const Bytes piece(data);
      const Header header{.sequence = sent[side], .size = static_cast<std::uint32_t>(data.size())};
      const bool accepted = links[side]->send(header, {&piece, 1}, Lending::never).accepted;
      ASSERT_TRUE(accepted || sent[side] != received[other] || sent[other] != received[side])
          << "round " << round;
      sent[side] += accepted ? 1 : 0;
    }
    for (Frame frame; random() % 16 != 0 && links[other]->peek(frame); ++received[other]) {
      ASSERT_EQ(std::uint32_t{frame.header.sequence}, received[other]);
      ASSERT_EQ(frame.data[frame.size - 1], static_cast<std::byte>(received[other]));
      frame.lendable&& random() % 3 == 0 ? loans[other].push_back(links[other]->borrow())
                                         : links[other]->pop();
    }
    for (; !loans[other].empty() && random() % 2 == 0; loans[other].pop_front())
      links[other]->give_back(loans[other].front());
  }
  EXPECT_GT(std::min(received[0], received[1]), 1U << 16);
}

TEST_F(ShmPair, EachSizeKeepsTheBufferInWhichItCame) {
  const auto pass = [&](std::size_t from, std::size_t bytes) {
    const std::vector<std::byte> data(bytes);
    EXPECT_TRUE(links[from]->send_copy({.size = static_cast<std::uint32_t>(bytes)}, data));
    Frame frame;
    EXPECT_TRUE(links[1 - from]->peek(frame));
    links[1 - from]->pop();
    return frame.data;
  };
  const std::byte* large = pass(0, test_buffer);
  const std::byte* small = pass(0, 1000);
  EXPECT_NE(small, large);
  for (const std::size_t from : {1, 0, 1}) {
    EXPECT_EQ(pass(from, test_buffer), large);
    EXPECT_EQ(pass(from, 1000), small);
  }
}

TEST_F(ShmPair, SendsARoomInPartsAndKeepsASlotForTheLast) {
  for (int round = 0; round < 40; ++round) {
    Loan none = 0;
    const SendBuffer room = links[0]->claim(1000, none);
    ASSERT_NE(room.data, nullptr) << "a buffer was lost";
    std::size_t sent = 0;
    for (std::size_t filled = 10; filled <= room.size; filled += 10) {
      const Header header{.size = static_cast<std::uint32_t>(room.size - sent)};
      if (links[0]->commit(header, room, sent, filled)) sent = filled;
    }
    EXPECT_EQ(sent, room.size);
    std::size_t received = 0;
    for (Frame frame; links[1]->peek(frame); links[1]->pop()) {
      EXPECT_EQ(frame.data, room.data + received);
      EXPECT_FALSE(frame.lendable);
      received += frame.size;
    }
    EXPECT_EQ(received, room.size);
  }
}

TEST_F(ShmPair, WakesOnlyAPeerThatSleeps) {
  const auto rings = [&] {
    links[0]->send_copy({}, {});
    links[0]->flush();
    const bool is_rung = host.is_rung(1);
    if (is_rung) host.ranks[1]->segment().take_doorbell();
    return is_rung;
  };
  for (int round = 0; round < 3; ++round) {
    EXPECT_FALSE(rings());
    host.ranks[1]->arm();
    EXPECT_TRUE(rings());
  }
}

TEST_F(ShmPair, APeerThatHasClosedShowsAsAFaultAfterItsLastFrame) {
  ASSERT_TRUE(links[1]->send_copy({}, {}));
  host.ranks[0]->arm();
  host.ranks[1].reset();
  EXPECT_TRUE(host.is_rung(0));
  host.ranks[0]->check_peers();
  EXPECT_EQ(links[0]->fault(), closed_fault);
  Frame frame;
  EXPECT_TRUE(links[0]->peek(frame));
}

TEST(Doorbell, RingsWhileManyOthersAreNeverEmptied) {
  Doorbell ringer;
  const std::array<Doorbell, 40> stopped;
  for (const Doorbell& other : stopped) {
    for (int ring = 0; ring < 20; ++ring) ASSERT_TRUE(ringer.ring(*Address::local(other.name())));
  }
  const Doorbell last;
  EXPECT_TRUE(ringer.ring(*Address::local(last.name())));
  pollfd rung{last.descriptor(), POLLIN, 0};
  EXPECT_EQ(poll(&rung, 1, 0), 1);
}

TEST(BufferPool, NeverGivesOutWhatAPeerStillReads) {
  constexpr int size = 40;
  Star host(size);
  std::mt19937 random(1);
  struct Borrowed {
    Frame frame;
    Loan loan;
  };
  std::vector<std::deque<Borrowed>> borrowed(size);
  const auto is_intact = [](const Frame& frame) {
    return std::cmp_equal(std::count(frame.data, frame.data + frame.size, std::byte(frame.header.tag)),
                          frame.size);
  };
  int accepted = 0;
  constexpr int rounds = 20'000;
  for (int round = 0; round < rounds; ++round) {
    const std::vector data(225 + random() % (test_buffer - 224), static_cast<std::byte>(round));
    const Header header{.tag = static_cast<std::uint32_t>(round),
                        .size = static_cast<std::uint32_t>(data.size())};
    accepted += host.to[1 + random() % (size - 1)]->send_copy(header, data) ? 1 : 0;
    const std::size_t reader = 1 + random() % (size - 1);
    ShmLink& link = *host.from[reader];
    for (Frame frame; random() % 4 != 0 && link.peek(frame);) {
      ASSERT_TRUE(is_intact(frame)) << "round " << round;
      frame.lendable ? borrowed[reader].push_back({frame, link.borrow()}) : link.pop();
    }
    for (; !borrowed[reader].empty() && random() % 3 == 0; borrowed[reader].pop_front()) {
      ASSERT_TRUE(is_intact(borrowed[reader].front().frame)) << "round " << round;
      link.give_back(borrowed[reader].front().loan);
    }
  }
  EXPECT_GT(accepted, rounds / 4);
  EXPECT_LT(accepted, rounds) << "the pool never ran out";
}

TEST(BufferPool, ServesOnePeerWhileTheOthersReturnNothing) {
  constexpr int size = 40;
  for (const bool have_closed : {false, true}) {
    Star host(size);
    for (Rank peer = 2; peer < size; ++peer) {
      while (host.send(peer)) continue;
    }
    EXPECT_FALSE(host.is_rung(2));
    host.ranks[0]->arm();
    EXPECT_TRUE(host.is_rung(2)) << "a rank that holds a part of the pool is woken to return it";
    if (have_closed) host.ranks[2].reset();
    for (int sent = 0; sent < 100; ++sent) {
      for (int tries = 0; !host.send(1); std::this_thread::sleep_for(std::chrono::milliseconds(1)))
        ASSERT_TRUE(!have_closed && ++tries < 10'000);
      Frame frame;
      ASSERT_TRUE(host.from[1]->peek(frame));
      host.from[1]->pop();
    }
  }
}

TEST(StreamLink, ASendThatIsNotOverNeedsNoMoreOfItsBytes) {
  auto [own, peer] = socket_pair();
  const int small = 4096;
  ASSERT_EQ(setsockopt(own.get(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small), 0);
  Pool pool;
  StreamLink sender(TlsSocket(std::move(own)), pool);
  StreamLink receiver(TlsSocket(std::move(peer)), pool);
  std::vector<std::byte> data(300'000);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i % 251);
  const std::vector<std::byte> given = data;
  const Bytes piece(data);
  ASSERT_FALSE(sender.done(sender.send({.size = 300'000}, {&piece, 1}, Lending::shared).ticket));
  std::ranges::fill(data, std::byte{});
  for (std::size_t received = 0; received < data.size(); sender.flush()) {
    Frame frame;
    ASSERT_TRUE(receiver.peek(frame));
    received += Arrival(receiver, frame).move_to(&data[received], data.size() - received);
  }
  EXPECT_TRUE(data == given);
}

TEST(StreamLink, RefusesALengthThatItCouldNotHold) {
  auto [own, peer] = socket_pair();
  Pool pool;
  StreamLink link(TlsSocket(std::move(own)), pool);
  const StreamPrefix forged{GiB, {.kind_and_call = kind_and_call(Kind::offer), .size = GiB}};
  ASSERT_EQ(send(peer.get(), &forged, sizeof forged, 0), sizeof forged);
  Frame frame;
  EXPECT_FALSE(link.peek(frame));
  EXPECT_EQ(link.fault(), malformed_fault);
}

TEST(MethodTimer, SettlesOnTheFasterWayAndNoticesAChange) {
  using enum MethodTimer::Method;
  MethodTimer timer;
  for (const MethodTimer::Method faster : {usual, other, usual}) {
    int uses = 0;
    for (int send = 0; send < 200; ++send) {
      const MethodTimer::Method way = timer.next();
      timer.record(way, MiB, std::chrono::microseconds(way == faster ? 100 : 200));
      uses += send >= 100 && way == faster ? 1 : 0;
    }
    EXPECT_GE(uses, 98);
  }
}

}  // namespace
}  // namespace tutti::core

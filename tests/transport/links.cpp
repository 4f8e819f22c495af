// Both ends of a link in one thread, so that every interleaving is the test's choice.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <deque>
#include <random>

#include "engine/core/arrival.hpp"
#include "engine/core/copy_strategy.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/tcp/stream_link.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t test_buffer = 16 * KiB;

std::array<Fd, 2> socket_pair() {
  std::array<int, 2> numbers{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, numbers.data()), 0);
  return {Fd::try_open([&] { return numbers[0]; }), Fd::try_open([&] { return numbers[1]; })};
}

std::array<std::unique_ptr<SharedMemoryLink>, 2> shm_links() {
  auto [first, second] = socket_pair();
  const Fd file = Pair::make_file(test_buffer);
  return {Pair(file, test_buffer, true).link(std::move(first), {}, false),
          Pair(file, test_buffer, false).link(std::move(second), {}, false)};
}

// Covers the wrap of the 16-bit stamp, and buffers that drift to one side.
TEST(ShmLink, ASenderGetsThroughWheneverBothRingsAreDrained) {
  const auto links = shm_links();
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

TEST(ShmLink, EachSizeKeepsTheCellInWhichItCame) {
  const auto links = shm_links();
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

TEST(ShmLink, SendsARoomInPartsAndKeepsASlotForTheLast) {
  const auto links = shm_links();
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

TEST(ShmLink, WakesOnlyAPeerThatSleeps) {
  const auto links = shm_links();
  const auto rings = [&] {
    links[0]->send_copy({}, {});
    links[0]->flush();
    char bell = 0;
    return recv(links[1]->descriptor(), &bell, 1, 0) == 1;
  };
  EXPECT_FALSE(rings());
  links[1]->arm();
  EXPECT_TRUE(rings());
  EXPECT_FALSE(rings());
}

TEST(ShmLink, SaysWhenALateBellHasDisarmedIt) {
  const auto links = shm_links();
  links[0]->send_copy({}, {});
  Frame frame;
  ASSERT_TRUE(links[1]->peek(frame));
  links[1]->pop();
  links[1]->arm();
  links[0]->flush();
  EXPECT_TRUE(links[1]->on_event());
  links[1]->arm();
  links[0]->wake_peer();
  EXPECT_FALSE(links[1]->on_event());
}

TEST(StreamLink, AWithdrawnSendStillDeliversWhatItWasGiven) {
  auto [own, peer] = socket_pair();
  const int small = 4096;
  ASSERT_EQ(setsockopt(own.get(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small), 0);
  const std::array links{make_stream_link(TlsSocket(std::move(own))),
                         make_stream_link(TlsSocket(std::move(peer)))};
  std::vector<std::byte> data(300'000);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i % 251);
  const std::vector<std::byte> given = data;
  const Bytes piece(data);
  const Sent sent = links[0]->send({.size = 300'000}, {&piece, 1}, Lending::shared);
  ASSERT_FALSE(links[0]->done(sent.ticket));
  links[0]->withdraw(sent.ticket);
  std::ranges::fill(data, std::byte{});
  for (std::size_t received = 0; received < data.size(); links[0]->flush()) {
    Frame frame;
    ASSERT_TRUE(links[1]->peek(frame));
    received += Arrival(*links[1], frame).move_to(&data[received], data.size() - received);
  }
  EXPECT_TRUE(data == given);
}

TEST(StreamLink, RefusesALengthThatItCouldNotHold) {
  auto [own, peer] = socket_pair();
  const auto link = make_stream_link(TlsSocket(std::move(own)));
  const struct {
    std::uint32_t length = GiB;
    Header header{.kind_and_call = kind_and_call(Kind::offer), .size = GiB};
  } forged;
  ASSERT_EQ(send(peer.get(), &forged, sizeof forged, 0), 32);
  Frame frame;
  EXPECT_FALSE(link->peek(frame));
  EXPECT_EQ(link->fault(), malformed_fault);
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

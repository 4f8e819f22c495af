// Both ends of a TCP link in one thread, whose connections are replaced and widened at random.
#include <gtest/gtest.h>
#include <poll.h>

#include <deque>
#include <random>

#include "engine/core/arrival.hpp"
#include "engine/core/retained_sends.hpp"

namespace tutti::core {
namespace {

std::array<TlsSocket, 2> tcp_pair() {
  const Fd listener = listen_on(Address::loopback());
  Fd calling = start_connect(Address::bound_to(listener));
  pollfd arrival{listener.get(), POLLIN, 0};
  poll(&arrival, 1, -1);
  return {TlsSocket(std::move(calling)), TlsSocket(accept_from(listener))};
}

std::byte byte_at(std::uint64_t position) { return static_cast<std::byte>(position * 2654435761U >> 13); }

/// Sends a known series of bytes, and checks the peer's.
struct End {
  End(TlsSocket socket, Pool& pool) : link(std::move(socket), pool, 1, 64 * KiB) {}

  void send(std::size_t size) {
    std::vector<std::byte>& buffer = buffers.emplace_back(size);
    for (std::size_t i = 0; i < size; ++i) buffer[i] = byte_at(sent + i);
    const Bytes whole(buffer);
    const std::array pieces{whole.first(size / 3), whole.subspan(size / 3)};
    sent += retained.send(link, {.size = static_cast<std::uint32_t>(size)}, pieces, &buffer).bytes;
  }

  void overwrite_oldest_buffer(bool by_address) {
    if (buffers.empty()) return;
    by_address ? retained.release(buffers.front()) : retained.release_all_of(&buffers.front());
    std::ranges::fill(buffers.front(), std::byte{0xee});
    buffers.pop_front();
  }

  void receive(std::size_t most) {
    Frame frame;
    if (!link.peek(frame)) return;
    // A frame that is in memory is taken whole.
    std::vector<std::byte> room(frame.data != nullptr ? frame.size : most);
    room.resize(Arrival(link, frame).move_to(room.data(), room.size()));
    for (const std::byte got : room) ASSERT_EQ(got, byte_at(received++));
  }

  StreamLink link;
  RetainedSends retained;
  std::deque<std::vector<std::byte>> buffers;
  std::deque<TlsSocket> next_sockets;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

TEST(StreamLink, LosesAndDoublesNothingOverAnyConnections) {
  std::size_t widest = 1;
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Pool pool;
    auto [first, second] = tcp_pair();
    std::array<End, 2> ends{{{std::move(first), pool}, {std::move(second), pool}}};
    const auto take_connection = [](End& end) {
      if (end.next_sockets.empty()) return;
      end.link.resume(std::move(end.next_sockets.front()), end.link.connection_number() + 1);
      end.next_sockets.pop_front();
    };
    for (int turn = 0; turn < 1500; ++turn) {
      const std::size_t side = random() % 2;
      End& end = ends.at(side);
      End& other = ends.at(1 - side);
      const auto move = random() % 200;
      if (move < 30) {
        end.send(1 + random() % (std::size_t{8} << random() % 17));
      } else if (move < 55) {
        end.overwrite_oldest_buffer(move % 2 == 0);
      } else if (move < 75) {
        end.link.flush();
      } else if (move < 90) {
        take_connection(end);
      } else if (move == 90) {
        auto [own, theirs] = tcp_pair();
        end.next_sockets.push_back(std::move(own));
        other.next_sockets.push_back(std::move(theirs));
      } else if (move < 95 && end.next_sockets.empty() && other.next_sockets.empty()) {
        auto [own, theirs] = tcp_pair();
        const std::size_t index = end.link.socket().outgoing();
        ASSERT_TRUE(end.link.add_socket(std::move(own), index, true));
        ASSERT_TRUE(other.link.add_socket(std::move(theirs), index, false));
      } else {
        ASSERT_NO_FATAL_FAILURE(end.receive(1 + random() % 300'000));
      }
      widest = std::max(widest, end.link.socket().outgoing_in_use());
    }
    for (int turn = 0; ends[0].received < ends[1].sent || ends[1].received < ends[0].sent; ++turn) {
      ASSERT_LT(turn, 10'000'000) << "some bytes never come";
      End& end = ends.at(turn % 2);
      take_connection(end);
      end.link.flush();
      ASSERT_NO_FATAL_FAILURE(end.receive(MiB / 4));
      ASSERT_NE(end.link.fault(), malformed_fault);
    }
    for (End& end : ends) {
      while (!end.buffers.empty()) end.overwrite_oldest_buffer(false);
    }
  }
  EXPECT_GT(widest, 3);
}

TEST(StreamLink, RefusesAnAcknowledgementOfWhatItHasNotSent) {
  auto [own, peer] = tcp_pair();
  Pool pool;
  StreamLink link(std::move(own), pool);
  const StreamPrefix forged{.length = StreamPrefix::acknowledgement, .received = 1};
  ASSERT_EQ(peer.send(std::as_bytes(std::span(&forged, 1))), sizeof forged);
  pollfd arrival{link.socket().first().fd().get(), POLLIN, 0};
  poll(&arrival, 1, -1);
  Frame frame;
  EXPECT_FALSE(link.peek(frame));
  EXPECT_EQ(link.fault(), malformed_fault);
}

}  // namespace
}  // namespace tutti::core

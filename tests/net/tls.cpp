#include <gtest/gtest.h>

#include <random>

#include "net/crypto.hpp"
#include "net/tls_socket.hpp"

namespace tutti::core {
namespace {

/// Two ends, and between them a wire that a test may read and change.
class TlsEnds {
 public:
  explicit TlsEnds(const std::string& callees_secret = "secret") {
    for (const int end : {0, 1}) {
      std::array<int, 2> numbers{};
      EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, numbers.data()), 0);
      (end == 0 ? caller : callee) = TlsSocket(Fd::try_open([&] { return numbers[0]; }));
      wire_.at(end) = Fd::try_open([&] { return numbers[1]; });
    }
    caller.start_tls("caller", "secret");
    callee.accept_tls([=](std::string_view) { return callees_secret; });
  }

  bool shake_hands() {
    for (int flight = 0; flight < 3; ++flight) {
      caller.shake_hands();
      caller.flush();
      give(1, recording.emplace_back(take(0)));
      callee.shake_hands();
      give(0, take(1));
    }
    return caller.shake_hands() && callee.shake_hands();
  }

  [[nodiscard]] std::string take(int end) const {
    std::string bytes(64 * KiB, '\0');
    bytes.resize(std::max<ssize_t>(recv(wire_.at(end).get(), bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }
  void give(int end, const std::string& bytes) const {
    send(wire_.at(end).get(), bytes.data(), bytes.size(), 0);
  }

  /// All that the callee can read now.
  std::string heard() {
    std::string text;
    std::array<char, 5000> piece{};
    for (ssize_t got = 0; (got = callee.receive(std::as_writable_bytes(std::span(piece)))) > 0;)
      text.append(piece.data(), got);
    return text;
  }

  TlsSocket caller;
  TlsSocket callee;
  std::vector<std::string> recording;  ///< Of the caller's handshake.

 private:
  std::array<Fd, 2> wire_;
};

Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(Tls, BothEndsLearnThatTheSecretsDiffer) {
  for (const char* secret : {"other", ""}) {
    TlsEnds ends(secret);
    EXPECT_FALSE(ends.shake_hands());
    for (TlsSocket* end : {&ends.caller, &ends.callee}) {
      EXPECT_FALSE(end->shake_hands());
      EXPECT_EQ(errno, tls_error);
    }
  }
}

TEST(Tls, ARecordingGetsNoByteThrough) {
  TlsEnds first;
  ASSERT_TRUE(first.shake_hands());
  first.caller.send(bytes_in("let me in"));
  first.recording.push_back(first.take(0));
  TlsEnds second;
  for (const std::string& flight : first.recording) second.give(1, flight);
  EXPECT_EQ(second.heard(), "");
  EXPECT_EQ(errno, tls_error);
}

TEST(Tls, NoChangedBitGetsThrough) {
  const std::string text = "some data";
  constexpr std::size_t overhead = 22;
  for (std::size_t bit = 0; bit < 8 * (text.size() + overhead); ++bit) {
    TlsEnds ends;
    ASSERT_TRUE(ends.shake_hands());
    ends.caller.send(bytes_in(text));
    std::string record = ends.take(0);
    ASSERT_EQ(record.size(), text.size() + overhead);
    record[bit / 8] = static_cast<char>(record[bit / 8] ^ 1 << bit % 8);
    ends.give(1, record);
    EXPECT_EQ(ends.heard(), "") << "bit " << bit;
  }
}

TEST(Tls, PlainBytesMayFollowAtOnce) {
  TlsEnds ends;
  ASSERT_TRUE(ends.shake_hands());
  ends.caller.send(bytes_in("last"));
  ends.caller.end_tls();
  ends.caller.send(bytes_in("plain"));
  ends.give(1, ends.take(0));
  std::array<std::byte, 4> last{};
  EXPECT_EQ(ends.callee.receive(last), 4);
  ends.callee.end_tls();
  EXPECT_EQ(ends.heard(), "plain");
}

// There are enough records for a change of key, and sends that the socket takes only in part.
TEST(Tls, AnyPartsArriveInOrder) {
  TlsEnds ends;
  ASSERT_TRUE(ends.shake_hands());
  ends.caller.read_ahead();
  ends.callee.read_ahead();
  std::mt19937 random(1);
  std::string source(MiB, '\0');
  for (char& byte : source) byte = static_cast<char>(random());
  for (int round = 0; round < 70'000; ++round) {
    const std::size_t longest = round % 500 == 0 ? 200 * KiB : 20;
    std::vector<iovec> parts(1 + random() % 4);
    std::string offered;
    for (iovec& part : parts) {
      part = {source.data() + random() % KiB, 1 + random() % longest};
      offered.append(static_cast<const char*>(part.iov_base), part.iov_len);
    }
    const ssize_t taken = ends.caller.send(parts);
    ASSERT_GT(taken, 0);
    std::string heard;
    for (int turn = 0; turn < 100 && std::ssize(heard) < taken; ++turn, ends.caller.flush()) {
      ends.give(1, ends.take(0));
      heard += ends.heard();
    }
    ASSERT_TRUE(heard == offered.substr(0, taken)) << "round " << round;
  }
}

TEST(Crypto, OnlyThePeerCanUnwrap) {
  const std::array pairs{crypto().make_key_pair(), crypto().make_key_pair(), crypto().make_key_pair()};
  const auto key = [&](int own, int peer) {
    return crypto().derive_key(pairs.at(own)->shared_secret(pairs.at(peer)->public_key()).value_or(""),
                               "test");
  };
  const std::string wrapped = crypto().wrap(key(0, 1), "sixteen letters!");
  EXPECT_EQ(crypto().unwrap(key(1, 0), wrapped), "sixteen letters!");
  EXPECT_EQ(crypto().unwrap(key(2, 0), wrapped), std::nullopt);
  for (const std::size_t length : {0, 8, 23})
    EXPECT_EQ(crypto().unwrap(key(1, 0), wrapped.substr(0, length)), std::nullopt);
  // The point of all zeros would give a secret that anyone knows.
  for (const std::string& text : {std::string(), std::string("public-12"), "public-" + std::string(64, '0'),
                                  "public-" + std::string(66, '1')})
    EXPECT_EQ(pairs[0]->shared_secret(text), std::nullopt) << text;
}

TEST(Addresses, OnlyLoopbackLinkLocalAndPrivateRangesArePrivate) {
  for (const char* host :
       {"127.0.0.1", "10.255.0.1", "172.16.0.1", "172.31.255.255", "192.168.0.1", "169.254.1.1", "[::1]",
        "[fe80::1]", "[fd12::1]", "[fc00::1]", "[::ffff:10.0.0.1]"})
    EXPECT_TRUE(Address::resolve(host + std::string(":1")).front().is_private()) << host;
  for (const char* host :
       {"11.0.0.1", "172.15.255.255", "172.32.0.0", "192.169.0.1", "192.0.2.1", "100.64.0.1", "[2001:db8::1]",
        "[::ffff:192.0.2.1]", "[fe00::1]", "[64:ff9b::a00:1]"})
    EXPECT_FALSE(Address::resolve(host + std::string(":1")).front().is_private()) << host;
}

}  // namespace
}  // namespace tutti::core

// Copies large payloads into shared memory: with which stores, in which parts, and by which threads.
//
// Lines that another core has read last must be taken from it one by one. Between cores that share no cache,
// that takes up to ten times as long as streaming the bytes to memory; between others it may be quicker. But
// a streamed line is slow to write again after its next exchange, so only traffic in one direction may
// stream.
#pragma once

#include <algorithm>
#include <array>
#include <deque>

#include "engine/core/unlocker.hpp"
#include "kernels/workers.hpp"
#include "transport/shm/shm_link.hpp"

namespace tutti::core {

/// Which of two ways moves bytes faster depends on the processor, the kernel, and where the hypervisor has
/// put the cores just now. So both are timed, on the program's own data. Only for what a rank may decide
/// alone.
class MethodTimer {
 public:
  enum class Method : std::uint8_t { usual, other };

  /// Each twice at first, then the faster, and now and then the slower.
  Method next() {
    if (turns_ < 4) return static_cast<Method>(turns_++ % 2);
    const bool other_wins = costs_[1] < costs_[0];
    const auto [low, high] = std::minmax(costs_[0], costs_[1]);
    // Often enough to follow a change, and so rarely that it loses one part in 64.
    const bool retries =
        ++since_retry_ >= 16 && (since_retry_ * low >= 64 * (high - low) || since_retry_ >= 1024);
    if (retries) since_retry_ = 0;
    return other_wins != retries ? Method::other : Method::usual;
  }

  void record(Method method, std::size_t bytes, Duration time) {
    const float cost = static_cast<float>(time.count()) / static_cast<float>(bytes);
    // Noise only ever slows a copy down, so a better time counts at once and a worse one slowly.
    float& known = costs_[index_of(method)];
    known = known == 0 ? cost : std::min(cost, known + (std::min(cost, 32 * known) - known) / 4);
  }

 private:
  int turns_ = 0;
  float since_retry_ = 0;
  std::array<float, 2> costs_{};  ///< Of a byte.
};

class CopyStrategy {
 public:
  enum class Direction : std::uint8_t {
    exchange,  ///< The peer sends as much back.
    one_way,   ///< A reply may come later.
    flood,     ///< One way, and more than the link's buffers hold.
  };
  static Direction one_way(const Link& link, std::uint64_t bytes) {
    return bytes > 8 * link.frame_limit() ? Direction::flood : Direction::one_way;
  }

  struct SendOptions {
    Lending lending = Lending::shared;
    Direction direction = Direction::exchange;
    Workers workers{};
    /// The receiver has nothing else to do, so it should copy one part out while the next is copied in.
    bool in_parts = false;
    Unlocker* unlocker = nullptr;
  };

  /// Timing anything less would show only the clock.
  static constexpr std::size_t least_bytes = 4 * KiB;

  void resize(std::size_t peers) { timers_.resize(peers); }

  /// Like Link::send.
  Sent send(Rank peer, Link& link, const Header& header, std::span<const Bytes> pieces,
            const SendOptions& options) {
    const bool is_plain = header.size < least_bytes || pieces.size() != 1 || !link.shares_memory() ||
                          as_shared(link).lends(pieces.front(), options.lending);
    return is_plain ? link.send(header, pieces, options.lending)
                    : carry(timers_[peer], as_shared(link), header, pieces.front(), options);
  }

  /// Like ShmLink::send_copy.
  bool send_copy(Rank peer, ShmLink& link, const Header& header, Bytes bytes, Direction direction) {
    if (bytes.size() < least_bytes) [[likely]]
      return link.send_copy(header, bytes);
    return bytes.size() <= link.frame_limit() &&
           carry(timers_[peer], link, header, bytes, {.direction = direction}).accepted;
  }

  /// Into a posting on the board.
  void post(std::byte* to, Bytes bytes, const Workers& workers, Unlocker& unlocker);

 private:
  static Sent carry(MethodTimer& timer, ShmLink& link, Header header, Bytes bytes,
                    const SendOptions& options);

  /// The other way is to stream. Peers may be added while a thread copies without the lock.
  std::deque<MethodTimer> timers_;
  MethodTimer boards_timer_;
};

}  // namespace tutti::core

// Copies large payloads into shared memory: with which stores, in which parts, and by which threads.
//
// Lines that another core has read last must be taken from it one by one. Between cores that share no cache,
// that takes up to ten times as long as streaming the bytes to memory; between others it may be quicker. But
// a streamed line is slow to write again after its next exchange, so only traffic in one direction may
// stream.
#pragma once

#include <vector>

#include "engine/core/method_timer.hpp"
#include "kernels/workers.hpp"
#include "transport/link_abilities.hpp"

namespace tutti::core {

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
  };

  /// Timing anything less would show only the clock.
  static constexpr std::size_t least_bytes = 4 * KiB;

  explicit CopyStrategy(std::size_t peers) : timers_(peers) {}

  /// Like Link::send.
  Sent send(Rank peer, Link& link, const Header& header, std::span<const Bytes> pieces,
            const SendOptions& options) {
    const bool is_plain = header.size < least_bytes || pieces.size() != 1 || !link.shares_memory() ||
                          as_shared(link).lends(pieces.front(), options.lending);
    return is_plain ? link.send(header, pieces, options.lending)
                    : carry(timers_[peer], as_shared(link), header, pieces.front(), options);
  }

  /// Like SharedMemoryLink::send_copy.
  bool send_copy(Rank peer, SharedMemoryLink& link, const Header& header, Bytes bytes, Direction direction) {
    if (bytes.size() < least_bytes) [[likely]]
      return link.send_copy(header, bytes);
    return bytes.size() <= link.frame_limit() &&
           carry(timers_[peer], link, header, bytes, {.direction = direction}).accepted;
  }

  /// Into a posting on the board.
  void post(std::byte* to, Bytes bytes, const Workers& workers);

 private:
  static Sent carry(MethodTimer& timer, SharedMemoryLink& link, Header header, Bytes bytes,
                    const SendOptions& options);

  std::vector<MethodTimer> timers_;  ///< The other way is to stream.
  MethodTimer boards_timer_;
};

}  // namespace tutti::core

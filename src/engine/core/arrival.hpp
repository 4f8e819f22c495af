// Received bytes, and who owns them.
#pragma once

#include <exception>
#include <new>

#include "engine/core/unlocker.hpp"
#include "kernels/workers.hpp"
#include "memory/host/pool.hpp"
#include "transport/shm/shm_link.hpp"

namespace tutti::core {

/// Bytes that the engine holds: borrowed from a link, or in a buffer of the pool.
struct Payload {
  const std::byte* data = nullptr;
  std::size_t capacity = 0;  ///< Of a pool buffer.
  Loan loan = 0;

  static Payload from(Pool& pool, std::size_t bytes) {
    return {pool.take(bytes), std::max<std::size_t>(bytes, 1), 0};
  }
  /// Only for a pool buffer.
  [[nodiscard]] std::byte* writable() const { return const_cast<std::byte*>(data); }
};

/// Thrown on finding that bytes which have been read were withdrawn meanwhile.
struct Withdrawn : std::exception {
  explicit Withdrawn(const Link& on) : link(&on) {}
  const Link* link;
};

/// A frame that came before its receive.
struct Unexpected {
  Unexpected* next;
  Header header;
  Rank source;
  Payload payload;
  std::size_t size;
  bool lent;  ///< The payload is the sender's own memory.
  bool described;
  std::int64_t cost = 0;  ///< As its communicator has counted it.
  Unexpected* previous = nullptr;
  std::uint64_t position = 0;
};

/// A frame to deal with: one that its link is showing, or an early one whose time has come.
class Arrival {
 public:
  Arrival(Link& link, const Frame& frame) : frame_(frame), link_(&link) {}
  /// If the payload is kept, `unexpected` is left without one.
  Arrival(Link& link, Unexpected& unexpected)
      : frame_{unexpected.header,
               unexpected.payload.data,
               unexpected.size,
               true,
               unexpected.lent ? unexpected.payload.loan : 0,
               unexpected.described},
        link_(&link),
        unexpected_(&unexpected) {}

  [[nodiscard]] const Header& header() const { return frame_.header; }
  /// What has not been moved yet.
  [[nodiscard]] std::size_t size() const { return frame_.size; }
  /// For kinds that arrive whole.
  [[nodiscard]] Bytes bytes() const { return {frame_.data, frame_.size}; }
  /// Whether the link has moved on at all.
  [[nodiscard]] bool moved() const { return moved_; }

  [[nodiscard]] bool can_keep() const { return frame_.lendable; }
  [[nodiscard]] bool is_lent() const { return frame_.reference != 0; }
  /// The bytes are on the sender's device. Such a frame can only be kept or discarded.
  [[nodiscard]] bool is_described() const { return frame_.described; }
  [[nodiscard]] const Export& description() const { return *reinterpret_cast<const Export*>(frame_.data); }
  Payload keep() {
    moved_ = true;
    return unexpected_ != nullptr ? std::exchange(unexpected_->payload, {})
                                  : Payload{frame_.data, 0, link_->borrow()};
  }

  /// Moves up to `room` bytes. Call it until it gives less than `room` or nothing is left.
  std::size_t move_to(std::byte* to, std::size_t room, const Workers& workers = {}, bool stream = false) {
    std::size_t bytes = std::min(room, frame_.size);
    if (frame_.data == nullptr && unexpected_ == nullptr) {
      bytes = bytes == 0 ? 0 : link_->read(to, bytes);
      if (bytes == 0) check();
      moved_ |= bytes > 0;
      frame_.size -= bytes;
      return bytes;
    }
    workers.copy(to, frame_.data, bytes, stream);
    check();
    frame_.data += bytes;
    frame_.size -= bytes;
    if (frame_.size == 0) finish();
    return bytes;
  }

  /// The same, but without the lock if the link need not show the frame meanwhile.
  std::size_t move_to(std::byte* to, std::size_t room, const Workers& workers, bool stream,
                      Unlocker& unlocker) {
    const std::size_t bytes = frame_.size;
    if (bytes > room || !unlocker.unlocks_for(bytes) || !can_keep() || !link_->shares_memory())
      return move_to(to, room, workers, stream);
    const Loan loan = unexpected_ == nullptr ? link_->borrow() : 0;
    moved_ = true;
    frame_.size = 0;
    unlocker.run(bytes, [&] { workers.copy(to, frame_.data, bytes, stream); });
    const auto give_back = [loan](Link* link) { link->give_back(loan); };
    const std::unique_ptr<Link, decltype(give_back)> borrowed(link_, give_back);
    check();
    return bytes;
  }

  /// For a frame whose data is in memory and has been dealt with.
  void finish() {
    if (!std::exchange(moved_, true) && unexpected_ == nullptr) link_->pop();
  }

  void discard(Pool& pool) {
    if (frame_.data != nullptr || is_lent()) return finish();
    constexpr std::size_t bin_size = 64 * KiB;
    std::byte* bin = pool.take(bin_size);
    move_to(bin, bin_size);
    pool.give(bin, bin_size);
  }

  /// Holds on to as much of the frame as has come; null if that is nothing.
  Unexpected* put_aside(Pool& pool, Rank source) {
    Unexpected unexpected{nullptr, header(), source, {}, size(), can_keep() && is_lent(), is_described()};
    if (can_keep()) {
      unexpected.payload = keep();
    } else {
      unexpected.payload = Payload::from(pool, size());
      try {
        unexpected.size = move_to(unexpected.payload.writable(), size());
      } catch (const Withdrawn&) {
        pool.give(unexpected.payload.writable(), unexpected.payload.capacity);
        throw;
      }
      // A slow network would otherwise take a whole buffer for each packet.
      if (!moved() || unexpected.size < unexpected.payload.capacity / 2) {
        const Payload large =
            std::exchange(unexpected.payload, moved() ? Payload::from(pool, unexpected.size) : Payload());
        copy_bytes(unexpected.payload.writable(), large.data, unexpected.size);
        pool.give(large.writable(), large.capacity);
      }
    }
    return moved() ? new (pool.take(sizeof unexpected)) Unexpected(unexpected) : nullptr;
  }

 private:
  void check() const {
    if (is_lent() && as_shared(*link_).is_withdrawn(frame_.reference)) [[unlikely]]
      throw Withdrawn(*link_);
  }

  Frame frame_;
  Link* link_ = nullptr;
  Unexpected* unexpected_ = nullptr;
  bool moved_ = false;
};

}  // namespace tutti::core

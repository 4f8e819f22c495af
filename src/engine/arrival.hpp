// Received bytes, and who owns them.
#pragma once

#include <exception>
#include <new>

#include "engine/workers.hpp"
#include "memory/host/pool.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// Bytes that the engine holds: borrowed from a link, or in a buffer of the pool.
struct Parcel {
  const std::byte* data = nullptr;
  std::size_t capacity = 0;  ///< Of a pool buffer.
  Loan loan = 0;

  static Parcel from(Pool& pool, std::size_t bytes) {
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
struct Early {
  Early* next;
  Header header;
  Rank source;
  Parcel parcel;
  std::size_t size;
  bool lent;  ///< The parcel is the sender's own memory.
  bool described;
  std::int64_t cost = 0;  ///< As its communicator has counted it.
  Early* previous = nullptr;
  std::uint64_t position = 0;
};

/// A frame to deal with: one that its link is showing, or an early one whose time has come.
class Arrival {
 public:
  Arrival(Link& link, const Frame& frame) : frame_(frame), link_(&link) {}
  /// If the parcel is kept, `early` is left without one.
  Arrival(Link& link, Early& early)
      : frame_{early.header,   early.parcel.data, early.size, true, early.lent ? early.parcel.loan : 0,
               early.described},
        link_(&link),
        early_(&early) {}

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
  Parcel keep() {
    moved_ = true;
    return early_ != nullptr ? std::exchange(early_->parcel, {}) : Parcel{frame_.data, 0, link_->borrow()};
  }

  /// Moves up to `room` bytes. Call it until it gives less than `room` or nothing is left.
  std::size_t move_to(std::byte* to, std::size_t room, const Workers& workers = {}, bool stream = false) {
    std::size_t bytes = std::min(room, frame_.size);
    if (frame_.data == nullptr && early_ == nullptr) {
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

  /// For a frame whose data is in memory and has been dealt with.
  void finish() {
    if (!std::exchange(moved_, true) && early_ == nullptr) link_->pop();
  }

  void discard(Pool& pool) {
    if (frame_.data != nullptr || is_lent()) return finish();
    constexpr std::size_t bin_size = 64 * KiB;
    std::byte* bin = pool.take(bin_size);
    move_to(bin, bin_size);
    pool.give(bin, bin_size);
  }

  /// Holds on to as much of the frame as has come; null if that is nothing.
  Early* put_aside(Pool& pool, Rank source) {
    Early early{nullptr, header(), source, {}, size(), can_keep() && is_lent(), is_described()};
    if (can_keep()) {
      early.parcel = keep();
    } else {
      early.parcel = Parcel::from(pool, size());
      try {
        early.size = move_to(early.parcel.writable(), size());
      } catch (const Withdrawn&) {
        pool.give(early.parcel.writable(), early.parcel.capacity);
        throw;
      }
      // A slow network would otherwise take a whole buffer for each packet.
      if (!moved() || early.size < early.parcel.capacity / 2) {
        const Parcel large = std::exchange(early.parcel, moved() ? Parcel::from(pool, early.size) : Parcel());
        copy_bytes(early.parcel.writable(), large.data, early.size);
        pool.give(large.writable(), large.capacity);
      }
    }
    return moved() ? new (pool.take(sizeof early)) Early(early) : nullptr;
  }

 private:
  void check() const {
    if (is_lent() && link_->is_withdrawn(frame_.reference)) [[unlikely]]
      throw Withdrawn(*link_);
  }

  Frame frame_;
  Link* link_ = nullptr;
  Early* early_ = nullptr;
  bool moved_ = false;
};

}  // namespace tutti::core

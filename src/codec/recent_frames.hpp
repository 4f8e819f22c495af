// The latest coded frames, by the hash of their raw bytes. A block that is passed on, or sent to several
// peers, is found here and not coded again.
#pragma once

#include <memory>

#include "codec/codec.hpp"

namespace tutti::core {

class RecentFrames {
 public:
  /// Empty if it is not there. It lasts until the next `room`.
  [[nodiscard]] Bytes find(const Hash& hash) const;
  /// For the next frame, in place of the oldest. It need not be filled, or added.
  std::span<std::byte> room(std::size_t bytes);
  /// The frame is at the start of the last room.
  Bytes add(const Hash& hash, std::size_t bytes);

 private:
  /// More than a rank has in flight on a short link. Only the pages that get used take memory.
  static constexpr std::size_t capacity = 8 * MiB;
  struct Entry {
    Hash hash;
    std::uint64_t position;
    std::size_t size;
  };
  struct Storage {
    std::array<Entry, 128> entries;
    std::array<std::byte, capacity> bytes;
  };

  std::unique_ptr<Storage> storage_;
  std::uint64_t added_ = 0;
  // Positions count on where the storage wraps round.
  std::uint64_t next_ = 0;
  std::uint64_t overwritten_to_ = 0;
};

}  // namespace tutti::core

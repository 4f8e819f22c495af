#include "codec/recent_frames.hpp"

#include <algorithm>

namespace tutti::core {

Bytes RecentFrames::find(const Hash& hash) const {
  for (std::uint64_t number = added_; number > 0 && added_ - number < storage_->entries.size(); --number) {
    const Entry& entry = storage_->entries[(number - 1) % storage_->entries.size()];
    if (entry.position + capacity < overwritten_to_) break;
    if (entry.hash == hash) return Bytes(storage_->bytes).subspan(entry.position % capacity, entry.size);
  }
  return {};
}

std::span<std::byte> RecentFrames::room(std::size_t bytes) {
  if (!storage_) storage_ = std::make_unique_for_overwrite<Storage>();
  if (next_ % capacity + bytes > capacity) next_ += capacity - next_ % capacity;
  overwritten_to_ = std::max(overwritten_to_, next_ + bytes);
  return std::span(storage_->bytes).subspan(next_ % capacity, bytes);
}

Bytes RecentFrames::add(const Hash& hash, std::size_t bytes) {
  storage_->entries[added_++ % storage_->entries.size()] = {hash, next_, bytes};
  const Bytes frame = Bytes(storage_->bytes).subspan(next_ % capacity, bytes);
  next_ += bytes;
  return frame;
}

}  // namespace tutti::core

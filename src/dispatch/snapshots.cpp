#include "dispatch/snapshots.hpp"

namespace tutti::core {

Bytes Snapshots::find(const Hash& hash) const {
  const auto found = blocks_.find(hash);
  return found == blocks_.end() ? Bytes() : found->second;
}

Snapshots::Blocks::node_type Snapshots::extract(Blocks::iterator block) {
  bytes_ -= block->second.size();
  return blocks_.extract(block);
}

bool Snapshots::replace(const std::optional<Hash>& old, const Hash& hash, Bytes block, std::uint64_t limit) {
  std::vector<std::byte> copy;
  if (const auto found = old && old != hash ? blocks_.find(*old) : blocks_.end(); found != blocks_.end())
    copy = std::move(extract(found).mapped());
  if (blocks_.contains(hash)) return true;
  const bool has_room = bytes_ + block.size() <= limit;
  while (bytes_ + block.size() > limit) {
    if (blocks_.empty()) return false;
    // The next hash is as good as a random one. Dropping the oldest would drop each just before its turn.
    const auto next = blocks_.lower_bound(hash);
    extract(next != blocks_.end() ? next : blocks_.begin());
  }
  copy.assign(block.begin(), block.end());
  copy.shrink_to_fit();
  blocks_.emplace(hash, std::move(copy));
  bytes_ += block.size();
  return has_room;
}

}  // namespace tutti::core

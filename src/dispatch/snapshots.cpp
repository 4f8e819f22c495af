#include "dispatch/snapshots.hpp"

namespace tutti::core {

Bytes Snapshots::find(const Hash& hash) const {
  for (const Blocks* blocks : {&repeated_, &single_}) {
    if (const auto found = blocks->find(hash); found != blocks->end()) return found->second;
  }
  return {};
}

std::vector<std::byte> Snapshots::remove(const Hash& hash) {
  Blocks::node_type node = (repeated_.contains(hash) ? repeated_ : single_).extract(hash);
  if (!node) return {};
  bytes_ -= node.mapped().size();
  return std::move(node.mapped());
}

/// A hash is as good as a random number. Dropping the oldest would drop each just before its turn.
void Snapshots::drop_one(const Hash& chance) {
  // Now and then a repeated one, which may be out of use too.
  const Blocks& blocks = single_.empty() || (!repeated_.empty() && chance[1] % 32 == 0) ? repeated_ : single_;
  const auto next = blocks.lower_bound(chance);
  remove(Hash((next != blocks.end() ? next : blocks.begin())->first));
}

bool Snapshots::replace(const std::optional<Hash>& old, const Hash& hash, Bytes block, std::uint64_t limit) {
  if (old == hash && repeated_.contains(hash)) return true;
  std::vector<std::byte> copy = old ? remove(*old) : std::vector<std::byte>();
  if (!find(hash).empty()) return true;
  const bool has_room = bytes_ + block.size() <= limit;
  while (bytes_ + block.size() > limit) {
    if (bytes_ == 0) return false;
    drop_one(hash);
  }
  Blocks& blocks = copy.empty() ? single_ : repeated_;
  copy.assign(block.begin(), block.end());
  blocks.emplace(hash, std::move(copy));
  bytes_ += block.size();
  return has_room;
}

}  // namespace tutti::core

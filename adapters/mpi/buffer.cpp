#include "buffer.hpp"

#include <algorithm>
#include <utility>

namespace tutti::mpi {

bool Buffer::place_slowly(bool copies) {
  Word lowest = UINTPTR_MAX;
  std::uint64_t total = 0;
  for (const Region& region : regions_) {
    copies |= !region.is_plain();
    if (__builtin_add_overflow(total, region.bytes, &total)) return false;
    if (region.bytes > 0) lowest = std::min(lowest, region.address + region.type.start);
  }
  copy_.reset(copies && total > 0 ? static_cast<std::byte*>(std::malloc(total)) : nullptr);
  data_ = copies || total == 0 ? copy_.get() : reinterpret_cast<std::byte*>(lowest);
  if (blocks_ != nullptr) {
    blocks_->counts.resize(regions_.size());
    blocks_->offsets.resize(regions_.size());
    for (std::uint64_t i = 0, packed = 0; i < regions_.size(); packed += regions_[i++].bytes) {
      const Region& region = regions_[i];
      blocks_->counts[i] = region.bytes;
      blocks_->offsets[i] = region.bytes == 0 ? 0
                            : copies          ? packed
                                              : region.address + region.type.start - lowest;
    }
  }
  return data_ != nullptr || total == 0;
}

bool Buffer::read_block(int rank, int ranks) const {
  if (!copy_) return true;
  const Region& region = regions_[blocks_ != nullptr ? rank : 0];
  const std::int64_t count = blocks_ != nullptr ? region.count : region.count / ranks;
  const std::int64_t before = blocks_ != nullptr ? 0 : count * rank;
  return pack(reinterpret_cast<void*>(region.address + static_cast<Word>(before * region.type.extent)), count,
              region.type, data_ + (blocks_ != nullptr ? blocks_->offsets[rank] : before * region.type.size));
}

bool Buffer::convert(bool packs) const {
  std::byte* packed = data_;
  return std::ranges::all_of(regions_, [&](const Region& region) {
    void* spread = reinterpret_cast<void*>(region.address);
    std::byte* run = std::exchange(packed, packed + region.bytes);
    return packs ? pack(spread, region.count, region.type, run)
                 : unpack(run, spread, region.count, region.type);
  });
}

}  // namespace tutti::mpi

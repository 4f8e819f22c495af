#include "buffer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tutti::mpi {

bool copy_region(const Region& from, const Region& to) {
  const std::int64_t bytes = std::min(from.bytes, to.bytes);
  if (bytes == 0) return true;
  // Only the elements that the bytes reach: an upper bound may be more than the buffer holds.
  const Region reached = region_of(to.address, (bytes - 1) / to.type.size + 1, to.type);
  Buffer source(from);
  Buffer target(reached);
  if (!source.place(false) || !target.place(false) || !source.read() || !target.read()) return false;
  std::memmove(target.data(), source.data(), bytes);
  return target.write();
}

bool Buffer::place_slowly(bool copies) {
  Word lowest = UINTPTR_MAX;
  std::uint64_t total = 0;
  for (const Region& region : regions_) {
    copies |= !region.is_plain();
    if (__builtin_add_overflow(total, region.bytes, &total)) return false;
    if (region.bytes > 0) lowest = std::min(lowest, region.address + region.type.start);
  }
  copy_ = copies && total > 0 ? allocate(total) : nullptr;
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

Region Buffer::block(int rank, int ranks) const {
  if (blocks_ != nullptr) return regions_[rank];
  const Region& whole = regions_[0];
  const std::int64_t count = whole.count / ranks;
  return {whole.address + static_cast<Word>(count * rank * whole.type.extent), count, whole.type,
          whole.bytes / ranks};
}

bool Buffer::convert_block(int rank, int ranks, bool packs) const {
  const Region region = block(rank, ranks);
  void* spread = reinterpret_cast<void*>(region.address);
  std::byte* run = data_ + (blocks_ != nullptr ? blocks_->offsets[rank] : region.bytes * rank);
  return packs ? pack(spread, region.count, region.type, run)
               : unpack(run, spread, region.count, region.type);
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

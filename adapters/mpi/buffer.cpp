#include "buffer.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

namespace tutti::mpi {
namespace {

struct SpareScratch {
  std::mutex mutex;
  Scratch block;
};

SpareScratch& spare_scratch() {
  static auto* const own = new SpareScratch;
  return *own;
}

bool has_gaps(const std::vector<Region>& regions) { return !std::ranges::all_of(regions, &Region::is_run); }

std::pair<Word, Word> reach_of(const std::vector<Region>& regions) {
  std::pair<Word, Word> all{UINTPTR_MAX, 0};
  for (const Region& region : regions) {
    if (region.bytes > 0)
      all = {std::min(all.first, region.reach().first), std::max(all.second, region.reach().second)};
  }
  return all;
}

}  // namespace

bool Scratch::grow(std::uint64_t bytes) {
  if (bytes > most_kept) {
    const std::scoped_lock lock(spare_scratch().mutex);
    if (spare_scratch().block.capacity_ >= bytes) {
      *this = std::exchange(spare_scratch().block, {});
      return true;
    }
  }
  memory_ = allocate(bytes);
  capacity_ = memory_ ? bytes : 0;
  return memory_ != nullptr;
}

void Scratch::exchange_with_spare() {
  Scratch own = std::exchange(*this, {});
  const std::scoped_lock lock(spare_scratch().mutex);
  if (own.capacity_ > spare_scratch().block.capacity_) std::swap(own, spare_scratch().block);
}

void convert_region(const Region& region, std::byte* packed, bool packs) {
  // For a few runs, a call would take longer than the copy.
  if (region.bytes == 0 || (region.type.is_run && region.count <= 4)) {
    for (std::int64_t i = 0; i < region.count && region.bytes > 0; ++i, packed += region.type.size) {
      std::byte* const run = region.start() + i * region.type.extent;
      std::memcpy(packs ? packed : run, packs ? run : packed, region.type.size);
    }
  } else if (int position = 0; region.needs_mpi()) {
    void* const spread = reinterpret_cast<void*>(region.address);
    const int count = static_cast<int>(region.count);
    const int bytes = static_cast<int>(region.bytes);
    packs ? pmpi.Pack(spread, count, region.type.handle, packed, bytes, &position, pmpi.alone)
          : pmpi.Unpack(packed, bytes, &position, spread, count, region.type.handle, pmpi.alone);
  } else {
    packs ? core.layout_copy(packed, nullptr, region.start(), region.layout(), region.bytes)
          : core.layout_copy(region.start(), region.layout(), packed, nullptr, region.bytes);
  }
}

bool copy_region(const Region& from, const Region& to) {
  const std::int64_t bytes = std::min(from.bytes, to.bytes);
  if (bytes == 0) return true;
  // Only the elements that the bytes reach: an upper bound may be more than the buffer holds.
  const auto reached = [&](const Region& all) {
    return region_of(all.address, (bytes - 1) / all.type.size + 1, all.type);
  };
  const Region source = reached(from);
  const Region target = reached(to);
  const Memory packed = allocate(source.bytes + target.bytes);
  if (!packed) return false;
  std::byte* const result = packed.get() + source.bytes;
  convert_region(source, packed.get(), true);
  if (target.bytes > bytes) convert_region(target, result, true);
  std::memcpy(result, packed.get(), bytes);
  convert_region(target, result, false);
  return true;
}

bool Buffer::is_valid() const {
  return std::ranges::all_of(regions, [](const Region& region) { return region.bytes >= 0; });
}

bool Buffer::needs_mpi() const { return std::ranges::any_of(regions, &Region::needs_mpi); }

bool Buffer::is_readable() const {
  return std::ranges::all_of(regions, [](const Region& region) {
    return !region.needs_mpi() || (region.type.handle != 0 && region.bytes <= INT32_MAX);
  });
}

bool Buffer::interleaves(const Buffer& other) const {
  if (!has_gaps(regions) && !has_gaps(other.regions)) return false;
  const auto [begin, end] = reach_of(regions);
  const auto [others_begin, others_end] = reach_of(other.regions);
  return begin < others_end && others_begin < end;
}

bool Buffer::place(bool copies) {
  // A contiguous call of this size has a flat plan, which saves more than the copy costs.
  constexpr std::uint64_t most_packed = 4096;
  Word lowest = UINTPTR_MAX;
  std::uint64_t total = 0;
  for (const Region& region : regions) {
    if (__builtin_add_overflow(total, region.bytes, &total)) return false;
    if (region.bytes > 0) lowest = std::min(lowest, reinterpret_cast<Word>(region.start()));
  }
  has_layouts_ = has_gaps(regions);
  is_copied_ = total > 0 && (copies || (has_layouts_ && (total <= most_packed || needs_mpi())));
  has_layouts_ &= !is_copied_;
  if (is_copied_ && !copy_.reserve(total)) return false;
  data_ = is_copied_ ? copy_.data() : total == 0 ? nullptr : reinterpret_cast<std::byte*>(lowest);
  if (has_layouts_) {
    layouts_.resize(regions.size());
    std::ranges::transform(regions, layouts_.begin(), &Region::layout);
  }
  if (!has_blocks_) return true;
  counts_.resize(regions.size());
  offsets_.resize(regions.size());
  for (std::uint64_t i = 0, packed = 0; i < regions.size(); packed += regions[i++].bytes) {
    counts_[i] = regions[i].bytes;
    offsets_[i] = counts_[i] == 0 ? 0
                  : is_copied_    ? packed
                                  : reinterpret_cast<Word>(regions[i].start()) - lowest;
  }
  return true;
}

Side Buffer::side() const {
  return {data_, has_blocks_ ? counts_.data() : nullptr, has_blocks_ ? offsets_.data() : nullptr,
          has_layouts_ ? layouts_.data() : nullptr};
}

Side Buffer::side_of_block(int rank, int ranks) const {
  const Region own = block(rank, ranks);
  if (own.bytes == 0) return {};
  if (is_copied_) return {data_ + (has_blocks_ ? offsets_[rank] : own.bytes * rank)};
  return {.data = own.start(), .layouts = has_layouts_ ? &layouts_[has_blocks_ ? rank : 0] : nullptr};
}

void Buffer::convert_block(int rank, int ranks, bool packs) const {
  if (is_copied_) convert_region(block(rank, ranks), side_of_block(rank, ranks).data, packs);
}

void Buffer::convert(bool packs) const {
  if (!is_copied_) return;
  std::byte* packed = data_;
  for (const Region& region : regions)
    convert_region(region, std::exchange(packed, packed + region.bytes), packs);
}

}  // namespace tutti::mpi

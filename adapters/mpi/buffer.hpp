// One side of a collective, as bytes: in the program's memory, with layouts where they have gaps, or in a
// packed copy. Ranks may differ in which, since their peers see only the bytes.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "datatypes.hpp"

namespace tutti::mpi {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte, Free>;

/// Null if memory is short.
inline Memory allocate(std::uint64_t bytes) {
  return Memory(static_cast<std::byte*>(std::malloc(bytes + 1)));
}

/// Memory that lasts from call to call, since fresh pages would take longer than the copy into them.
class Scratch {
 public:
  /// False if memory is short. What it held is lost.
  bool reserve(std::uint64_t bytes) { return (memory_ && bytes <= capacity_) || grow(bytes); }
  /// Once a call has ended. The process keeps only one large block, for whoever needs it next. True if the
  /// memory is gone.
  bool trim() {
    const bool is_large = capacity_ > most_kept;
    if (is_large) exchange_with_spare();
    return is_large;
  }
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

 private:
  static constexpr std::uint64_t most_kept = 64 << 10;

  bool grow(std::uint64_t bytes);
  void exchange_with_spare();

  Memory memory_;
  std::uint64_t capacity_ = 0;
};

/// Elements of one type.
struct Region {
  [[nodiscard]] bool is_run() const {
    return bytes == 0 || (type.is_run && count == 1) || type.is_contiguous();
  }
  [[nodiscard]] std::byte* start() const { return reinterpret_cast<std::byte*>(address + type.start); }
  [[nodiscard]] const tutti_layout* layout() const { return is_run() ? nullptr : type.layout; }
  /// Whether only MPI can pack it, since tutti cannot read its type.
  [[nodiscard]] bool needs_mpi() const { return !is_run() && type.layout == nullptr; }
  /// Of `blocks` equal ones.
  [[nodiscard]] Region block(int index, int blocks) const {
    return {address + static_cast<Word>(count / blocks * index * type.extent), count / blocks, type,
            bytes / blocks};
  }
  /// The addresses between which its bytes lie, if it has any.
  [[nodiscard]] std::pair<Word, Word> reach() const {
    const std::int64_t last = (count - 1) * type.extent;
    return {address + type.start + std::min<std::int64_t>(last, 0),
            address + type.start + std::max<std::int64_t>(last, 0) + type.span};
  }

  Word address = 0;
  std::int64_t count = 0;
  Datatype type;
  std::int64_t bytes = 0;  ///< Negative if MPI would refuse it.
};

/// With no elements, the type may be null.
inline Region region_of(Word address, std::int64_t count, const Datatype& type) {
  Region region{address, count, type};
  if (count == 0) return region;
  if (count < 0 || region.type.size < 0 || __builtin_mul_overflow(count, region.type.size, &region.bytes) ||
      (region.bytes > 0 && address + region.type.start == 0))
    region.bytes = -1;
  return region;
}

/// Packs it, or unpacks into it.
void convert_region(const Region& region, std::byte* packed, bool packs);
/// As many bytes as both have. The rest of `to` stays as it is. False if memory is short.
bool copy_region(const Region& from, const Region& to);

/// A side, as tutti_buffers and tutti_options take it. Counts and offsets are in bytes.
struct Side {
  std::byte* data = nullptr;
  const std::uint64_t* counts = nullptr;
  const std::uint64_t* offsets = nullptr;
  const tutti_layout* const* layouts = nullptr;
};

class Buffer {
 public:
  /// For a side that the rank lacks.
  void clear() {
    regions.clear();
    has_blocks_ = false;
  }
  void set(const Region& whole) {
    regions.clear();
    regions.push_back(whole);
    has_blocks_ = false;
  }
  /// For a call with counts. The caller fills in a region for each rank.
  std::vector<Region>& set_blocks() {
    has_blocks_ = true;
    return regions;
  }

  [[nodiscard]] bool is_valid() const;
  [[nodiscard]] bool needs_mpi() const;
  /// False if a region needs MPI, and is more than that can pack.
  [[nodiscard]] bool is_readable() const;
  /// Whether its bytes lie among the other's, as far as their first and last addresses tell.
  [[nodiscard]] bool interleaves(const Buffer& other) const;

  /// Decides where tutti finds the bytes; with `copies`, in a packed copy. False if memory is short.
  bool place(bool copies);
  [[nodiscard]] Side side() const;
  /// The block of one rank, of `ranks`, alone.
  [[nodiscard]] Side side_of_block(int rank, int ranks) const;
  [[nodiscard]] Region block(int rank, int ranks) const {
    return has_blocks_ ? regions[rank] : regions[0].block(rank, ranks);
  }

  /// These fill the copy, if there is one, and empty it.
  void pack() const { convert(true); }
  void unpack() const { convert(false); }
  void pack_block(int rank, int ranks) const { convert_block(rank, ranks, true); }
  void unpack_block(int rank, int ranks) const { convert_block(rank, ranks, false); }
  bool trim() { return copy_.trim(); }

  std::vector<Region> regions;

 private:
  void convert(bool packs) const;
  void convert_block(int rank, int ranks, bool packs) const;

  bool has_blocks_ = false;
  bool is_copied_ = false;
  bool has_layouts_ = false;
  std::byte* data_ = nullptr;
  std::vector<std::uint64_t> counts_;
  std::vector<std::uint64_t> offsets_;
  std::vector<const tutti_layout*> layouts_;
  Scratch copy_;
};

}  // namespace tutti::mpi

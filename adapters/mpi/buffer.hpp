// One side of a call that moves data, as bytes: in the program's memory if they lie plainly there, and
// otherwise in a packed copy. Ranks may differ in which, since tutti sees only the bytes.
#pragma once

#include <cstdlib>
#include <memory>
#include <span>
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

/// Elements of one type.
struct Region {
  [[nodiscard]] bool is_plain() const {
    return bytes == 0 || (type.plain && (count == 1 || type.extent == type.size));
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

/// As many bytes as both have. The rest of `to` stays as it is. False if MPI refuses, or memory is short.
bool copy_region(const Region& from, const Region& to);

/// A region for each rank, and the counts and offsets that tutti gets for them.
struct Blocks {
  std::vector<Region> regions;
  std::vector<std::uint64_t> counts;
  std::vector<std::uint64_t> offsets;
};

class Buffer {
 public:
  /// The side that a rank lacks.
  Buffer() = default;
  explicit Buffer(const Region& whole) : regions_(&whole, 1) {}
  explicit Buffer(Blocks& blocks) : regions_(blocks.regions), blocks_(&blocks) {}

  [[nodiscard]] bool is_valid() const {
    for (const Region& region : regions_) {
      if (region.bytes < 0) return false;
    }
    return true;
  }
  /// Decides where the bytes are; with `copies`, in a copy. False if memory is short.
  bool place(bool copies) {
    if (blocks_ != nullptr || copies || (!regions_.empty() && !regions_[0].is_plain()))
      return place_slowly(copies);
    if (!regions_.empty()) data_ = reinterpret_cast<std::byte*>(regions_[0].address + regions_[0].type.start);
    return true;
  }
  /// Fills the copy, if there is one, and empties it. False if MPI refuses.
  [[nodiscard]] bool read() const { return !copy_ || convert(true); }
  /// Only that of one rank, of `ranks`.
  [[nodiscard]] bool read_block(int rank, int ranks) const {
    return !copy_ || convert_block(rank, ranks, true);
  }
  [[nodiscard]] bool write_block(int rank, int ranks) const {
    return !copy_ || convert_block(rank, ranks, false);
  }
  [[nodiscard]] bool write() const { return !copy_ || convert(false); }

  /// That of one rank, of `ranks`.
  [[nodiscard]] Region block(int rank, int ranks) const;
  [[nodiscard]] std::byte* data() const { return data_; }
  /// Null unless it has blocks.
  [[nodiscard]] const std::uint64_t* counts() const {
    return blocks_ != nullptr ? blocks_->counts.data() : nullptr;
  }
  [[nodiscard]] const std::uint64_t* offsets() const {
    return blocks_ != nullptr ? blocks_->offsets.data() : nullptr;
  }

 private:
  bool place_slowly(bool copies);
  [[nodiscard]] bool convert(bool packs) const;
  [[nodiscard]] bool convert_block(int rank, int ranks, bool packs) const;

  std::span<const Region> regions_;
  Blocks* blocks_ = nullptr;
  std::byte* data_ = nullptr;
  Memory copy_;
};

}  // namespace tutti::mpi

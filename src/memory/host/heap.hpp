// The process's heap of shared buffers: one sparse file, which each peer on the host maps to read from.
//
// A forked child gets a private copy of the program's buffers, at the same addresses. It cannot be made on
// write, since the parent must go on writing to the pages that its peers read.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/types.hpp"
#include "memory/host/mapping.hpp"

namespace tutti::core {

class Heap {
 public:
  static Heap& instance() { return per_process<Heap>(); }

  std::byte* allocate(std::size_t bytes);
  /// False if `memory` is not a live allocation of this heap.
  bool free(const std::byte* memory);

  /// Whether `memory` lies in the heap of a process that this one was forked from.
  static bool is_inherited(const void* memory);

  /// Where `bytes` lie in the file, if they do. It takes no lock.
  [[nodiscard]] std::optional<std::size_t> offset_of(Bytes bytes) const {
    const std::byte* base = base_.load(std::memory_order_acquire);
    const auto offset =
        reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(base);
    if (base == nullptr || offset >= mapping_.size() || bytes.size() > mapping_.size() - offset)
      return std::nullopt;
    return offset;
  }

  const Fd& file();

 private:
  using Extents = std::map<std::size_t, std::size_t>;  ///< Offset to length.

  static bool copy_at_forks() noexcept;
  static const bool copies_at_forks_;
  /// The program's buffers, at their offsets.
  [[nodiscard]] Mapping private_copy() const;
  void map();
  void trim_pool();

  std::mutex mutex_;
  Fd file_;
  Mapping mapping_;
  /// Published once `mapping_` is set, which never changes again.
  std::atomic<std::byte*> base_ = nullptr;
  const Heap* inherited_ = nullptr;
  std::unordered_map<std::size_t, std::size_t> live_;  ///< Offset to length.
  Extents pooled_;                                     ///< Free, with their pages in place.
  Extents unused_;                                     ///< Free, and perhaps without pages.
  std::size_t pooled_bytes_ = 0;
};

/// A peer's heap, mapped as far as it has been used.
class HeapView {
 public:
  explicit HeapView(Fd file) : file_(std::move(file)) {}

  /// Null if the range is not inside the peer's heap.
  const std::byte* find(std::size_t offset, std::size_t bytes) {
    if (offset <= known_size_ && bytes <= known_size_ - offset) [[likely]]
      return base_ + offset;
    return grow_and_find(offset, bytes);
  }

 private:
  const std::byte* grow_and_find(std::size_t offset, std::size_t bytes);

  Fd file_;
  /// Older, smaller ones stay, since pointers into them may be in use.
  std::vector<Mapping> mappings_;
  const std::byte* base_ = nullptr;
  std::size_t known_size_ = 0;
};

}  // namespace tutti::core

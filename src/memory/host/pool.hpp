// Scratch buffers that are reused, so that calls in steady state allocate nothing. Not thread-safe.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "base/types.hpp"
#include "memory/host/mapping.hpp"

namespace tutti::core {

class Pool {
 public:
  /// Aligned to a cache line.
  std::byte* take(std::size_t bytes) {
    std::byte*& first = free_[size_class(bytes)];
    if (first == nullptr) [[unlikely]]
      return carve(std::size_t{1} << size_class(bytes));
    std::byte* buffer = first;
    std::memcpy(static_cast<void*>(&first), buffer, sizeof first);
    return buffer;
  }

  /// `bytes` as given to `take`.
  void give(std::byte* buffer, std::size_t bytes) {
    std::byte*& first = free_[size_class(bytes)];
    std::memcpy(buffer, static_cast<const void*>(&first), sizeof first);
    first = buffer;
  }

 private:
  static std::size_t size_class(std::size_t bytes) {
    return static_cast<std::size_t>(std::bit_width(std::max(bytes, cache_line) - 1));
  }
  std::byte* carve(std::size_t bytes);

  /// A free buffer starts with the address of the next of its size.
  std::array<std::byte*, 64> free_{};
  std::vector<Mapping> slabs_;
  std::size_t slab_used_ = 0;
};

}  // namespace tutti::core

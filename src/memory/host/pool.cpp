#include "memory/host/pool.hpp"

namespace tutti::core {

std::byte* Pool::carve(std::size_t bytes) {
  // Untouched pages cost nothing, so one slab nearly always serves for good.
  constexpr std::size_t slab_size = 64 * MiB;
  if (slabs_.empty() || slabs_.back().size() - slab_used_ < bytes) {
    slabs_.reserve(16);
    slabs_.emplace_back(std::max(bytes, slab_size));
    slab_used_ = 0;
  }
  return slabs_.back().data() + std::exchange(slab_used_, slab_used_ + bytes);
}

}  // namespace tutti::core

#include "memory/host/heap.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// Two lines, since processors fetch them in pairs: neighbouring buffers then share none.
constexpr std::size_t granule = 2 * cache_line;
/// Freed memory beyond this goes back to the kernel.
constexpr std::size_t pool_limit = 256 * MiB;

using Extents = std::map<std::size_t, std::size_t>;

/// The latest heap to have been mapped, in this process or before a fork.
std::atomic<const Heap*> latest_heap = nullptr;

std::size_t physical_memory() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

/// First fit.
std::optional<std::size_t> take(Extents& extents, std::size_t bytes) {
  const auto found =
      std::ranges::find_if(extents, [&](const auto& extent) { return extent.second >= bytes; });
  if (found == extents.end()) return std::nullopt;
  const auto [offset, length] = *found;
  extents.erase(found);
  if (length > bytes) extents.emplace(offset + bytes, length - bytes);
  return offset;
}

void give(Extents& extents, std::size_t offset, std::size_t bytes) {
  auto next = extents.lower_bound(offset);
  if (next != extents.end() && next->first == offset + bytes) {
    bytes += next->second;
    next = extents.erase(next);
  }
  if (next != extents.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
    std::prev(next)->second += bytes;
  } else {
    extents.emplace(offset, bytes);
  }
}

}  // namespace

const Fd& Heap::file() {
  const std::scoped_lock lock(mutex_);
  if (!file_) file_ = make_shared_file("tutti-heap");
  return file_;
}

void Heap::map() {
  // Twice the host's memory leaves room for fragmentation. Of a limited address space, the program and the
  // peers' heaps need the most.
  const std::size_t most = address_space_limit().value_or(SIZE_MAX) / 4 / MiB * MiB;
  for (std::size_t bytes = std::min(2 * physical_memory(), most); mapping_.data() == nullptr; bytes /= 2) {
    try {
      mapping_ = Mapping(file_, bytes, true);
    } catch (const Error&) {
      if (bytes < 64 * MiB) throw;
    }
  }
  unused_.emplace(0, mapping_.size());
  base_.store(mapping_.data(), std::memory_order_release);
  inherited_ = latest_heap.load();
  latest_heap = this;
}

bool Heap::is_inherited(const void* memory) {
  for (const Heap* heap = latest_heap; heap != nullptr; heap = heap->inherited_) {
    if (heap != &instance() && heap->offset_of({static_cast<const std::byte*>(memory), 1})) return true;
  }
  return false;
}

Mapping Heap::private_copy() const {
  std::size_t end = 0;
  for (const auto& [offset, bytes] : live_) end = std::max(end, offset + bytes);
  Mapping copy = end == 0 ? Mapping() : Mapping(end);
  for (const auto& [offset, bytes] : live_)
    std::memcpy(copy.data() + offset, mapping_.data() + offset, bytes);
  return copy;
}

/// vfork and posix_spawn, and so system and popen, run no such handlers.
bool Heap::copy_at_forks() noexcept {
  // Of the fork in progress, which holds the heap's lock.
  struct Fork {
    Heap* heap = nullptr;
    Mapping copy;
  };
  static auto* const current = new Fork;  // NOLINT(bugprone-unhandled-exception-at-new)
  const auto before = [] {
    Heap& heap = instance();
    heap.mutex_.lock();
    current->heap = &heap;
    try {
      current->copy = heap.private_copy();
    } catch (const Error& error) {
      log(LogLevel::warn, "the forked child gets no copy of the shared buffers, and must not touch them: {}",
          error.what());
    }
  };
  const auto in_parent = [] {
    current->copy = {};
    current->heap->mutex_.unlock();
  };
  const auto in_child = [] {
    if (const Mapping& shared = current->heap->mapping_; shared.data() != nullptr)
      shared.replace_pages(std::move(current->copy));
    current->heap->mutex_.unlock();
  };
  // In this order, so that a fork takes the heap's lock before that of the descriptors, as `file` does.
  watch_forks();
  return pthread_atfork(before, in_parent, in_child) == 0;
}

// At loading, so that the program's own handlers run before the copy is made and after the child has it.
const bool Heap::copies_at_forks_ = copy_at_forks();

std::byte* Heap::allocate(std::size_t bytes) {
  file();
  const std::scoped_lock lock(mutex_);
  if (mapping_.data() == nullptr) map();
  if (bytes > physical_memory()) {
    fail(Status::system, "cannot allocate {}: this host has {} MiB", size_text(bytes),
         physical_memory() / MiB);
  }
  bytes = (std::max<std::size_t>(bytes, 1) + granule - 1) / granule * granule;
  auto offset = take(pooled_, bytes);
  if (offset) {
    pooled_bytes_ -= bytes;
  } else {
    offset = take(unused_, bytes);
    if (!offset) {
      fail(Status::system, "cannot allocate {}: the heap of shared buffers is full{}", size_text(bytes),
           address_space_limit() ? " (it gets a quarter of `ulimit -v`)" : "");
    }
    try {
      reserve_pages(file_, *offset, bytes);
    } catch (const Error&) {
      give(unused_, *offset, bytes);
      throw;
    }
  }
  live_.emplace(*offset, bytes);
  return mapping_.data() + *offset;
}

bool Heap::free(const std::byte* memory) {
  const auto offset = offset_of({memory, 1});
  const std::scoped_lock lock(mutex_);
  const auto found = offset ? live_.find(*offset) : live_.end();
  if (found == live_.end()) return false;
  give(pooled_, found->first, found->second);
  pooled_bytes_ += found->second;
  live_.erase(found);
  trim_pool();
  return true;
}

void Heap::trim_pool() {
  while (pooled_bytes_ > pool_limit) {
    const auto [offset, bytes] = *pooled_.rbegin();
    pooled_.erase(offset);
    pooled_bytes_ -= bytes;
    release_pages(file_, offset, bytes);
    give(unused_, offset, bytes);
  }
}

const std::byte* HeapView::grow_and_find(std::size_t offset, std::size_t bytes) {
  const std::size_t size = file_ ? file_size(file_) : 0;
  if (offset > size || bytes > size - offset) return nullptr;
  if (mappings_.empty() || mappings_.back().size() < size) {
    const std::size_t room =
        address_space_limit() ? std::bit_ceil(size) : std::max(4 * std::bit_ceil(size), 256 * MiB);
    base_ = mappings_.emplace_back(file_, room, false).data();
  }
  known_size_ = size;
  return base_ + offset;
}

}  // namespace tutti::core

// Tells a device's pointer, or a wild one, from the host's before it is used.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace tutti::core {
namespace detail {

/// Devices reserve addresses in units of this size, so a region is either theirs or the host's.
inline constexpr int region_bits = 21;
inline std::array<std::atomic<std::uint32_t>, 4096> readable_regions{};

/// Requeueing no waiters reads the word and does nothing else, and no sandbox forbids futexes.
[[gnu::noinline]] inline bool ask_if_readable(const std::byte* address) {
  const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(address) / 4 * 4;
  std::uint32_t other = 0;
  return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &other, 0) >= 0 || errno != EFAULT;
}

}  // namespace detail

/// The kernel is asked once for a region, so an address that has become unreadable since may pass.
inline bool seems_readable(const std::byte* address) {
  const std::uintptr_t region = reinterpret_cast<std::uintptr_t>(address) >> detail::region_bits;
  std::atomic<std::uint32_t>& known = detail::readable_regions[region % detail::readable_regions.size()];
  const auto mark = static_cast<std::uint32_t>(region / detail::readable_regions.size() + 1);
  if (known.load(std::memory_order_relaxed) == mark) [[likely]]
    return true;
  if (!detail::ask_if_readable(address)) return false;
  known.store(mark, std::memory_order_relaxed);
  return true;
}

}  // namespace tutti::core

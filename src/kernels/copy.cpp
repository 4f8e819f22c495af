// Copies that bypass the caches.
#include "kernels/targets.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "kernels/formats-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

void stream_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  using D = hn::ScalableTag<std::uint64_t>;
  for (std::size_t at = 0; at < bytes; at += cache_line) {
#pragma GCC unroll 8
    for (std::size_t part = 0; part < cache_line; part += bytes_of<D>) {
      stream(D(), load(D(), from + at + part), to + at + part);
    }
  }
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(stream_lines);

void stream_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  // Streaming part of a cache line is slower than storing it.
  const std::size_t head = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  const std::size_t tail = (bytes - head) % cache_line;
  if (head > 0) std::memcpy(to, from, head);
  HWY_DYNAMIC_DISPATCH(stream_lines)(to + head, from + head, bytes - head - tail);
  if (tail > 0) std::memcpy(to + bytes - tail, from + bytes - tail, tail);
  hwy::FlushStream();
}

}  // namespace tutti::core
#endif

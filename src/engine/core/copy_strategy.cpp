#include "engine/core/copy_strategy.hpp"

namespace tutti::core {
namespace {

/// Calls copy(whether to stream).
void copy_on_timer(MethodTimer& timer, std::size_t bytes, const auto& copy) {
  const MethodTimer::Method method = timer.next();
  const Clock::time_point start = Clock::now();
  copy(method == MethodTimer::Method::other);
  const Duration time = Clock::now() - start;
  // Only the writer is timed, but streamed bytes are slower to read too.
  timer.record(method, bytes, method == MethodTimer::Method::other ? time * 3 / 2 : time);
}

}  // namespace

Sent CopyStrategy::carry(MethodTimer& timer, ShmLink& link, Header header, Bytes bytes,
                         const SendOptions& options) {
  // Smaller parts cost more in frames than they gain.
  constexpr std::size_t usual_part = 32 * KiB;
  const std::size_t size = std::min(bytes.size(), link.frame_limit());
  Loan none = 0;
  const SendBuffer room = link.claim(size, none);
  if (room.data == nullptr) return link.send(header, {&bytes, 1}, Lending::never);
  const std::size_t part = options.in_parts && !options.workers.are_several() ? usual_part : size;
  const auto fill = [&](bool stream) {
    for (std::size_t sent = 0, filled = 0; filled < size;) {
      const std::size_t length = size - filled < part + part / 2 ? size - filled : part;
      const auto copy = [&] {
        options.workers.copy(room.data + filled, bytes.data() + filled, length, stream);
      };
      if (options.unlocker != nullptr) {
        const auto claim = link.keep_claim();
        options.unlocker->run(length, copy);
      } else {
        copy();
      }
      filled += length;
      if (!link.commit(header, room, sent, filled)) continue;
      header.size -= static_cast<std::uint32_t>(filled - sent);
      sent = filled;
    }
  };
  const bool may_stream =
      options.direction == Direction::flood || (options.direction == Direction::one_way && room.is_cold);
  may_stream ? copy_on_timer(timer, size, fill) : fill(false);
  return {true, size};
}

void CopyStrategy::post(std::byte* to, Bytes bytes, const Workers& workers, Unlocker& unlocker) {
  const auto fill = [&](bool stream) {
    unlocker.run(bytes.size(), [&] { workers.copy(to, bytes.data(), bytes.size(), stream); });
  };
  bytes.size() < least_bytes ? fill(false) : copy_on_timer(boards_timer_, bytes.size(), fill);
}

}  // namespace tutti::core

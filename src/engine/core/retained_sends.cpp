#include "engine/core/retained_sends.hpp"

#include <algorithm>

namespace tutti::core {

Sent RetainedSends::send(StreamLink& link, const Header& header, std::span<const Bytes> pieces,
                         const void* owner) {
  // Each release looks at all of them, so small sends are better copied at once.
  constexpr std::size_t least_bytes = 8 * KiB;
  constexpr std::size_t most_sends = 256;
  if (header.size < least_bytes) return link.send(header, pieces, Lending::never);
  sends_.reserve(most_sends);
  if (sends_.size() == most_sends) {
    sends_.front().link->release(sends_.front().from, sends_.front().to);
    sends_.erase(sends_.begin());
  }
  const Sent sent = link.send_retaining(header, pieces);
  if (!sent.accepted) return sent;
  Send send{&link, owner, link.position() - sent.bytes, link.position(), UINTPTR_MAX, 0};
  for (std::size_t left = sent.bytes; left > 0; pieces = pieces.subspan(1)) {
    const auto address = reinterpret_cast<std::uintptr_t>(pieces.front().data());
    const std::size_t bytes = std::min(pieces.front().size(), left);
    send.lowest = std::min(send.lowest, address);
    send.end = std::max(send.end, address + bytes);
    left -= bytes;
  }
  sends_.push_back(send);
  return sent;
}

void RetainedSends::release_where(Bytes memory, const void* owner) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  std::erase_if(sends_, [&](const Send& send) {
    if (send.owner == owner || (send.lowest < address + memory.size() && address < send.end)) {
      send.link->release(send.from, send.to);
      return true;
    }
    return send.link->is_acknowledged(send.to);
  });
}

}  // namespace tutti::core

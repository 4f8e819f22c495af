// The frame that announces a point-to-point message, as both ends read it.
#pragma once

#include "engine/core/request.hpp"

namespace tutti::core {

/// In an offer's `call`, above its type: it took credit; it needs an accept.
inline constexpr std::uint32_t charged = 1 << 4;
inline constexpr std::uint32_t needs_accept = 1 << 5;
/// Above those is the `content_field`.
inline constexpr int content_shift = 6;

inline std::uint32_t type_and_content(const Shape& shape) {
  return static_cast<std::uint32_t>(index_of(shape.type) | index_of(shape.op) << content_shift);
}

/// A receive takes a whole number of its elements, or of those that it takes its bytes for.
inline std::size_t unit_of(const Shape& shape) {
  return std::max(shape.element_size, size_of(shape.content()));
}

/// Of a message that an offer cannot carry whole. More would only delay the accept.
inline constexpr std::size_t offered_start = 16 * KiB;
/// A staged send is over while its last buffers are still in flight, which would flatter smaller ones.
inline constexpr std::size_t least_single_copy = MiB;
/// Below this, waiting for an accept would take up to a fifth of the time.
inline constexpr std::size_t push_limit = least_single_copy;

/// The bytes of the body that follow an offer without an accept.
inline std::uint64_t pushed_after(const Header& offer) {
  return (offer.call() & needs_accept) != 0 ? 0 : offer.extent - offer.size;
}

/// What is left of the buffer that the transfer has reached.
inline std::span<std::byte> rest_of_buffer(Request& request) {
  Request::Transfer& transfer = request.transfer;
  const std::size_t element_size = request.call.shape.element_size;
  for (;; ++transfer.piece) {
    const Piece& piece = request.call.pieces[transfer.piece];
    const std::uint64_t offset = transfer.moved - piece.start * element_size;
    // An offer may have carried several pieces.
    if (offset >= piece.count * element_size && transfer.piece + 1 < request.call.pieces.size()) continue;
    std::byte* data = piece.out != nullptr ? piece.out : const_cast<std::byte*>(piece.in);
    return {data + offset, piece.count * element_size - offset};
  }
}

inline bool matches(const Request& receive, Rank source, const Header& offer) {
  return (receive.call.peer < 0 || receive.call.peer == source) &&
         (receive.call.tag < 0 || static_cast<std::uint32_t>(receive.call.tag) == offer.tag);
}

/// Bytes can be received as anything, and anything as bytes.
inline bool types_agree(Type sent, Type received) {
  const auto is_raw = [](Type type) { return is_one_of(type, Type::uint8, Type::opaque); };
  return sent == received || is_raw(sent) || is_raw(received);
}

}  // namespace tutti::core

// A packet is one message of libfabric's, in memory of tutti's own that can be registered once.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <cstddef>

#include "net/crypto.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// What travels in front of a frame's payload.
struct OfiLabel {
  /// Anyone can send to an endpoint. This shows that a rank of the job made the rest of the label, for this
  /// receiver and a payload of this size.
  Mac::Tag tag;
  /// Counts the link's frames from 1. Zero marks a receipt, which answers a goodbye and has no frame.
  std::uint64_t number;
  /// The frames that its sender has had over this link. A peer may leave before their sends have completed.
  std::uint64_t acknowledged;
  Rank source;
  Header header;
};
static_assert(sizeof(OfiLabel) == 64);

/// The payload follows it, on a cache line of its own.
struct alignas(cache_line) Packet {
  [[nodiscard]] std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }

  fi_context2 context;  ///< The provider's, while it has the packet. A completion gives its address.
  Packet* next;
  void* registration;  ///< libfabric's "descriptor"; null if the provider needs none.
  std::size_t room;    ///< For the payload.
  std::size_t size;    ///< Of the payload.
  Rank destination;    ///< Negative while it waits for an arrival.
  std::array<std::byte, 28> unused;
  OfiLabel label;
};
static_assert(offsetof(Packet, context) == 0 && offsetof(Packet, label) + sizeof(OfiLabel) == sizeof(Packet));

}  // namespace tutti::core

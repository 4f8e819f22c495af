// How the descriptors of shared memory get from one rank of a host to another: through its listener.
#pragma once

#include "base/wait.hpp"
#include "transport/connect/handshake.hpp"

namespace tutti::core {

/// From the host's first rank, whose background thread answers. Empty if that rank has none, or has gone.
/// Throws if this process cannot take the descriptor.
Fd fetch_segment(const Credentials& own, Rank first, const Address& address, const Deadline& deadline);

/// Sends this process's heap, and waits for nothing. The peer says in the segment whether it has got it.
void offer_heap(const Credentials& own, Rank peer, const Address& address) noexcept;

/// Says once why ranks of this host talk through sockets.
void warn_no_sharing(std::string_view cause);

}  // namespace tutti::core

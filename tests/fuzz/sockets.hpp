// The only sockets that a target can reach. An input may spell any address or host name.
#pragma once

#include <array>

#include "net/socket.hpp"

namespace tutti::fuzz {

/// A local address that this program may listen on. Connecting to any other is refused.
const core::Address& own_address();

/// For a local listener that the target itself has opened elsewhere.
core::Fd connect_to_own(const core::Address& address);

std::array<core::Fd, 2> socket_pair();
/// Sends as much as the socket takes, and then ends the stream.
void send_and_end(const core::Fd& socket, std::string_view bytes);

}  // namespace tutti::fuzz

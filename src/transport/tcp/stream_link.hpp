// A link over a stream socket: TCP, or a local socket where memory could not be shared.
#pragma once

#include <memory>

#include "net/tls_socket.hpp"
#include "transport/link_abilities.hpp"

namespace tutti::core {

std::unique_ptr<Link> make_stream_link(TlsSocket socket);

}  // namespace tutti::core

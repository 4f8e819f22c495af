// Talking to another program's server, within a deadline.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/wait.hpp"
#include "net/socket.hpp"

namespace tutti::core {

/// Empty, with the reason added to `attempts`, if it fails.
Fd connect_within(const Address& address, const Deadline& deadline, std::string& attempts);
void note_attempt(std::string& attempts, const Address& address, std::string_view outcome);
/// Tries each address of HOST:PORT once, and throws if none answers.
Fd connect_to_server(const std::string& address, std::string_view server, const Deadline& deadline);

// Both leave the socket's mode alone, since it may be shared. They fail if it closes or the deadline passes.
bool send_all(const Fd& socket, std::string_view text, const Deadline& deadline);
std::optional<std::string> receive_exactly(const Fd& socket, std::size_t bytes, const Deadline& deadline);

}  // namespace tutti::core

#include "bootstrap/blocking_io.hpp"

#include <cerrno>

#include "base/error.hpp"

namespace tutti::core {

Fd connect_within(const Address& address, const Deadline& deadline, std::string& attempts) {
  constexpr Duration attempt_time = std::chrono::seconds(5);
  Fd socket = start_connect(address);
  if (!socket && is_out_of_descriptors()) fail_system("open a socket");
  int error = errno;
  if (socket)
    error = deadline.within(attempt_time).await(socket.get(), POLLOUT) ? connect_error(socket) : ETIMEDOUT;
  if (socket && error == 0) return socket;
  note_attempt(attempts, address, system_message(error));
  return {};
}

void note_attempt(std::string& attempts, const Address& address, std::string_view outcome) {
  attempts += fmt::format("{}{}: {}", attempts.empty() ? "" : "; ", address.text(), outcome);
}

Fd connect_to_server(const std::string& address, std::string_view server, const Deadline& deadline) {
  std::string attempts;
  for (const Address& resolved : Address::resolve(address)) {
    if (Fd socket = connect_within(resolved, deadline, attempts)) return socket;
  }
  fail(Status::system, "cannot reach {} ({})", server, attempts);
}

bool send_all(const Fd& socket, std::string_view text, const Deadline& deadline) {
  while (!text.empty()) {
    const ssize_t sent = send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      text.remove_prefix(static_cast<std::size_t>(sent));
    } else if (!would_block() || !deadline.await(socket.get(), POLLOUT)) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> receive_exactly(const Fd& socket, std::size_t bytes, const Deadline& deadline) {
  std::string text(bytes, '\0');
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t got = recv(socket.get(), text.data() + done, bytes - done, MSG_DONTWAIT);
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (got == 0 || !would_block() || !deadline.await(socket.get(), POLLIN)) {
      return std::nullopt;
    }
  }
  return text;
}

}  // namespace tutti::core

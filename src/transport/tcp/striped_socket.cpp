#include "transport/tcp/striped_socket.hpp"

#include <algorithm>

#include "net/tcp_state.hpp"

namespace tutti::core {

StripedSocket::StripedSocket(TlsSocket first) : first_(std::move(first)) { first_.read_ahead(); }

std::size_t StripedSocket::outgoing() const {
  const auto missing = std::ranges::find_if(out_.further, [](const TlsSocket& one) { return !one.fd(); });
  return 1 + static_cast<std::size_t>(missing - out_.further.begin());
}

bool StripedSocket::add(TlsSocket socket, std::size_t index, bool is_outgoing) {
  std::vector<TlsSocket>& further = (is_outgoing ? out_ : in_).further;
  if (further.size() < index) further.resize(index);
  if (further[index - 1].fd()) return false;
  socket.read_ahead();
  further[index - 1] = std::move(socket);
  return true;
}

ssize_t StripedSocket::send(std::uint64_t position, std::span<const iovec> runs) {
  const std::size_t index = out_.index_at(position);
  TlsSocket& socket = index == 0 ? first_ : out_.further[index - 1];
  // A plain send is quicker than a gathering one.
  return runs.size() == 1
             ? socket.send(Bytes(static_cast<const std::byte*>(runs[0].iov_base), runs[0].iov_len))
             : socket.send(runs);
}

ssize_t StripedSocket::receive(std::uint64_t position, std::span<std::byte> to) {
  const std::size_t index = in_.index_at(position);
  to = to.first(std::min(to.size(), in_.run_from(position)));
  if (index == 0) return first_.receive(to);
  if (index <= in_.further.size() && in_.further[index - 1].fd()) return in_.further[index - 1].receive(to);
  // It has been accepted, and is on its way from the background thread.
  errno = EAGAIN;
  return -1;
}

bool StripedSocket::flush_all() {
  bool is_flushed = first_.flush();
  for (TlsSocket& socket : out_.further) {
    if (!is_flushed && !would_block()) return false;
    const bool was_flushed = std::exchange(is_flushed, socket.flush());
    if (is_flushed && !was_flushed) errno = EAGAIN;
    is_flushed &= was_flushed;
  }
  return is_flushed;
}

std::size_t StripedSocket::unconfirmed() const {
  std::size_t bytes = 0;
  for_each([&](const TlsSocket& socket) { bytes += socket.bytes_unsent() + bytes_unconfirmed(socket.fd()); });
  return bytes;
}

bool StripedSocket::is_stalled() const {
  const auto stalls = [](const TlsSocket& socket) { return socket.fd() && has_stalled(socket.fd()); };
  return stalls(first_) || std::ranges::any_of(out_.further, stalls);
}

}  // namespace tutti::core

// A connected socket that never blocks, and that may speak TLS for a while or for good.
//
// `send`, `receive` and `flush` answer as system calls do. Under TLS, errno is `tls_error` if the peer has
// another key, speaks no TLS, or has had its bytes changed on the way.
#pragma once

#include <sys/uio.h>

#include <cerrno>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/types.hpp"
#include "net/socket.hpp"

namespace tutti::core {

inline constexpr int tls_error = EBADMSG;

class TlsSocket {
 public:
  /// The secret that a caller with this identity must have; nothing if no such caller is welcome.
  using SecretFinder = std::function<std::optional<std::string>(std::string_view identity)>;

  explicit TlsSocket(Fd socket = {});
  TlsSocket(TlsSocket&&) noexcept;
  TlsSocket& operator=(TlsSocket&&) noexcept;
  ~TlsSocket();

  [[nodiscard]] const Fd& fd() const { return socket_; }
  /// Of one without TLS.
  Fd release() { return std::move(socket_); }

  // The identity travels in clear. The key of the handshake derives from it and the secret.
  void start_tls(std::string identity, std::string secret);
  void accept_tls(SecretFinder find_secret);
  /// Whether the handshake is over. If not, errno says why, and it goes on when the socket is readable.
  /// Sending and receiving start with this.
  bool shake_hands();
  /// From now on bytes travel as they are. Each end calls it after the last bytes that it expects under TLS.
  void end_tls();
  /// For much traffic, after the handshake: it spends memory to save system calls. Then TLS cannot end, and
  /// `poll` shows new bytes only after a `receive` that has given fewer than were asked for.
  void read_ahead();

  [[nodiscard]] bool is_encrypted() const { return tls_ != nullptr; }
  /// Whether the peer has the key, or a recording of one who had.
  [[nodiscard]] bool has_shown_key() const;
  /// The caller's. Only under TLS.
  [[nodiscard]] const std::string& identity() const;

  /// Under TLS, some of what it has taken may wait for `flush`.
  ssize_t send(std::span<const iovec> parts) {
    if (tls_) return send_encrypted(parts);
    msghdr message{};
    message.msg_iov = const_cast<iovec*>(parts.data());
    message.msg_iovlen = parts.size();
    return sendmsg(socket_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  ssize_t send(Bytes bytes) {
    const iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
    return tls_ ? send_encrypted({&part, 1}) : send_raw(bytes);
  }
  bool flush() { return !tls_ || flush_encrypted(); }
  ssize_t receive(std::span<std::byte> to) {
    return tls_ ? receive_encrypted(to) : recv(socket_.get(), to.data(), to.size(), MSG_DONTWAIT);
  }

  /// Those that wait for `flush`, as they will be on the wire.
  [[nodiscard]] std::size_t bytes_unsent() const;

 private:
  class Tls;

  ssize_t send_raw(Bytes bytes) {
    return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  ssize_t send_encrypted(std::span<const iovec> parts);
  bool flush_encrypted();
  ssize_t receive_encrypted(std::span<std::byte> to);
  ssize_t fail_tls();

  Fd socket_;
  std::unique_ptr<Tls> tls_;
};

}  // namespace tutti::core

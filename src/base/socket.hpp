// Addresses and non-blocking stream sockets, both TCP and abstract Unix ones.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.hpp"

namespace tutti::core {

class Address {
 public:
  /// "@name" for an abstract Unix socket, else "host:port" or "[IPv6]:port". Throws if there is none.
  static std::vector<Address> resolve(std::string_view text);
  /// A name in this network namespace that nobody can guess, and that leaves no file.
  static Address random_local();
  static Address loopback();
  /// Every interface, in both families where the host has IPv6.
  static Address wildcard();
  static Address bound_to(const Fd& socket);
  /// The addresses of the interfaces that are up, IPv4 first. `filter` lists names, starts of names or
  /// addresses, most wanted first; with none, all but loopback count.
  static std::vector<Address> of_interfaces(std::string_view filter);

  [[nodiscard]] bool is_local() const { return storage_.ss_family == AF_UNIX; }
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] Address with_port(std::uint16_t port) const;
  /// Numeric, without the port.
  [[nodiscard]] std::string host() const;
  /// What `resolve` reads.
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t length() const { return length_; }

 private:
  Address(const void* raw, socklen_t length);

  sockaddr_storage storage_{};
  socklen_t length_;
};

/// Both zero: any free port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

/// On the address's own port, or if that is zero on the first free one of `ports`.
Fd listen_on(const Address& address, PortRange ports = {});

/// Empty, with errno set, if no connection is waiting or it cannot be taken.
Fd accept_from(const Fd& listener);

/// Empty, with errno set, if it fails at once. Once the socket is writable, ask `connect_error`.
Fd start_connect(const Address& address);
int connect_error(const Fd& socket);

/// Whether errno only says "not now".
bool would_block();

}  // namespace tutti::core

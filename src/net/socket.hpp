// Addresses and non-blocking stream sockets, both TCP and abstract Unix ones.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/process.hpp"
#include "base/types.hpp"

namespace tutti::core {

class Address {
 public:
  Address(const void* raw, socklen_t length);
  /// "@name" for an abstract Unix socket, else "host:port" or "[IPv6]:port". Throws if there is none.
  static std::vector<Address> resolve(std::string_view text);
  /// Nothing unless it is "@name".
  static std::optional<Address> local(std::string_view text);
  /// A name in this network namespace that nobody can guess, and that leaves no file.
  static Address random_local();
  /// IPv4's, unless the host has only IPv6's.
  static Address loopback();
  /// Every interface, in both families where the host has IPv6.
  static Address wildcard();
  static Address bound_to(const Fd& socket);
  /// The other end; nothing if the connection has broken.
  static std::optional<Address> peer_of(const Fd& socket);
  /// Those of `interfaces()`. `filter` lists names, starts of names, addresses, "ipv4" or "ipv6", most wanted
  /// first; with none, all but loopback count.
  static std::vector<Address> of_interfaces(std::string_view filter);

  [[nodiscard]] bool is_local() const { return storage_.ss_family == AF_UNIX; }
  [[nodiscard]] bool is_loopback() const;
  /// Whether a process of this host could listen on it, if its port were free.
  [[nodiscard]] bool is_of_this_host() const;
  /// Whether it is local, loopback, link-local or in a private range, so that the internet does not route it.
  [[nodiscard]] bool is_private() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] Address with_port(std::uint16_t port) const;
  /// Numeric, without the port.
  [[nodiscard]] std::string host() const;
  /// What `resolve` reads.
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t length() const { return length_; }

 private:
  sockaddr_storage storage_{};
  socklen_t length_;
};

/// One address of a network interface.
struct Interface {
  std::string name;
  Address address;
  bool inward;  ///< It seems to lead to no other host: a bridge for containers, or a link with no carrier.
};

/// Those that are up: inward ones last, and otherwise IPv4 first.
std::vector<Interface> interfaces();

/// On the address's own port, or if that is zero on the first free one of `ports`.
Fd listen_on(const Address& address, PortRange ports = {});

/// Empty, with errno set, if no connection is waiting or it cannot be taken.
Fd accept_from(const Fd& listener);

/// Empty, with errno set, if it fails at once. Once the socket is writable, ask `connect_error`.
Fd start_connect(const Address& address);
int connect_error(const Fd& socket);
/// After a connect has been refused: whether that was by ICMP. A firewall answers so; a host with no listener
/// answers with a reset.
bool was_rejected_by_icmp(const Fd& socket);

/// For a local socket: whether its other end is a process of this one's user.
bool leads_to_own_user(const Fd& socket);

/// Whether errno only says "not now".
bool would_block();
/// Whether errno says that the process, or the host, may open no more.
bool is_out_of_descriptors();
/// What `ulimit -n` shows.
std::size_t descriptor_limit();

/// Whether poll shows one of `events`, or an error, now.
bool is_ready(const Fd& socket, short events);

}  // namespace tutti::core

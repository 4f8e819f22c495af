#include "net/socket.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t name_offset = offsetof(sockaddr_un, sun_path) + 1;

void set_option(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

Fd open_socket(int family) {
  Fd fd = Fd::try_open([&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  // Accepted sockets inherit this from their listener.
  if (fd && family != AF_UNIX) set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  return fd;
}

bool is_inward(const ifaddrs& entry, const Address& address) {
  constexpr auto bridges = std::to_array<std::string_view>(
      {"docker", "br-", "podman", "cni", "virbr", "lxcbr", "lxdbr", "kube-", "nodelocaldns"});
  const std::string_view name = entry.ifa_name;
  return (entry.ifa_flags & IFF_RUNNING) == 0 || address.host().starts_with("169.254.") ||
         std::ranges::any_of(bridges, [&](std::string_view start) { return name.starts_with(start); });
}

bool is_wanted(const Interface& interface, std::string_view wanted) {
  const Address& address = interface.address;
  if (wanted.empty()) return !address.is_loopback();
  if (const std::string family = lower_case(wanted); family == "ipv4" || family == "ipv6")
    return !address.is_loopback() && (address.raw()->sa_family == AF_INET) == (family == "ipv4");
  return interface.name.starts_with(wanted) || address.host() == wanted;
}

}  // namespace

Address::Address(const void* raw, socklen_t length) : length_(length) { std::memcpy(&storage_, raw, length); }

std::optional<Address> Address::local(std::string_view text) {
  if (!text.starts_with('@') || text.size() < 2 || text.size() > sizeof(sockaddr_un::sun_path))
    return std::nullopt;
  sockaddr_un named{AF_UNIX, {}};
  text.substr(1).copy(&named.sun_path[1], text.size() - 1);
  return Address(&named, static_cast<socklen_t>(name_offset + text.size() - 1));
}

std::vector<Address> Address::resolve(std::string_view text) {
  if (const auto named = local(text)) return {*named};
  const std::size_t colon = text.rfind(':');
  const auto port = colon == std::string_view::npos ? std::nullopt : parse_number(text.substr(colon + 1));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    fail(Status::setting, "the address {} is not HOST:PORT, with a port from 1 to 65535", in_quotes(text));
  }
  std::string host(text.substr(0, colon));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    fail(Status::setting, "cannot resolve the host of the address {}: {}", in_quotes(text),
         gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<Address> addresses;
  for (; found != nullptr; found = found->ai_next) {
    addresses.push_back(
        Address(found->ai_addr, found->ai_addrlen).with_port(static_cast<std::uint16_t>(*port)));
  }
  return addresses;
}

Address Address::random_local() { return resolve("@tutti-" + random_text(24)).front(); }

Address Address::loopback() {
  const sockaddr_in ipv4{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  const sockaddr_in6 ipv6{AF_INET6, 0, 0, in6addr_loopback, 0};
  // Connecting a datagram socket sends nothing, and only asks for a route.
  const auto exists = [](const Address& address) {
    const Fd probe =
        Fd::try_open([&] { return socket(address.raw()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    return probe && connect(probe.get(), address.raw(), address.length()) == 0;
  };
  const Address usual(&ipv4, sizeof ipv4);
  const Address other(&ipv6, sizeof ipv6);
  return exists(usual) || !exists(other) ? usual : other;
}

Address Address::wildcard() {
  const sockaddr_in6 both{AF_INET6, 0, 0, in6addr_any, 0};
  const sockaddr_in only_ipv4{AF_INET, 0, {INADDR_ANY}, {}};
  return open_socket(AF_INET6) ? Address(&both, sizeof both) : Address(&only_ipv4, sizeof only_ipv4);
}

Address Address::bound_to(const Fd& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&storage), &length) != 0) {
    fail_system("read a socket's address");
  }
  return {&storage, length};
}

std::optional<Address> Address::peer_of(const Fd& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  if (getpeername(socket.get(), reinterpret_cast<sockaddr*>(&storage), &length) != 0) return std::nullopt;
  return Address(&storage, length);
}

std::vector<Interface> interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> all;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const Address address(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
      // A link-local address means nothing to a host that does not know which link.
      if ((entry->ifa_flags & IFF_UP) == 0 || address.host().starts_with("fe80:")) continue;
      all.push_back({entry->ifa_name, address, is_inward(*entry, address)});
    }
  }
  std::stable_partition(all.begin(), all.end(), [](const Interface& interface) { return !interface.inward; });
  return all;
}

std::vector<Address> Address::of_interfaces(std::string_view filter) {
  const std::vector<Interface> all = interfaces();
  std::vector<Address> addresses;
  for (const std::string_view wanted : filter.empty() ? std::vector{filter} : split(filter, ", ")) {
    for (const Interface& interface : all) {
      if (is_wanted(interface, wanted)) addresses.push_back(interface.address);
    }
  }
  if (!addresses.empty() || filter.empty()) return addresses;
  std::string present;
  for (const Interface& interface : all)
    present +=
        fmt::format("{}{} ({})", present.empty() ? "" : ", ", interface.name, interface.address.host());
  fail(Status::setting, "interface={} matches none of this host's: {}", in_quotes(filter), present);
}

bool Address::is_loopback() const { return !is_local() && (host().starts_with("127.") || host() == "::1"); }

bool Address::is_of_this_host() const {
  if (is_local()) return true;
  const Fd probe = open_socket(storage_.ss_family);
  const Address any_port = with_port(0);
  return bind(probe.get(), any_port.raw(), any_port.length()) == 0 || errno != EADDRNOTAVAIL;
}

bool Address::is_private() const {
  if (is_local()) return true;
  std::uint32_t ipv4 = reinterpret_cast<const sockaddr_in*>(&storage_)->sin_addr.s_addr;
  if (storage_.ss_family == AF_INET6) {
    const in6_addr& ipv6 = reinterpret_cast<const sockaddr_in6*>(&storage_)->sin6_addr;
    if (!IN6_IS_ADDR_V4MAPPED(&ipv6))
      return IN6_IS_ADDR_LOOPBACK(&ipv6) || IN6_IS_ADDR_LINKLOCAL(&ipv6) || (ipv6.s6_addr[0] & 0xfe) == 0xfc;
    ipv4 = ipv6.s6_addr32[3];
  }
  const auto is_in = [number = ntohl(ipv4)](std::uint32_t first, std::uint32_t second, int bits) {
    return (number ^ (first << 24 | second << 16)) >> (32 - bits) == 0;
  };
  return is_in(127, 0, 8) || is_in(169, 254, 16) || is_in(10, 0, 8) || is_in(172, 16, 12) ||
         is_in(192, 168, 16);
}

// The port lies at the same place in both families.
std::uint16_t Address::port() const {
  return is_local() ? 0 : ntohs(reinterpret_cast<const sockaddr_in*>(&storage_)->sin_port);
}

Address Address::with_port(std::uint16_t port) const {
  Address address = *this;
  if (!is_local()) reinterpret_cast<sockaddr_in*>(&address.storage_)->sin_port = htons(port);
  return address;
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> name{};
  getnameinfo(raw(), length_, name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
  return name.data();
}

std::string Address::text() const {
  if (is_local()) {
    const std::size_t letters = length_ > name_offset ? length_ - name_offset : 0;
    return "@" + std::string(reinterpret_cast<const char*>(&storage_) + name_offset, letters);
  }
  return storage_.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                                        : fmt::format("{}:{}", host(), port());
}

Fd listen_on(const Address& address, PortRange ports) {
  if (address.is_local() || address.port() != 0) ports = {address.port(), address.port()};
  for (int port = ports.first;; ++port) {
    const Address chosen = address.with_port(static_cast<std::uint16_t>(port));
    Fd listener = open_socket(address.raw()->sa_family);
    if (!listener) fail_system("open a socket");
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.raw()->sa_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener.get(), chosen.raw(), chosen.length()) == 0 && listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    if (const int error = errno; error != EADDRINUSE || port == ports.last) {
      fail(Status::system, "cannot listen on {}{}: {}", chosen.text(),
           port > ports.first ? ", nor on the rest of port_range" : "",
           system_message(error) + (error != EADDRINUSE || ports.first == 0 ? ""
                                    : address.port() != 0
                                        ? " (by another job, or a second rank 0?)"
                                        : " (port_range needs a port for each rank of a host)"));
    }
  }
}

Fd accept_from(const Fd& listener) {
  return Fd::try_open(
      [&] { return accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
}

Fd start_connect(const Address& address) {
  Fd socket = open_socket(address.raw()->sa_family);
  if (socket && connect(socket.get(), address.raw(), address.length()) != 0 && errno != EINPROGRESS)
    return {};
  return socket;
}

int connect_error(const Fd& socket) {
  int error = 0;
  socklen_t length = sizeof error;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
}

bool was_rejected_by_icmp(const Fd& socket) {
  msghdr message{};
  return !Address::bound_to(socket).is_local() && recvmsg(socket.get(), &message, MSG_ERRQUEUE) >= 0;
}

bool leads_to_own_user(const Fd& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

bool is_out_of_descriptors() { return errno == EMFILE || errno == ENFILE; }

std::size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

bool is_ready(const Fd& socket, short events) {
  pollfd wanted{socket.get(), events, 0};
  return poll(&wanted, 1, 0) > 0;
}

}  // namespace tutti::core

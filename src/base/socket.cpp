#include "base/socket.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>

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

}  // namespace

Address::Address(const void* raw, socklen_t length) : length_(length) { std::memcpy(&storage_, raw, length); }

std::vector<Address> Address::resolve(std::string_view text) {
  if (text.starts_with('@') && text.size() > 1 && text.size() <= sizeof(sockaddr_un::sun_path)) {
    sockaddr_un local{AF_UNIX, {}};
    text.substr(1).copy(&local.sun_path[1], text.size() - 1);
    return {Address(&local, static_cast<socklen_t>(name_offset + text.size() - 1))};
  }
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
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  return {&address, sizeof address};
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

std::vector<Address> Address::of_interfaces(std::string_view filter) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Address> addresses;
  std::string present;
  for (const std::string_view wanted : filter.empty() ? std::vector{filter} : split(filter, ", ")) {
    present.clear();
    for (const int family : {AF_INET, AF_INET6}) {
      for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
        const Address address(entry->ifa_addr,
                              family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
        // A link-local address means nothing to a host that does not know which link.
        if ((entry->ifa_flags & IFF_UP) == 0 || address.host().starts_with("fe80:")) continue;
        present += fmt::format("{}{} ({})", present.empty() ? "" : ", ", entry->ifa_name, address.host());
        const bool named = std::string_view(entry->ifa_name).starts_with(wanted) || address.host() == wanted;
        if (wanted.empty() ? !address.is_loopback() : named) addresses.push_back(address);
      }
    }
  }
  if (addresses.empty() && !filter.empty()) {
    fail(Status::setting, "interface={} matches none of this host's: {}", in_quotes(filter), present);
  }
  return addresses;
}

bool Address::is_loopback() const { return !is_local() && (host().starts_with("127.") || host() == "::1"); }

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
           system_message(error) +
               (error == EADDRINUSE && address.port() != 0 ? " (by another job, or a second rank 0?)" : ""));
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

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace tutti::core

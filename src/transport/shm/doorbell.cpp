#include "transport/shm/doorbell.hpp"

#include <array>
#include <cerrno>

#include "base/error.hpp"

namespace tutti::core {
namespace {

int datagram_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

}  // namespace

Doorbell::Doorbell()
    : own_(Fd::open("open a socket", datagram_socket)), sender_(Fd::open("open a socket", datagram_socket)) {
  const Address address = Address::random_local();
  if (bind(own_.get(), address.raw(), address.length()) != 0) fail_system("name a socket");
}

void Doorbell::clear() const {
  // A stranger that keeps ringing must not keep this thread here.
  constexpr unsigned most = 16;
  std::array<mmsghdr, most> messages{};
  recvmmsg(own_.get(), messages.data(), most, 0, nullptr);
}

bool Doorbell::ring(const Address& other) {
  const auto send = [&] { return sendto(sender_.get(), "", 1, MSG_NOSIGNAL, other.raw(), other.length()); };
  if (send() == 1) return true;
  if (errno != EAGAIN) return false;
  // Either the other's queue is full, or this socket's buffer is, with what stopped ranks have not taken.
  Fd fresh = Fd::try_open(datagram_socket);
  if (!fresh) return false;
  sender_ = std::move(fresh);
  return send() == 1 || errno == EAGAIN;
}

bool Doorbell::exists(const Address& other) const {
  return connect(sender_.get(), other.raw(), other.length()) == 0 || errno != ECONNREFUSED;
}

}  // namespace tutti::core

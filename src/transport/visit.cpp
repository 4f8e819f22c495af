#include "transport/visit.hpp"

#include <algorithm>
#include <cerrno>

#include "base/wait.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t longest_reply = 64 * KiB;

VisitResult visit_at(const Credentials& visitor, Rank callee, const Address& address,
                     const Deadline& deadline) {
  using enum VisitResult::Outcome;
  Fd socket = start_connect(address);
  const int error = !socket                                 ? errno
                    : deadline.await(socket.get(), POLLOUT) ? connect_error(socket)
                                                            : ETIMEDOUT;
  if (error != 0) return {error == ECONNREFUSED ? absent : unreachable, {}};
  Handshake handshake(std::move(socket));
  const int descriptor = handshake.socket().get();
  if (!handshake.visit(visitor, callee)) return {absent, {}};
  const Greeting* answer = handshake.listen();
  while (answer == nullptr && !handshake.broken()) {
    if (!deadline.await(descriptor, POLLIN)) return {silent, {}};
    answer = handshake.listen();
  }
  if (answer == nullptr || answer->verdict != Verdict::stream || !handshake.is_for(visitor))
    return {absent, {}};
  std::string reply(longest_reply, '\0');
  std::size_t length = 0;
  while (length < reply.size()) {
    const ssize_t got = handshake.receive(std::as_writable_bytes(std::span(reply)).subspan(length));
    if (got == 0 || (got < 0 && (!would_block() || !deadline.await(descriptor, POLLIN)))) break;
    length += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  reply.resize(length);
  return {told, reply};
}

}  // namespace

VisitResult visit_rank(const Credentials& visitor, Rank callee, const std::vector<std::string>& addresses,
                       Duration patience) {
  VisitResult best;
  for (const std::string& address : addresses) {
    VisitResult result = visit_at(visitor, callee, Address::resolve(address).front(), Deadline(patience));
    if (result.outcome == VisitResult::Outcome::told) return result;
    // Of several addresses, some may lead nowhere, or to another host.
    if (best.outcome != VisitResult::Outcome::silent && result.outcome != VisitResult::Outcome::unreachable)
      best = result;
  }
  return best;
}

}  // namespace tutti::core

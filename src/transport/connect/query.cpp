#include "transport/connect/query.hpp"

#include <algorithm>
#include <cerrno>

#include "base/wait.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t longest_reply = 64 * KiB;

QueryResult query_at(const Credentials& asker, Rank callee, const Address& address,
                     const Deadline& deadline) {
  using enum QueryResult::Outcome;
  Fd socket = start_connect(address);
  const int error = !socket                                 ? errno
                    : deadline.await(socket.get(), POLLOUT) ? connect_error(socket)
                                                            : ETIMEDOUT;
  if (error != 0) return {error == ECONNREFUSED ? absent : unreachable, {}};
  Handshake handshake(std::move(socket));
  const int descriptor = handshake.socket().get();
  if (!handshake.query(asker, callee)) return {absent, {}};
  const Greeting* answer = handshake.listen();
  while (answer == nullptr && !handshake.broken()) {
    if (!deadline.await(descriptor, POLLIN)) return {silent, {}};
    answer = handshake.listen();
  }
  if (answer == nullptr || answer->kind != GreetingKind::stream || !handshake.is_for(asker))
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

QueryResult query_rank(const Credentials& asker, Rank callee, const std::vector<std::string>& addresses,
                       Duration patience) {
  QueryResult best;
  for (const std::string& address : addresses) {
    QueryResult result = query_at(asker, callee, Address::resolve(address).front(), Deadline(patience));
    if (result.outcome == QueryResult::Outcome::told) return result;
    // Of several addresses, some may lead nowhere, or to another host.
    if (best.outcome != QueryResult::Outcome::silent && result.outcome != QueryResult::Outcome::unreachable)
      best = result;
  }
  return best;
}

}  // namespace tutti::core

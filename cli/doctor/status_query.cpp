#include "doctor/status_query.hpp"

#include <algorithm>
#include <cerrno>

#include "base/wait.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t longest_reply = 64 * core::KiB;

QueryResult query_at(const core::Credentials& asker, core::Rank callee, const core::Address& address,
                     const core::Deadline& deadline) {
  using enum QueryResult::Outcome;
  core::Fd socket = core::start_connect(address);
  const int error = !socket                                 ? errno
                    : deadline.await(socket.get(), POLLOUT) ? core::connect_error(socket)
                                                            : ETIMEDOUT;
  if (error != 0) return {error == ECONNREFUSED ? absent : unreachable, {}};
  core::Handshake handshake(std::move(socket));
  const int descriptor = handshake.socket().get();
  if (!handshake.ask(asker, callee, core::GreetingKind::query)) return {absent, {}};
  const core::Greeting* answer = handshake.listen();
  while (answer == nullptr && !handshake.broken()) {
    if (!deadline.await(descriptor, POLLIN)) return {silent, {}};
    answer = handshake.listen();
  }
  if (answer == nullptr || answer->kind != core::GreetingKind::stream || !handshake.is_for(asker))
    return {absent, {}};
  std::string reply(longest_reply, '\0');
  std::size_t length = 0;
  while (length < reply.size()) {
    const ssize_t got = handshake.receive(std::as_writable_bytes(std::span(reply)).subspan(length));
    if (got == 0 || (got < 0 && (!core::would_block() || !deadline.await(descriptor, POLLIN)))) break;
    length += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  reply.resize(length);
  return {told, reply};
}

}  // namespace

QueryResult query_rank(const core::Credentials& asker, core::Rank callee,
                       const std::vector<std::string>& addresses, core::Duration timeout) {
  QueryResult best;
  for (const std::string& address : addresses) {
    QueryResult result =
        query_at(asker, callee, core::Address::resolve(address).front(), core::Deadline(timeout));
    if (result.outcome == QueryResult::Outcome::told) return result;
    // Of several addresses, some may lead nowhere, or to another host.
    if (best.outcome != QueryResult::Outcome::silent && result.outcome != QueryResult::Outcome::unreachable)
      best = result;
  }
  return best;
}

}  // namespace tutti::cli

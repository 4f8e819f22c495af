#include "transport/connect/local_memory.hpp"

#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "memory/host/heap.hpp"

namespace tutti::core {
namespace {

/// Nothing if it should be tried again: a crowded listener drops callers, and `ulimit -n` also bounds the
/// descriptors that all of a user's processes have on the way.
std::optional<Fd> ask_for_segment(const Credentials& own, Rank first, const Address& address,
                                  const Deadline& deadline) {
  Fd socket = start_connect(address);
  if (!socket && is_out_of_descriptors()) fail_system("ask for the host's shared memory");
  if (!socket) return errno == EAGAIN ? std::nullopt : std::optional(Fd());
  Handshake handshake(std::move(socket));
  if (!handshake.ask(own, first, GreetingKind::segment)) return std::nullopt;
  const Greeting* answer = nullptr;
  while (answer == nullptr && !handshake.broken() && deadline.await(handshake.socket().get(), POLLIN))
    answer = handshake.listen();
  if (handshake.met_stranger()) return Fd();
  if (answer == nullptr || answer->kind == GreetingKind::again) return std::nullopt;
  return handshake.is_for(own) && answer->kind == GreetingKind::segment ? handshake.take_descriptor() : Fd();
}

}  // namespace

Fd fetch_segment(const Credentials& own, Rank first, const Address& address, const Deadline& deadline) {
  for (; !deadline.passed(); deadline.sleep({}, std::chrono::milliseconds(5))) {
    if (std::optional<Fd> segment = ask_for_segment(own, first, address, deadline))
      return std::move(*segment);
  }
  fail(Status::timeout, "rank {} has not handed out the host's shared memory: it may be stopped", first);
}

void offer_heap(const Credentials& own, Rank peer, const Address& address) noexcept {
  try {
    if (Fd socket = start_connect(address))
      Handshake(std::move(socket)).ask(own, peer, GreetingKind::heap, &Heap::instance().file());
  } catch (const std::exception& error) {
    log(LogLevel::debug, "rank {} is not offered the shared buffers now: {}", peer, error.what());
  }
}

void warn_no_sharing(std::string_view cause) {
  warn_once("no shared memory", fmt::format("using a slower socket between ranks of one host: {}", cause));
}

}  // namespace tutti::core

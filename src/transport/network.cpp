#include "transport/network.hpp"

#include <sys/epoll.h>

#include <array>

#include "base/error.hpp"
#include "transport/datagram_link.hpp"

namespace tutti::core {
namespace {
constexpr Rank no_peer = -1;
}  // namespace

Network::Network(Switchboard& switchboard, Credentials credentials,
                 std::vector<std::vector<std::string>> addresses, std::unique_ptr<Fabric> fabric,
                 Reception reception)
    : switchboard_(switchboard),
      rank_(credentials.rank),
      links_(addresses.size()),
      lines_(addresses.size()),
      party_(std::move(credentials), addresses, std::move(reception)),
      events_(Fd::open("make an event queue", [] { return epoll_create1(EPOLL_CLOEXEC); })),
      fabric_(std::move(fabric)) {
  for (std::size_t peer = 0; peer < lines_.size(); ++peer)
    lines_[peer].on_fabric = fabric_ && addresses[peer].empty();
  line(rank_).on_fabric = false;
  known_.reserve(lines_.size());
  watch(EPOLL_CTL_ADD, party_.descriptor(), no_peer, false);
  if (fabric_ && fabric_->descriptor() >= 0) watch(EPOLL_CTL_ADD, fabric_->descriptor(), no_peer, false);
  switchboard_.add(party_);
}

Network::~Network() { refuse_connections(); }

void Network::watch(int operation, int descriptor, Rank peer, bool writing) {
  epoll_event event{};
  event.events = EPOLLIN | (writing ? std::uint32_t{EPOLLOUT} : 0U);
  event.data.fd = peer;
  if (epoll_ctl(events_.get(), operation, descriptor, &event) != 0) fail_system("watch a connection");
}

void Network::connect(Rank peer) {
  Line& wanted = line(peer);
  if (link(peer) != nullptr || std::exchange(wanted.called, true)) return;
  if (peer == rank_ || wanted.on_fabric) {
    links_[static_cast<std::size_t>(peer)] =
        peer == rank_ ? std::make_unique<DatagramLink>(nullptr, peer, pool_) : fabric_->make_link(peer);
    known_.push_back(peer);
  } else {
    switchboard_.call(party_, peer);
  }
}

const std::string& Network::fault(Rank peer) const {
  return link(peer) != nullptr ? link(peer)->fault() : line(peer).fault;
}

bool Network::adopt_links() {
  for (Connection& connection : party_.take_news()) {
    const Rank peer = connection.peer;
    Line& made = line(peer);
    const bool is_first = link(peer) == nullptr && made.fault.empty();
    if (is_first) known_.push_back(peer);
    if (!connection.link) {
      if (link(peer) == nullptr || made.broken_at) note_failed_dial(made, connection);
    } else if (link(peer) == nullptr || link(peer)->is_replaceable()) {
      made.replacement = std::move(connection.link);
      made.links = connection.links;
      if (is_first) replace_link(peer);
    }
  }
  return true;
}

void Network::note_failed_dial(Line& line, Connection& connection) {
  line.fault = std::move(connection.fault);
  line.outcome = connection.outcome;
  const Clock::time_point now = Clock::now();
  line.refused_since = line.outcome < Connection::Outcome::refused
                           ? std::nullopt
                           : std::optional(line.refused_since.value_or(now));
  line.refused_for = now - line.refused_since.value_or(now);
}

std::unique_ptr<Link> Network::replace_link(Rank peer) {
  forget(peer);
  Line old = std::exchange(line(peer), {});
  line(peer).links = old.links;
  std::swap(links_[static_cast<std::size_t>(peer)], old.replacement);
  watch(EPOLL_CTL_ADD, link(peer)->descriptor(), peer, false);
  return std::move(old.replacement);
}

bool Network::settle(Rank peer, Duration patience) {
  const Link* broken = link(peer);
  if (broken == nullptr || !broken->is_replaceable() || broken->fault() == malformed_fault) return true;
  Line& doubted = line(peer);
  if (!doubted.broken_at) {
    doubted.broken_at = Clock::now();
    forget(peer);
    probe(peer);
  }
  return !doubted.fault.empty() || Clock::now() - *doubted.broken_at >= patience;
}

void Network::probe(Rank peer) {
  const Line& lost = line(peer);
  if (lost.on_fabric) return fabric_->probe(peer);
  if (fault(peer).empty()) return connect(peer);
  if (!lost.replacement && lost.outcome != Connection::Outcome::failed &&
      (link(peer) == nullptr || lost.broken_at))
    switchboard_.call_again(party_, peer, lost.links);
}

bool Network::has_died(Rank peer, Duration proof) const {
  const Line& lost = line(peer);
  if (lost.on_fabric) return fabric_->has_died(peer, proof);
  const bool has_closed = fault(peer) == closed_fault;
  if (link(peer) != nullptr && !link(peer)->is_replaceable()) return has_closed;
  return !lost.replacement && is_refused(peer) &&
         (has_closed || lost.outcome == Connection::Outcome::gone || lost.refused_for >= proof);
}

bool Network::gather_events() {
  if (fabric_) fabric_->gather_events(*this);
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(events_.get(), events.data(), events.size(), 0);
  bool disarmed = false;
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const Rank peer = event.data.fd;
    if (peer == no_peer) continue;
    disarmed |= link(peer)->notice();
    if (std::exchange(line(peer).watched_for_writing, false))
      watch(EPOLL_CTL_MOD, link(peer)->descriptor(), peer, false);
  }
  return disarmed;
}

void Network::forget(Rank peer) {
  line(peer).forgotten = true;
  if (link(peer) != nullptr) epoll_ctl(events_.get(), EPOLL_CTL_DEL, link(peer)->descriptor(), nullptr);
}

void Network::arm() {
  for (const Rank peer : known_) {
    Line& armed = line(peer);
    if (link(peer) == nullptr || armed.forgotten) continue;
    if (link(peer)->arm() && !std::exchange(armed.watched_for_writing, true)) {
      watch(EPOLL_CTL_MOD, link(peer)->descriptor(), peer, true);
    }
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void Network::disarm() {
  for (const Rank peer : known_) {
    if (Link* armed = link(peer)) armed->disarm();
  }
}

}  // namespace tutti::core

#include "transport/connect/network.hpp"

#include <sys/epoll.h>

#include <array>

#include "base/error.hpp"
#include "transport/connect/local_memory.hpp"
#include "transport/user/datagram_link.hpp"

namespace tutti::core {
namespace {
constexpr Rank no_peer = -1;
constexpr Rank doorbell = -2;
}  // namespace

Network::Network(ConnectionManager& connections, Credentials credentials,
                 std::vector<std::vector<std::string>> addresses, std::unique_ptr<Fabric> fabric,
                 StatusHandler status_handler)
    : connections_(connections),
      rank_(credentials.rank),
      links_(addresses.size()),
      states_(addresses.size()),
      job_(std::move(credentials), addresses, std::move(status_handler)),
      events_(Fd::open("make an event queue", [] { return epoll_create1(EPOLL_CLOEXEC); })),
      fabric_(std::move(fabric)) {
  for (std::size_t peer = 0; peer < states_.size(); ++peer)
    states_[peer].on_fabric = fabric_ && addresses[peer].empty();
  state(rank_).on_fabric = false;
  known_.reserve(states_.size());
  watch(EPOLL_CTL_ADD, job_.descriptor(), no_peer, false);
  if (fabric_ && fabric_->descriptor() >= 0) watch(EPOLL_CTL_ADD, fabric_->descriptor(), no_peer, false);
  connections_.add(job_);
}

Network::~Network() { refuse_connections(); }

std::unique_ptr<ShmTransport> Network::open_shared_memory(ShmTransport::Options options,
                                                          const Deadline& deadline) const {
  const Rank first = options.ranks.front();
  options.offer_heap = [this](Rank peer) { offer_heap(job_.credentials(), peer, job_.local_address(peer)); };
  try {
    Fd file = first == rank_ ? Segment::make_file(options.offsets())
                             : fetch_segment(job_.credentials(), first, job_.local_address(first), deadline);
    return file ? std::make_unique<ShmTransport>(std::move(file), std::move(options)) : nullptr;
  } catch (const Error& error) {
    if (error.status() != Status::system) throw;
    warn_no_sharing(error.what());
    return nullptr;
  }
}

void Network::use(std::unique_ptr<ShmTransport> shm) {
  if (!shm) return;
  shm_ = std::move(shm);
  watch(EPOLL_CTL_ADD, shm_->segment().descriptor(), doorbell, false);
  job_.offer_segment(shm_->segment().file());
}

void Network::refuse_connections() {
  connections_.remove(job_);
  if (shm_) shm_->segment().refuse_callers();
}

void Network::watch(int operation, int descriptor, Rank peer, bool writing) {
  epoll_event event{};
  event.events = EPOLLIN | (writing ? std::uint32_t{EPOLLOUT} : 0U);
  event.data.fd = peer;
  if (epoll_ctl(events_.get(), operation, descriptor, &event) != 0) fail_system("watch a connection");
}

void Network::connect(Rank peer) {
  PeerState& wanted = state(peer);
  if (link(peer) != nullptr || std::exchange(wanted.called, true)) return;
  if (peer == rank_ || wanted.on_fabric) {
    links_[static_cast<std::size_t>(peer)] =
        peer == rank_ ? std::make_unique<DatagramLink>(nullptr, peer, pool_) : fabric_->make_link(peer);
    known_.push_back(peer);
  } else if (!link_through_memory(peer)) {
    connections_.call(job_, peer);
  }
}

bool Network::link_through_memory(Rank peer) {
  if (shm_) links_[static_cast<std::size_t>(peer)] = shm_->make_link(peer);
  if (link(peer) != nullptr) known_.push_back(peer);
  return link(peer) != nullptr;
}

bool Network::adopt_callers() {
  for (const Rank peer : shm_->take_callers()) connect(peer);
  return true;
}

const std::string& Network::fault(Rank peer) const {
  return link(peer) != nullptr ? link(peer)->fault() : state(peer).fault;
}

bool Network::adopt_links() {
  for (Connection& connection : job_.take_news()) {
    const Rank peer = connection.peer;
    if (connection.heap) {
      connect(peer);
      if (link(peer) != nullptr && link(peer)->shares_memory())
        as_shared(*link(peer)).adopt_heap(std::move(connection.heap));
      continue;
    }
    PeerState& made = state(peer);
    const bool is_first = link(peer) == nullptr && made.fault.empty();
    if (is_first) known_.push_back(peer);
    if (!connection.link) {
      if (link(peer) == nullptr || made.broken_at) note_failed_dial(made, connection);
    } else if (link(peer) == nullptr || is_tcp(*link(peer))) {
      made.replacement = std::move(connection.link);
      made.links = connection.links;
      if (is_first) replace_link(peer);
    }
  }
  return true;
}

void Network::note_failed_dial(PeerState& state, Connection& connection) {
  state.fault = std::move(connection.fault);
  state.outcome = connection.outcome;
  const Clock::time_point now = Clock::now();
  state.refused_since = state.outcome < Connection::Outcome::refused
                            ? std::nullopt
                            : std::optional(state.refused_since.value_or(now));
  state.refused_for = now - state.refused_since.value_or(now);
}

std::unique_ptr<Link> Network::replace_link(Rank peer) {
  forget(peer);
  PeerState old = std::exchange(state(peer), {});
  state(peer).links = old.links;
  std::swap(links_[static_cast<std::size_t>(peer)], old.replacement);
  watch(EPOLL_CTL_ADD, pollable(peer)->descriptor(), peer, false);
  return std::move(old.replacement);
}

bool Network::settle(Rank peer, Duration timeout) {
  const Link* broken = link(peer);
  if (broken == nullptr || !is_tcp(*broken) || broken->fault() == malformed_fault) return true;
  PeerState& suspected = state(peer);
  if (!suspected.broken_at) {
    suspected.broken_at = Clock::now();
    forget(peer);
    probe(peer);
  }
  return !suspected.fault.empty() || Clock::now() - *suspected.broken_at >= timeout;
}

void Network::probe(Rank peer) {
  const PeerState& lost = state(peer);
  if (lost.on_fabric) return fabric_->probe(peer);
  if (fault(peer).empty()) return connect(peer);
  if (!lost.replacement && lost.outcome != Connection::Outcome::failed &&
      (link(peer) == nullptr || lost.broken_at))
    connections_.call_again(job_, peer, lost.links);
}

bool Network::has_died(Rank peer, Duration proof) const {
  const PeerState& lost = state(peer);
  if (lost.on_fabric) return fabric_->has_died(peer, proof);
  const bool has_closed = fault(peer) == closed_fault;
  if (link(peer) != nullptr && !is_tcp(*link(peer))) return has_closed;
  return !lost.replacement && is_refused(peer) &&
         (has_closed || lost.outcome == Connection::Outcome::gone || lost.refused_for >= proof);
}

Reachability Network::reachability(Rank peer) const {
  if (link(peer) == nullptr || state(peer).broken_at) return connections_.reachability(job_, peer);
  if (state(peer).on_fabric) return fabric_->reachability(peer);
  return link(peer)->stream() != nullptr ? link(peer)->stream()->reachability() : Reachability::heard;
}

bool Network::gather_events() {
  if (fabric_) fabric_->gather_events(*this);
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(events_.get(), events.data(), events.size(), 0);
  bool disarmed = false;
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const Rank peer = event.data.fd;
    disarmed |= peer == doorbell;
    if (peer >= 0 && std::exchange(state(peer).watched_for_writing, false))
      watch(EPOLL_CTL_MOD, pollable(peer)->descriptor(), peer, false);
  }
  if (disarmed) shm_->segment().take_doorbell();
  if (shm_) shm_->check_peers();
  return disarmed;
}

void Network::forget(Rank peer) {
  state(peer).forgotten = true;
  if (pollable(peer) != nullptr)
    epoll_ctl(events_.get(), EPOLL_CTL_DEL, pollable(peer)->descriptor(), nullptr);
}

void Network::arm() {
  for (const Rank peer : known_) {
    PeerState& armed = state(peer);
    if (pollable(peer) == nullptr || armed.forgotten) continue;
    if (pollable(peer)->arm() && !std::exchange(armed.watched_for_writing, true)) {
      watch(EPOLL_CTL_MOD, pollable(peer)->descriptor(), peer, true);
    }
  }
  if (shm_) shm_->arm();
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace tutti::core

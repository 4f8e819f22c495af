#include "transport/network.hpp"

#include <sys/epoll.h>

#include <array>

#include "base/error.hpp"

namespace tutti::core {
namespace {
constexpr Rank no_peer = -1;
/// Peers that keep sending must not keep a pass from its calls.
constexpr int most_datagrams = 32;
/// A datagram that fills less of its buffer moves to a smaller one, so that credit bounds what is held.
constexpr std::size_t most_slack = 16;
}  // namespace

Network::Network(Switchboard& switchboard, Credentials credentials,
                 std::vector<std::vector<std::string>> addresses, std::optional<Carrier> carrier)
    : switchboard_(switchboard),
      rank_(credentials.rank),
      lines_(addresses.size()),
      party_(std::move(credentials), addresses),
      events_(Fd::open("make an event queue", [] { return epoll_create1(EPOLL_CLOEXEC); })),
      carrier_(carrier) {
  for (std::size_t peer = 0; peer < lines_.size(); ++peer) lines_[peer].carried = addresses[peer].empty();
  known_.reserve(lines_.size());
  watch(EPOLL_CTL_ADD, party_.descriptor(), no_peer, false);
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
  if (wanted.link || std::exchange(wanted.called, true)) return;
  if (peer == rank_ || wanted.carried) {
    wanted.link =
        std::make_unique<DatagramLink>(peer == rank_ || !carrier_ ? nullptr : &*carrier_, peer, pool_);
    known_.push_back(peer);
  } else {
    switchboard_.call(party_, peer);
  }
}

const std::string& Network::fault(Rank peer) const {
  const Line& wanted = lines_[static_cast<std::size_t>(peer)];
  return wanted.link ? wanted.link->fault() : wanted.fault;
}

bool Network::adopt_links() {
  for (Connection& connection : party_.take_news()) {
    Line& made = line(connection.peer);
    if (made.link || !made.fault.empty()) continue;
    made.link = std::move(connection.link);
    made.fault = std::move(connection.fault);
    known_.push_back(connection.peer);
    if (made.link) watch(EPOLL_CTL_ADD, made.link->descriptor(), connection.peer, false);
  }
  return true;
}

bool Network::receive_datagrams() {
  int count = 0;
  while (carrier_ && count < most_datagrams && receive_datagram(*carrier_)) ++count;
  return count > 0;
}

bool Network::receive_datagram(const Carrier& carrier) {
  if (landing_ == nullptr) landing_ = &Datagram::take(pool_, carrier.max_bytes);
  Rank peer = no_peer;
  std::size_t bytes = carrier.max_bytes;
  const int result = carrier.receive(carrier.context, &peer, landing_->data(), &bytes);
  if (result == 0) return false;
  if (result < 0 || peer < 0 || std::cmp_greater_equal(peer, lines_.size()) || !line(peer).carried ||
      bytes > carrier.max_bytes) {
    fail(Status::system, "the program's transport failed to receive");
  }
  connect(peer);
  Datagram* datagram = nullptr;
  if (bytes < carrier.max_bytes / most_slack) {
    datagram = &Datagram::take(pool_, bytes);
    std::memcpy(datagram->data(), landing_->data(), bytes);
  } else {
    datagram = std::exchange(landing_, nullptr);
    datagram->size = bytes;
  }
  static_cast<DatagramLink&>(*link(peer)).post(*datagram);
  return true;
}

void Network::gather_events() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(events_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const Rank peer = event.data.fd;
    if (peer == no_peer) continue;
    link(peer)->notice();
    if (std::exchange(line(peer).watched_for_writing, false))
      watch(EPOLL_CTL_MOD, link(peer)->descriptor(), peer, false);
  }
}

void Network::forget(Rank peer) {
  line(peer).forgotten = true;
  if (link(peer) != nullptr) epoll_ctl(events_.get(), EPOLL_CTL_DEL, link(peer)->descriptor(), nullptr);
}

void Network::arm() {
  for (const Rank peer : known_) {
    Line& armed = line(peer);
    if (!armed.link || armed.forgotten) continue;
    if (armed.link->arm() && !std::exchange(armed.watched_for_writing, true)) {
      watch(EPOLL_CTL_MOD, armed.link->descriptor(), peer, true);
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

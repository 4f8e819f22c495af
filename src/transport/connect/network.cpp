#include "transport/connect/network.hpp"

#include <sys/epoll.h>

#include <array>
#include <numeric>

#include "base/error.hpp"
#include "transport/connect/local_memory.hpp"
#include "transport/user/datagram_link.hpp"

namespace tutti::core {
namespace {
constexpr Rank no_peer = -1;
/// A doorbell's event carries this less its descriptor.
constexpr Rank first_doorbell = -2;
}  // namespace

Network::Network(ConnectionManager& connections, Credentials credentials, Addresses addresses,
                 std::unique_ptr<Fabric> fabric, StatusHandler status_handler)
    : connections_(connections),
      status_handler_(std::move(status_handler)),
      self_(credentials.rank),
      links_(addresses.size()),
      states_(addresses.size()),
      events_(Fd::open("make an event queue", [] { return epoll_create1(EPOLL_CLOEXEC); })),
      fabric_(std::move(fabric)) {
  if (fabric_ && fabric_->descriptor() >= 0)
    watch(EPOLL_CTL_ADD, fabric_->descriptor(), no_peer, Watch::reading);
  for (Rank peer = size() - 1; peer >= 0; --peer) {
    state(peer).on_fabric = peer != self_ && fabric_ && addresses[peer].empty();
    if (peer != self_) free_numbers_.push_back(peer);
  }
  std::vector<Rank> peers(addresses.size(), no_peer);
  peers[self_] = self_;
  add_job(std::move(credentials), std::move(addresses), peers);
}

Network::~Network() {
  for (const std::unique_ptr<Job>& job : jobs_) {
    connections_.remove(job->connections);
    if (job->shm) job->shm->segment().refuse_callers();
  }
}

Network::Job& Network::add_job(Credentials credentials, Addresses addresses, std::span<Rank> peers) {
  std::unique_ptr<Job> made(new Job{{std::move(credentials), std::move(addresses), status_handler_},
                                    std::vector(peers.size(), no_peer)});
  watch(EPOLL_CTL_ADD, made->connections.descriptor(), no_peer, Watch::reading);
  Job& job = *jobs_.emplace_back(std::move(made));
  for (Rank rank = 0; rank < std::ssize(peers); ++rank) {
    if (peers[rank] >= 0) continue;
    if (free_numbers_.empty()) {
      free_numbers_.push_back(size());
      links_.emplace_back();
      states_.emplace_back();
    }
    job.peers[rank] = peers[rank] = free_numbers_.back();
    free_numbers_.pop_back();
    state(peers[rank]).job = &job;
    state(peers[rank]).rank = rank;
    ++job.users;
  }
  known_.reserve(states_.size());
  connections_.add(job.connections);
  return job;
}

void Network::remove_peer(Rank peer) {
  forget(peer);
  const PeerState removed = std::exchange(state(peer), {});
  Job& job = *removed.job;
  connections_.dismiss(job.connections, removed.rank);
  job.peers[removed.rank] = no_peer;
  if (std::unique_ptr<Link> link = std::move(links_[peer]); link && link->shares_memory())
    job.removed_links.push_back(std::move(link));
  std::erase(known_, peer);
  free_numbers_.push_back(peer);
  if (--job.users == 0) remove_job(job);
}

void Network::remove_job(Job& job) {
  connections_.retire(job.connections);
  epoll_ctl(events_.get(), EPOLL_CTL_DEL, job.connections.descriptor(), nullptr);
  if (job.shm) epoll_ctl(events_.get(), EPOLL_CTL_DEL, job.shm->segment().descriptor(), nullptr);
  std::erase_if(jobs_, [&](const std::unique_ptr<Job>& other) { return other.get() == &job; });
}

std::unique_ptr<ShmTransport> Network::open_shared_memory(Job& job, ShmTransport::Options options,
                                                          const Deadline& deadline) {
  const JobConnections& known = job.connections;
  const Rank first = options.ranks.front();
  options.offer_heap = [&known](Rank rank) {
    offer_heap(known.credentials(), rank, known.local_address(rank));
  };
  try {
    Fd file = first == options.self
                  ? Segment::make_file(options.offsets())
                  : fetch_segment(known.credentials(), first, known.local_address(first), deadline);
    return file ? std::make_unique<ShmTransport>(std::move(file), std::move(options)) : nullptr;
  } catch (const Error& error) {
    if (error.status() != Status::system) throw;
    warn_no_sharing(error.what());
    return nullptr;
  }
}

void Network::use(Job& job, std::unique_ptr<ShmTransport> shm) {
  if (!shm) return;
  job.shm = std::move(shm);
  const int doorbell = job.shm->segment().descriptor();
  watch(EPOLL_CTL_ADD, doorbell, first_doorbell - doorbell, Watch::reading);
  job.connections.offer_segment(job.shm->segment().file());
}

void Network::refuse_new_links() {
  for (const std::unique_ptr<Job>& job : jobs_) {
    connections_.refuse_unconnected(job->connections);
    if (job->shm) job->shm->segment().refuse_callers();
  }
}

void Network::close() noexcept {
  for (const std::unique_ptr<Job>& job : jobs_) connections_.remove(job->connections);
  if (fabric_) fabric_->close(*this);
}

void Network::watch(int operation, int descriptor, Rank peer, Watch how) {
  epoll_event event{};
  event.events = EPOLLIN | (how >= Watch::writing ? std::uint32_t{EPOLLOUT} : 0U) |
                 (how == Watch::edges ? std::uint32_t{EPOLLET} : 0U);
  event.data.fd = peer;
  if (epoll_ctl(events_.get(), operation, descriptor, &event) != 0) fail_system("watch a connection");
}

void Network::watch(Rank peer, Watch how) {
  const Watch before = std::exchange(state(peer).watch, how);
  if (before == how) return;
  watch(before == Watch::none ? EPOLL_CTL_ADD : EPOLL_CTL_MOD,
        as_stream(link(peer))->socket().first().fd().get(), peer, how);
}

void Network::forget(Rank peer) {
  if (std::exchange(state(peer).watch, Watch::none) == Watch::none) return;
  as_stream(link(peer))->socket().for_each([&](const TlsSocket& socket) {
    epoll_ctl(events_.get(), EPOLL_CTL_DEL, socket.fd().get(), nullptr);
  });
}

void Network::add_link(Rank peer, std::unique_ptr<Link> link) {
  if (!has_failed_dial(peer)) known_.push_back(peer);
  links_[static_cast<std::size_t>(peer)] = std::move(link);
}

void Network::connect(Rank peer) {
  PeerState& wanted = state(peer);
  if (link(peer) != nullptr || std::exchange(wanted.called, true)) return;
  if (peer == self_) return add_link(peer, std::make_unique<DatagramLink>(nullptr, peer, pool_));
  if (wanted.on_fabric) return add_link(peer, fabric_->make_link(peer));
  if (auto shared = wanted.job->shm ? wanted.job->shm->make_link(wanted.rank) : nullptr)
    return add_link(peer, std::move(shared));
  dial(peer);
}

bool Network::adopt_callers(Job& job) {
  for (const Rank rank : job.shm->take_callers()) {
    if (job.peers[rank] >= 0) connect(job.peers[rank]);
  }
  return true;
}

bool Network::adopt_connections(Job& job) {
  for (Connection& connection : job.connections.take_news()) {
    const Rank peer = job.peers[connection.peer];
    if (peer < 0) continue;
    if (connection.heap) {
      connect(peer);
      if (link(peer) != nullptr && link(peer)->shares_memory())
        as_shared(*link(peer)).adopt_heap(std::move(connection.heap));
    } else if (!connection.socket.fd()) {
      note_failed_dial(peer, connection);
    } else {
      connection.stripe == 0 ? adopt(peer, connection) : adopt_stripe(peer, connection);
    }
  }
  return true;
}

void Network::adopt_stripe(Rank peer, Connection& connection) {
  StreamLink* tcp = as_tcp(link(peer));
  const int descriptor = connection.socket.fd().get();
  if (tcp == nullptr || state(peer).watch == Watch::none || tcp->connection_number() != connection.number ||
      !tcp->add_socket(std::move(connection.socket), connection.stripe, connection.is_outgoing))
    return;
  watch(peer, Watch::edges);
  watch(EPOLL_CTL_ADD, descriptor, peer, Watch::edges);
}

const std::string& Network::fault(Rank peer) const {
  return link(peer) != nullptr ? link(peer)->fault() : state(peer).fault;
}

bool Network::gather_events() {
  if (fabric_) fabric_->gather_events(*this);
  std::array<epoll_event, 64> room;
  const auto count = std::max(epoll_wait(events_.get(), room.data(), room.size(), 0), 0);
  bool disarmed = false;
  for (const epoll_event& event : std::span(room).first(static_cast<std::size_t>(count))) {
    const Rank peer = event.data.fd;
    if (peer >= 0 && state(peer).watch == Watch::writing) {
      watch(peer, Watch::reading);
      disarmed = true;
    }
    for (const std::unique_ptr<Job>& job :
         std::span(jobs_).first(peer <= first_doorbell ? jobs_.size() : 0)) {
      if (!job->shm || job->shm->segment().descriptor() != first_doorbell - peer) continue;
      job->shm->segment().take_doorbell();
      disarmed = true;
    }
  }
  for (const std::unique_ptr<Job>& job : jobs_) {
    if (job->shm) job->shm->check_peers();
  }
  return disarmed;
}

void Network::arm() {
  for (const Rank peer : known_) {
    if (state(peer).watch == Watch::reading && as_stream(link(peer))->waits_for_room())
      watch(peer, Watch::writing);
  }
  for (const std::unique_ptr<Job>& job : jobs_) {
    if (job->shm) job->shm->arm();
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace tutti::core

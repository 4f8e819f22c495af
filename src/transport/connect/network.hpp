// One rank's links to the rest of its job, made on demand. Not thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "memory/host/pool.hpp"
#include "transport/connect/connection_manager.hpp"
#include "transport/fabric.hpp"
#include "transport/shm/shm_transport.hpp"

namespace tutti::core {

class Network final : public FabricLinks {
 public:
  /// Peers with no address are reached through `fabric`.
  Network(ConnectionManager& connections, Credentials credentials,
          std::vector<std::vector<std::string>> addresses, std::unique_ptr<Fabric> fabric,
          StatusHandler status_handler = {});
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// Before the job's first call. The first of the host's ranks makes the segment, and once it has, the
  /// others fetch it. Null if this rank cannot have it, which it warns of. It may run without the engine's
  /// lock.
  [[nodiscard]] std::unique_ptr<ShmTransport> open_shared_memory(ShmTransport::Options options,
                                                                 const Deadline& deadline) const;
  void use(std::unique_ptr<ShmTransport> shm);
  /// Only if some link shares memory.
  Board& board() { return shm_->board(); }

  [[nodiscard]] Rank rank() const { return rank_; }
  /// Null until there is one. A link lives as long as the network, or until `replace_link`.
  [[nodiscard]] Link* link(Rank peer) const { return links_[static_cast<std::size_t>(peer)].get(); }
  void connect(Rank peer);
  void connect_if_local(Rank peer) {
    if (shm_ && shm_->is_local(peer)) connect(peer);
  }
  void refuse_connections();
  /// As the rank's last act.
  void close_fabric() noexcept {
    if (fabric_) fabric_->close(*this);
  }
  Link& link_to(Rank peer) override {
    if (link(peer) == nullptr) [[unlikely]]
      connect(peer);
    return *link(peer);
  }
  [[nodiscard]] bool is_on_fabric(Rank peer) const override {
    return peer >= 0 && std::cmp_less(peer, states_.size()) && state(peer).on_fabric;
  }
  /// The peers that have a link, or for which none could be made.
  [[nodiscard]] const std::vector<Rank>& known() const { return known_; }
  /// Why the peer cannot be reached any more; empty if it can.
  [[nodiscard]] const std::string& fault(Rank peer) const;

  /// Once all that a peer has sent has been taken in: whether it is out of reach. A broken connection is
  /// dialled again first, for up to `timeout`, since only the peer's host can tell a death from a reset.
  bool check_lost(Rank peer, Duration timeout) { return !fault(peer).empty() && settle(peer, timeout); }
  /// Dials a peer that is out of reach once more.
  void probe(Rank peer);
  /// Whether the latest dial was told that the peer is not there.
  [[nodiscard]] bool is_refused(Rank peer) const { return state(peer).refused_since.has_value(); }
  /// Whether the peer's host has said that the peer is gone. A firewall can send resets and refusals in a
  /// host's name, so where no orderly close came first, `probe` must have been refused for as long as
  /// `proof`.
  [[nodiscard]] bool has_died(Rank peer, Duration proof) const;

  /// Whether a new link waits to take the place of one that has broken, or could not be made.
  [[nodiscard]] bool has_replacement(Rank peer) const { return state(peer).replacement != nullptr; }
  /// Returns the old link, if there was one. Its last frames may have been lost, either way.
  std::unique_ptr<Link> replace_link(Rank peer);

  [[nodiscard]] Reachability reachability(Rank peer) const;

  /// Takes in new links, and what the fabric has brought. It is cheap when there are none.
  bool gather_news() {
    return (shm_ && shm_->segment().has_new_callers() && adopt_callers()) ||
           (job_.has_news() && adopt_links()) || (fabric_ && fabric_->receive(*this));
  }
  /// Asks the kernel which links have had a wake-up or been closed. True if the network must be armed again.
  bool gather_events();
  /// Stops watching a dead link, which would otherwise fire for ever.
  void forget(Rank peer);

  /// Readable when there is news, while the network is armed. A death on this host shows only to
  /// `gather_events`.
  [[nodiscard]] int descriptor() const { return events_.get(); }
  void arm();
  void disarm() {
    if (shm_) shm_->segment().set_asleep(false);
  }

  /// Whether the descriptor may miss news, as it does with a program's transport.
  [[nodiscard]] bool must_poll() const { return fabric_ && fabric_->must_poll(); }
  [[nodiscard]] bool thread_safe() const { return !fabric_ || fabric_->thread_safe(); }
  /// Only if it is not thread-safe.
  void suspend_fabric(bool suspended) { fabric_->suspend(suspended); }

 private:
  struct PeerState {
    std::unique_ptr<Link> replacement;
    std::uint32_t links = 0;
    std::optional<Clock::time_point> broken_at;
    // Of the latest dial, if that has failed.
    std::string fault;
    Connection::Outcome outcome = Connection::Outcome::linked;
    std::optional<Clock::time_point> refused_since;
    Duration refused_for{};
    bool called = false;
    bool on_fabric = false;
    bool forgotten = false;
    bool watched_for_writing = false;
  };

  PeerState& state(Rank peer) { return states_[static_cast<std::size_t>(peer)]; }
  [[nodiscard]] const PeerState& state(Rank peer) const { return states_[static_cast<std::size_t>(peer)]; }
  [[nodiscard]] Pollable* pollable(Rank peer) const {
    return link(peer) != nullptr ? link(peer)->pollable() : nullptr;
  }
  bool link_through_memory(Rank peer);
  bool adopt_callers();
  bool adopt_links();
  static void note_failed_dial(PeerState& state, Connection& connection);
  bool settle(Rank peer, Duration timeout);
  void watch(int operation, int descriptor, Rank peer, bool writing);

  ConnectionManager& connections_;
  Rank rank_;
  std::unique_ptr<ShmTransport> shm_;
  /// Apart from `states_`, since every frame looks its link up.
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<PeerState> states_;
  std::vector<Rank> known_;
  JobConnections job_;
  Fd events_;
  std::unique_ptr<Fabric> fabric_;
  Pool pool_;  ///< For what the rank sends to itself.
};

}  // namespace tutti::core

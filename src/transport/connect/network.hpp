// One rank's links to its peers, made on demand. Not thread-safe.
//
// A peer's number is this rank's own. In the first job it is the peer's rank. A later job that is joined
// within that one keeps the peers that they share, and brings new ones. Each peer is reached through the
// addresses, key and shared memory of the job that has brought it. repairs.cpp keeps connections working.
#pragma once

#include <memory>
#include <vector>

#include "transport/connect/connection_manager.hpp"
#include "transport/fabric.hpp"
#include "transport/shm/shm_transport.hpp"
#include "transport/tcp/stream_link.hpp"

namespace tutti::core {

class Network final : public FabricLinks {
 public:
  using Addresses = std::vector<std::vector<std::string>>;
  /// It lasts as long as one of the peers that it has brought.
  struct Job {
    JobConnections connections;
    std::vector<Rank> peers{};  ///< By rank: negative for any that is not reached through this job.
    std::size_t users = 0;
    std::unique_ptr<ShmTransport> shm{};
    std::vector<std::unique_ptr<Link>> removed_links{};  ///< They must last as long as `shm`.
  };
  /// What a peer's latest connection has followed.
  enum class Break : std::uint8_t { none, fault, tampering };

  /// Peers with no address are reached through `fabric`.
  Network(ConnectionManager& connections, Credentials credentials, Addresses addresses,
          std::unique_ptr<Fabric> fabric, StatusHandler status_handler = {});
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// `peers` has, by rank, the numbers of this rank and of those that are peers already. The negative ones
  /// are replaced.
  Job& add_job(Credentials credentials, Addresses addresses, std::span<Rank> peers);
  [[nodiscard]] Job& first_job() const { return *jobs_.front(); }
  /// Closes its link. Its number may serve another.
  void remove_peer(Rank peer);

  /// Before the job's first call. The first of the host's ranks makes the segment, and once it has, the
  /// others fetch it. Null if this rank cannot have it, which it warns of. It may run without the engine's
  /// lock.
  [[nodiscard]] static std::unique_ptr<ShmTransport> open_shared_memory(Job& job,
                                                                        ShmTransport::Options options,
                                                                        const Deadline& deadline);
  void use(Job& job, std::unique_ptr<ShmTransport> shm);

  [[nodiscard]] Rank self() const { return self_; }
  /// Above every peer's number.
  [[nodiscard]] int size() const { return static_cast<int>(links_.size()); }
  /// Null until there is one. A link lives until its peer is removed.
  [[nodiscard]] Link* link(Rank peer) const { return links_[static_cast<std::size_t>(peer)].get(); }
  void connect(Rank peer);
  void connect_if_local(Rank peer) {
    const PeerState& own = state(peer);
    if (own.job != nullptr && own.job->shm && own.job->shm->is_local(own.rank)) connect(peer);
  }
  /// Those that exist are still repaired.
  void refuse_new_links();
  /// As the rank's last act.
  void close() noexcept;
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
  /// Why the peer cannot be reached just now; empty if it can.
  [[nodiscard]] const std::string& fault(Rank peer) const;

  /// Once all that a peer has sent has been taken in: whether it is gone for good. Until then a connection
  /// that has broken or stalled is dialled again and again.
  bool check_lost(Rank peer, Clock::time_point now);
  /// Whether `check_lost` must be called again soon, even if nothing happens.
  [[nodiscard]] bool is_repairing() const;
  /// Dials a peer that is out of reach once more.
  void probe(Rank peer);
  [[nodiscard]] bool has_failed_dial(Rank peer) const { return !state(peer).fault.empty(); }
  /// Whether the latest dial was told that the peer is not there.
  [[nodiscard]] bool is_refused(Rank peer) const { return state(peer).refused_since.has_value(); }
  /// Whether the peer's host has said that the peer is gone. A firewall can send resets and refusals in a
  /// host's name, so where no orderly close came first, dials must have been refused for as long as `proof`.
  [[nodiscard]] bool has_died(Rank peer, Duration proof) const;
  [[nodiscard]] bool is_dismissed_by(Rank peer) const {
    return state(peer).outcome == Connection::Outcome::dismissed;
  }
  /// Once all that has come over a peer's old connection has been taken in: goes on over a new one, if there
  /// is one. It also tells of a first connection that has followed a failed dial.
  Break repair(Rank peer) {
    if (state(peer).replacement) [[unlikely]]
      resume(peer);
    return std::exchange(state(peer).repaired, Break::none);
  }

  [[nodiscard]] Reachability reachability(Rank peer) const;
  /// The longest of any connection when it was made.
  [[nodiscard]] Duration longest_round_trip() const { return longest_round_trip_; }

  /// Takes in new connections, and what the fabric has brought. It is cheap when there are none.
  bool gather_news() {
    for (const std::unique_ptr<Job>& job : jobs_) {
      if (job->shm && job->shm->segment().has_new_callers()) return adopt_callers(*job);
      if (job->connections.has_news()) return adopt_connections(*job);
    }
    return fabric_ && fabric_->receive(*this);
  }
  /// Asks the kernel which links have had a wake-up or been closed. True if the network must be armed again.
  bool gather_events();
  /// Neither watches nor repairs its link, until the peer connects again.
  void give_up(Rank peer) {
    forget(peer);
    state(peer).is_given_up = true;
  }

  /// Readable when there is news, while the network is armed. A death on this host shows only to
  /// `gather_events`.
  [[nodiscard]] int descriptor() const { return events_.get(); }
  void arm();
  void disarm() {
    for (const std::unique_ptr<Job>& job : jobs_) {
      if (job->shm) job->shm->segment().set_asleep(false);
    }
  }

  /// Whether the descriptor may miss news, as it does with a program's transport.
  [[nodiscard]] bool must_poll() const { return fabric_ && fabric_->must_poll(); }
  [[nodiscard]] bool thread_safe() const { return !fabric_ || fabric_->thread_safe(); }
  /// Only if it is not thread-safe.
  void suspend_fabric(bool suspended) { fabric_->suspend(suspended); }

 private:
  enum class Watch : std::uint8_t {
    none,
    reading,
    writing,  ///< And reading, until the first event.
    /// Every change. Stripes that come early must wait in their sockets, and would fire for ever.
    edges,
  };
  struct PeerState {
    Job* job = nullptr;  ///< Null for this rank, and for a number that is free.
    Rank rank = 0;       ///< In that job.
    bool called = false;
    bool on_fabric = false;
    bool is_given_up = false;
    Watch watch = Watch::none;
    Break repaired = Break::none;
    std::optional<Clock::time_point> broken_at{};
    Clock::time_point next_check{};
    std::size_t sockets_dialled = 1;
    std::unique_ptr<Connection> replacement{};
    // Of the latest dial, if that has failed.
    std::string fault{};
    Connection::Outcome outcome = Connection::Outcome::connected;
    std::optional<Clock::time_point> refused_since{};
    Duration refused_for{};
  };

  PeerState& state(Rank peer) { return states_[static_cast<std::size_t>(peer)]; }
  [[nodiscard]] const PeerState& state(Rank peer) const { return states_[static_cast<std::size_t>(peer)]; }
  void add_link(Rank peer, std::unique_ptr<Link> link);
  void remove_job(Job& job);
  bool adopt_callers(Job& job);
  bool adopt_connections(Job& job);
  void adopt(Rank peer, Connection& connection);
  void resume(Rank peer);
  void note_connection(Rank peer, Break repaired);
  void adopt_stripe(Rank peer, Connection& connection);
  void note_failed_dial(Rank peer, Connection& connection);
  void check_working(Rank peer, StreamLink& link, Clock::time_point now);
  [[nodiscard]] bool is_lost(Rank peer) const;
  void dial(Rank peer);
  /// Stops watching a broken link, which would otherwise fire for ever.
  void forget(Rank peer);
  void watch(int operation, int descriptor, Rank peer, Watch how);
  void watch(Rank peer, Watch how);

  ConnectionManager& connections_;
  const StatusHandler status_handler_;
  const Rank self_;
  Pool pool_;  ///< For what the rank sends to itself, and what links may have to send again.
  std::vector<std::unique_ptr<Job>> jobs_;
  /// Apart from `states_`, since every frame looks its link up.
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<PeerState> states_;
  std::vector<Rank> known_;
  std::vector<Rank> free_numbers_;
  bool has_had_tcp_ = false;
  Duration longest_round_trip_{};
  Fd events_;
  std::unique_ptr<Fabric> fabric_;
};

}  // namespace tutti::core

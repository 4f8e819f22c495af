// The process's listeners, and the connections that are being made, for all of its jobs.
//
// Any thread may ask for a connection. The background thread does the work, and hands each finished
// connection to the job that it is for.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <mutex>

#include "base/wait.hpp"
#include "net/acceptor.hpp"
#include "net/tcp_state.hpp"
#include "transport/connect/handshake.hpp"

namespace tutti::core {

/// The end of an attempt to reach a peer, or of its attempt to reach us.
struct Connection {
  enum class Outcome : std::uint8_t {
    connected,
    failed,       ///< The peer was reached, and calling again would not help.
    dismissed,    ///< It goes on without this rank.
    exhausted,    ///< One of the two has no descriptor left.
    unreachable,  ///< Nothing is known of the peer.
    refused,      ///< Every address has said that the peer is not there.
    gone,         ///< Likewise, and no network lies between, in which another could have said so.
  };

  Rank peer = 0;
  Outcome outcome = Outcome::connected;
  std::string fault{};
  TlsSocket socket{};        ///< Empty if there is a `fault`.
  std::uint32_t number = 0;  ///< Among those to that peer, from 1.
  std::uint32_t stripe = 0;  ///< Not zero: the socket is only a further one of that connection.
  bool is_outgoing = false;
  Fd heap{};  ///< If set, the peer has only brought this.
};

/// How the fault starts if every address has said that the peer is not there.
inline constexpr const char* absent_fault = "it no longer listens";

/// What to tell an asker about a rank. It runs on the background thread.
using StatusHandler = std::function<std::string(Rank)>;

/// One rank of one job.
class JobConnections {
 public:
  /// `addresses[r]` lists where to look for rank r, best first.
  JobConnections(Credentials credentials, std::vector<std::vector<std::string>> addresses,
                 StatusHandler status_handler = {})
      : credentials_(std::move(credentials)),
        addresses_(std::move(addresses)),
        status_handler_(std::move(status_handler)),
        peers_(addresses_.size()) {}

  /// Readable while there is news.
  [[nodiscard]] int descriptor() const { return wakeup_.descriptor(); }
  [[nodiscard]] bool has_news() const { return has_news_.load(std::memory_order_acquire); }
  std::vector<Connection> take_news();

  [[nodiscard]] const Credentials& credentials() const { return credentials_; }
  /// Only for a rank of this host.
  [[nodiscard]] Address local_address(Rank peer) const {
    return Address::resolve(addresses_[static_cast<std::size_t>(peer)].at(0)).front();
  }
  /// For the ranks that ask. It must stay open until the job is removed.
  void offer_segment(const Fd& file) { segment_ = &file; }

 private:
  friend class ConnectionManager;

  struct Peer {
    bool is_connected = false;
    std::optional<GreetingKind> refusal{};  ///< What its calls are answered with from now on.
    std::uint32_t connections = 0;  ///< Both ranks count alike, which tells a new call from a late one.
    std::span<const std::string> proven{};  ///< The address of the latest, if that is known.
  };

  Peer& peer(Rank rank) { return peers_[static_cast<std::size_t>(rank)]; }
  /// Other addresses may lead nowhere, and their silence would hide the word of the peer's host.
  std::span<const std::string> best_addresses(Rank rank) {
    return peer(rank).proven.empty() ? addresses_[static_cast<std::size_t>(rank)] : peer(rank).proven;
  }
  void deliver(Connection connection);

  const Credentials credentials_;
  const std::vector<std::vector<std::string>> addresses_;
  const StatusHandler status_handler_;
  std::vector<Peer> peers_;  ///< Under the connection manager's lock.

  std::atomic<const Fd*> segment_ = nullptr;
  std::mutex mutex_;
  std::vector<Connection> news_;
  std::atomic<bool> has_news_ = false;
  Wakeup wakeup_;
};

class ConnectionManager {
 public:
  /// Signals `wakeup` when `advance` should run.
  explicit ConnectionManager(const Wakeup& wakeup) : wakeup_(wakeup) {}

  /// Each opens its listener on first use, and returns the listener's address.
  Address listen_locally();
  Address listen(const Address& address, PortRange ports);

  void add(JobConnections& job);
  void remove(JobConnections& job);
  /// For a first connection, or because the latest of so many `connections` has broken. Nothing happens if a
  /// call is being made, or a newer connection has been.
  void call(JobConnections& job, Rank peer, std::uint32_t connections = 0);
  /// For a further socket of the connection with that number. Nothing tells if it fails.
  void call_for_stripe(JobConnections& job, Rank peer, std::uint32_t number, std::uint32_t stripe);
  /// From now on the peer is told that this rank goes on without it.
  void dismiss(JobConnections& job, Rank peer);
  /// Removes a job all of whose peers have been dismissed. They are still told so, since one that was cut off
  /// would take silence about its job for a death, and might go on alone.
  void retire(JobConnections& job);
  /// From now on, the peers that have had no connection find nobody here.
  void refuse_unconnected(JobConnections& job);
  /// Of the call to that peer, if one is being made.
  Reachability reachability(const JobConnections& job, Rank peer);

  /// For the background thread: what to sleep on, and until when.
  Clock::time_point watch(std::vector<pollfd>& descriptors);
  void advance();

 private:
  struct Outgoing {
    JobConnections* job;
    Rank peer;
    std::span<const std::string> addresses;
    std::size_t attempt = 0;
    std::uint32_t connections = 0;  ///< As its greeting counts them.
    std::uint32_t stripe = 0;
    std::optional<Handshake> handshake;
    bool greeted = false;
    Clock::time_point due{};  ///< When to try (again), or to turn to the next address.
    bool absent = true;       ///< In this round, every address has said that the peer is not there.
    bool exhausted = false;   ///< An attempt has failed for want of descriptors.
    bool is_kept_alive = false;
    bool delayed = false;  ///< An address has not answered.
    bool spare = false;    ///< It goes through the remaining addresses once, while another call waits.
    std::string attempts;
  };
  struct Incoming {
    [[nodiscard]] bool seems_genuine() const { return handshake.seems_genuine(); }

    Handshake handshake;
    Clock::time_point arrived = Clock::now();
  };

  [[nodiscard]] bool is_calling(const JobConnections& job, Rank peer) const;
  void accept_calls(const Fd& listener);
  [[nodiscard]] std::optional<std::string> key_for(std::string_view identity) const;
  /// False if no descriptor is left for it.
  bool keep_reserve();

  /// Each is true when it has finished.
  bool advance(Outgoing& call);
  bool take_answer(Outgoing& call, const Greeting& answer);
  static bool try_next(Outgoing& call, std::string_view outcome, bool absent);
  static bool try_again(Outgoing& call);
  bool advance(Incoming& call);
  /// For a caller that wants no link.
  static void serve(JobConnections& job, Handshake& handshake, const Greeting& greeting);
  void accept(JobConnections& job, Handshake& handshake, const Greeting& greeting);
  static void connected(JobConnections& job, Connection connection, std::span<const std::string> address);
  /// Whether a call has been overtaken by another.
  static bool is_needless(const Outgoing& call);

  const Wakeup& wakeup_;
  std::mutex mutex_;
  std::map<std::string, Fd> listeners_;
  Acceptor acceptor_;
  Fd reserve_;  ///< Given up when descriptors run out, so that a caller can be told.
  Clock::time_point accept_from_{};
  std::vector<JobConnections*> jobs_;
  std::deque<Credentials> retired_;  ///< Oldest first.
  std::list<Outgoing> outgoing_;
  std::list<Incoming> incoming_;
};

}  // namespace tutti::core

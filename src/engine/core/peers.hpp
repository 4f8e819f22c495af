// A rank's dealings with its peers, whatever the communicator. They go by the network's numbers here.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/mutex.hpp"
#include "engine/core/arrival.hpp"
#include "engine/core/coding_stage.hpp"
#include "engine/core/copy_strategy.hpp"
#include "engine/core/flight_recorder.hpp"
#include "engine/core/retained_sends.hpp"
#include "engine/core/waits.hpp"
#include "transport/connect/network.hpp"

namespace tutti::core {

/// What a rank learns about its job on joining.
struct EngineConfig {
  Credentials credentials;
  std::vector<std::vector<std::string>> addresses;
  std::vector<std::string> whereabouts;  ///< Each rank's host and process, for messages.
  std::unique_ptr<Fabric> fabric;
  Duration timeout{};
  Duration busy_wait{};
  bool crowded = false;  ///< The host has more ranks than cores for them.
  /// A second thread can move a call on while the program computes: it has a core, or waits for a network.
  bool can_overlap = true;
  std::string directory{};  ///< The flight recorder's.
  std::size_t ipc_cache_size = 1;
  Workers workers{};
  std::uint32_t first_context_id = 0;  ///< Lower ones are taken.
};

/// The ranks of one of the jobs that an engine serves.
struct JobPeers {
  std::vector<Rank> numbers;  ///< By rank.
  Network::Job* links;
  std::string directory;
};

/// The error that a frame carries: its tag is the status.
Error error_in(const Header& header, std::string_view text);

class Peers {
 public:
  /// Of its text, so that a frame fits the smallest datagram of a program's transport.
  static constexpr std::size_t shortest_control_frame = 1024 - sizeof(Header);

  /// Takes what it needs out of `job`.
  Peers(ConnectionManager& connections, EngineConfig& job);

  [[nodiscard]] const JobPeers& first_job() const { return jobs_.front(); }
  /// `numbers` is as for Network::add_job.
  const JobPeers& add_job(EngineConfig& job, std::vector<Rank> numbers);
  /// If another job remains, the peers that only this one had become unused.
  void remove_job(const JobPeers& job);
  [[nodiscard]] const std::vector<Rank>& unused() const { return unused_; }
  void remove_unused(Rank peer);
  /// In the job that the flight recorder shows, which is the latest. Negative if the peer is not in it.
  [[nodiscard]] Rank shown_rank(Rank peer) const { return peers_[peer].shown_rank; }
  /// Such as "rank 2 (node7, pid 4242)", with its rank in the latest job that has had it.
  [[nodiscard]] std::string describe(Rank peer) const;
  [[nodiscard]] Rank own_rank() const { return peers_[network_.self()].rank; }

  Network& network() { return network_; }
  RetainedSends& retained() { return retained_; }
  CodingStage& coding() { return coding_; }
  /// What a question and its answer may take beyond the usual, the making of a connection included.
  [[nodiscard]] Duration travel_time() const { return 4 * network_.longest_round_trip(); }
  FlightRecorder& recorder() { return recorder_; }
  [[nodiscard]] Waits::Owner owner() const { return owner_; }
  Pool& pool() { return pool_; }
  /// Held around the program's operators, which need not be thread-safe.
  Mutex& operator_lock() { return operator_lock_; }
  CopyStrategy& copier() { return copier_; }
  [[nodiscard]] const Workers& workers() const { return workers_; }
  /// The other way is to let the peer read a large message through the kernel.
  MethodTimer& single_copy() { return single_copy_; }
  [[nodiscard]] int size() const { return static_cast<int>(peers_.size()); }
  [[nodiscard]] const std::string& whereabouts(Rank peer) const { return peers_[peer].whereabouts; }

  /// The link, if data can go over it now. Asks for one if there is none.
  Link* link_for_sending(Rank peer) {
    Link* link = network_.link(peer);
    if (link == nullptr) [[unlikely]] {
      network_.connect(peer);
      link = network_.link(peer);
    }
    return peers_[peer].gone ? nullptr : link;
  }

  /// The link, if it goes through shared memory and lives. Such a one is made at once.
  ShmLink* shared_link(Rank peer) {
    if (network_.link(peer) == nullptr) [[unlikely]]
      network_.connect_if_local(peer);
    Link* link = network_.link(peer);
    return link != nullptr && link->shares_memory() && !peers_[peer].gone ? &as_shared(*link) : nullptr;
  }

  /// Something was sent to the peer, or freed for it: `flush` must tell it.
  void touch(Rank peer) {
    if (!std::exchange(peers_[peer].touched, true)) touched_[touched_count_++] = peer;
  }
  void flush() {
    if (holds_back()) flush_touched();
  }
  /// Bytes or frames that could not go out yet.
  [[nodiscard]] bool holds_back() const { return touched_count_ > 0; }
  [[nodiscard]] bool holds_back_for(Rank peer) const { return peers_[peer].touched; }

  void release(Rank peer, const Payload& payload) {
    if (payload.capacity != 0) {
      pool_.give(payload.writable(), payload.capacity);
    } else if (payload.loan != 0) {
      network_.link(peer)->give_back(payload.loan);
      touch(peer);
    }
  }
  void release(Rank peer, Unexpected& unexpected) {
    release(peer, unexpected.payload);
    pool_.give(reinterpret_cast<std::byte*>(&unexpected), sizeof unexpected);
  }

  /// Has the peer send a copy of the bytes that a frame describes.
  void decline(Rank peer, Arrival& arrival) {
    as_shared(*network_.link(peer)).decline(arrival.keep().loan);
    touch(peer);
  }

  /// Sends a small frame now, or as soon as the link allows. Its text is cut to `longest_control_frame`.
  void post(Rank peer, Header header, std::string_view text = {});
  [[nodiscard]] std::size_t longest_control_frame(Rank peer) const;

  void hide_wait(std::uint64_t id);

  /// From a frame that says that the peer has left, or has destroyed a communicator.
  void take_last_error(Rank peer, const Header& header, std::string_view text);
  /// With which its last call had ended by then.
  [[nodiscard]] const std::optional<Error>& last_error(Rank peer) const { return peers_[peer].last_error; }

  /// The peer is out of reach, and all that has come from it has been taken in. Unless it has left or died,
  /// it may come back with a new connection.
  void mark_gone(Rank peer);
  /// It has a new connection.
  void note_repair(Rank peer);
  void mark_leaving(Rank peer, bool goes_on) {
    peers_[peer].said_goodbye = true;
    peers_[peer].goes_on = goes_on;
  }
  /// Whether it is in a later job, which this rank is not in.
  [[nodiscard]] bool has_gone_on(Rank peer) const {
    return peers_[peer].goes_on || network_.is_dismissed_by(peer);
  }
  [[nodiscard]] bool is_gone(Rank peer) const { return peers_[peer].gone; }
  [[nodiscard]] bool said_goodbye(Rank peer) const { return peers_[peer].said_goodbye; }
  /// Whether a call or a shrink has ended without its answer, and nothing has been heard from it since.
  [[nodiscard]] bool is_silent(Rank peer) const { return peers_[peer].silent; }
  void set_silent(Rank peer, bool silent) { peers_[peer].silent = silent; }

  /// Point-to-point messages on its link. A goodbye tells how many have come, which shows the sender
  /// those that came too late.
  struct Counts {
    std::uint32_t sent = 0;
    std::uint32_t arrived = 0;
  };
  Counts& messages(Rank peer) { return peers_[peer].messages; }

 private:
  struct ControlFrame {
    Header header;
    std::string text;
  };
  struct Peer {
    bool touched = false;
    bool gone = false;
    bool said_goodbye = false;
    bool goes_on = false;
    bool silent = false;
    Counts messages;
    std::vector<ControlFrame> outbox;
    std::ptrdiff_t control_frames_sent = 0;  ///< At the start of the outbox.
    std::string whereabouts;
    std::optional<Error> last_error;
    int jobs = 0;
    Rank rank = 0;
    Rank shown_rank = -1;
  };

  const JobPeers& enter(JobPeers added, std::vector<std::string>& whereabouts);
  void show_latest_job();
  void flush_touched();
  void send_control_frames(Rank peer);
  bool send_control_frame(Rank peer, Header header, std::string_view text);

  FlightRecorder recorder_;
  Waits::Owner owner_ = std::this_thread::get_id();
  Network network_;
  Pool pool_;
  Mutex operator_lock_;
  CopyStrategy copier_;
  Workers workers_;
  MethodTimer single_copy_;
  RetainedSends retained_;
  CodingStage coding_;
  std::list<JobPeers> jobs_;  ///< Oldest first.
  std::vector<Rank> unused_;
  std::vector<Peer> peers_;
  std::vector<Rank> touched_;
  std::size_t touched_count_ = 0;
};

}  // namespace tutti::core

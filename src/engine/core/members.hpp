// A communicator's view of its members: how to address each, and how much may be sent to each unasked.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/intrusive_queue.hpp"
#include "engine/core/peers.hpp"
#include "engine/core/request.hpp"
#include "engine/core/slot_hints.hpp"

namespace tutti::core {

/// Collectives and point-to-point messages have credit of their own, so neither can hold up the other.
enum class CreditPool : std::uint8_t { collectives, messages };

struct Member {
  Rank peer = 0;  ///< The network's number for it.
  Rank job_rank = 0;
  std::uint32_t context_id = 0;  ///< Its number for this communicator.

  std::array<std::int64_t, 2> credit{};   ///< By pool: bytes that may still be sent to it.
  std::array<std::int64_t, 2> owed{};     ///< Bytes of its that have been used and not yet credited.
  std::array<std::int64_t, 2> granted{};  ///< Beyond the window, because its link is long.

  std::uint64_t admitted_slice = 0;  ///< Slices up to this one may overdraw.
  IntrusiveQueue<Unexpected>
      unexpected;  ///< Its frames for collectives and slices that have not started here.

  std::uint32_t messages_sent = 0;
  bool is_listed = false;             ///< Among those whose messages each pass looks at.
  std::size_t open_calls = 0;         ///< Sends to it and receives from it.
  IntrusiveQueue<Request> unoffered;  ///< Sends that wait for room on the link, in the order of issue.
  IntrusiveQueue<Request> accepted;   ///< Sends with a body still to go.

  std::array<std::int64_t, 2> held{};  ///< By pool: the cost of its frames that have been put aside.

  std::uint32_t heard_in = 0;  ///< The sequence number of the latest collective for which it has sent data.
  bool has_destroyed = false;
  bool has_shrunk = false;  ///< Before it destroyed the communicator, so it goes on in another.
};

struct Membership {
  std::string name;  ///< For messages, such as "world".
  Rank rank = 0;
  std::vector<Rank> job_ranks;
  std::vector<std::uint32_t> context_ids;
};

class Members {
 public:
  /// `job` is the one in which the membership counts ranks.
  Members(Peers& peers, const JobPeers& job, const Membership& membership);

  [[nodiscard]] Peers& peers() const { return peers_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Rank self() const { return self_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  Member& operator[](Rank rank) { return members_[rank]; }
  const Member& operator[](Rank rank) const { return members_[rank]; }
  /// Negative for a peer that is no member.
  [[nodiscard]] Rank rank_of(Rank peer) const { return peer < std::ssize(ranks_) ? ranks_[peer] : -1; }
  /// Null until there is one.
  [[nodiscard]] Link* link(Rank rank) const { return peers_.network().link(members_[rank].peer); }
  SlotHints& hints() { return hints_; }
  [[nodiscard]] const SlotHints& hints() const { return hints_; }
  /// Such as "rank 2 (node7, pid 4242)".
  [[nodiscard]] std::string describe(Rank rank) const;

  void post(Rank rank, Header header, std::string_view text = {}) {
    header.context_id = members_[rank].context_id;
    peers_.post(members_[rank].peer, header, text);
  }

  /// For other ranks and `tutti doctor`, until `Peers::hide_wait`.
  void show_wait(WaitChain chain, Duration so_far, std::vector<Rank> awaited) const;

  /// What a message takes from the credit: its bytes, and the record that the receiver keeps of it.
  static constexpr std::int64_t cost(std::size_t bytes) { return static_cast<std::int64_t>(bytes) + 256; }
  [[nodiscard]] std::int64_t window() const { return window_; }

  /// Counts a frame that has been put aside, and the bytes that will be added to it. Throws if the member has
  /// sent more than its credit can explain.
  void hold(Unexpected& unexpected, CreditPool credit_pool, std::size_t to_come = 0) {
    std::int64_t& held = members_[unexpected.source].held[index_of(credit_pool)];
    unexpected.cost = cost(unexpected.size + to_come);
    held += unexpected.cost;
    collective_frames_held_ += credit_pool == CreditPool::collectives ? 1 : 0;
    const std::int64_t granted = members_[unexpected.source].granted[index_of(credit_pool)];
    if (held > window_ + granted + most_overdrawn[index_of(credit_pool)]) [[unlikely]]
      fail(Status::peer, "{} sends far more than it has credit for", describe(unexpected.source));
  }
  [[nodiscard]] bool holds_collective_frames() const { return collective_frames_held_ > 0; }
  void let_go(Unexpected& unexpected, CreditPool credit_pool) {
    collective_frames_held_ -= credit_pool == CreditPool::collectives ? 1 : 0;
    members_[unexpected.source].held[index_of(credit_pool)] -= unexpected.cost;
    peers_.release(members_[unexpected.source].peer, unexpected);
  }

  /// A message has been used. Credit goes back in large pieces, so that it costs next to nothing.
  void repay(Rank rank, CreditPool credit_pool, std::size_t bytes) {
    std::int64_t& owed = members_[rank].owed[index_of(credit_pool)];
    owed += cost(bytes);
    if (owed >= window_ / 2) [[unlikely]]
      return_credit(rank, credit_pool);
  }
  void take_credit(Rank rank, const Header& header) {
    members_[rank].credit[header.tag & 1] += static_cast<std::uint32_t>(header.extent);
    bandwidth_delay_ = std::max(bandwidth_delay_, std::uint64_t{header.sequence} * KiB);
  }
  /// The most that a link between members has carried in one round trip, as far as this rank has heard. It
  /// spreads with the credits, since a rank must keep more under way even if its own links are short.
  [[nodiscard]] std::uint64_t bandwidth_delay() const { return bandwidth_delay_; }

 private:
  /// By pool: the rest of a slice of any sane size; one frame and its record.
  static constexpr std::array<std::int64_t, 2> most_overdrawn{4 * GiB, whole_limit + 256};

  void return_credit(Rank rank, CreditPool credit_pool);

  Peers& peers_;
  std::string name_;
  Rank self_;
  std::int64_t window_;
  std::uint64_t bandwidth_delay_ = 0;
  std::size_t collective_frames_held_ = 0;
  std::vector<Member> members_;
  std::vector<Rank> ranks_;
  SlotHints hints_{self_, size()};
};

}  // namespace tutti::core

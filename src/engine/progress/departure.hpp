// How a rank leaves its job, so that a send which has completed is delivered, or its loss is reported.
//
// A message may cross its receiver's goodbye. Each side sends, waits until the other's host has that, and
// then looks at the link once more. So at least one of them sees the loss.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "engine/core/awake_clock.hpp"
#include "engine/core/peers.hpp"

namespace tutti::core {

class Departure {
 public:
  Departure(Peers& peers, AwakeClock& clock, Duration timeout)
      : peers_(peers), clock_(clock), timeout_(timeout) {}

  /// From then on it waits only briefly for peers that lack nothing but that news.
  void note_failure() { has_seen_failure_ = true; }
  /// A call has ended with it.
  void note_error(Error error);
  /// A communicator has been destroyed here.
  void note_closed(std::uint32_t context_id, bool had_failed, bool was_shrunk);
  /// A goodbye, or a frame for such a communicator. Its payload has been dealt with.
  void take_frame(Rank peer, const Header& header);
  /// Says goodbye to the peers that no job has any more, and removes each once it has all that was sent.
  void leave_unused_peers();

  [[nodiscard]] bool has_left() const { return has_left_; }
  /// Says goodbye. `progress_and_check` takes in what has come.
  void leave(const std::function<void()>& progress_and_check) noexcept;
  /// The calls' buffers may be gone already, so none moves on, and peers see a death. But earlier sends are
  /// owed.
  void leave_with_calls_in_flight();

 private:
  /// With the error that ended this rank's last call, if one did: or peers would see only that it has gone.
  void post_goodbye(Rank peer, Header header);
  /// Runs `work` until the peers for which `is_awaited` holds have all that was sent to them, or have stopped
  /// taking it. Warns of data that they lack.
  void await_delivery(auto&& work, auto&& is_awaited);
  void take_goodbye(Rank peer, const Header& header);
  void say_goodbye(Rank peer);
  /// Whether the peer has taken nothing for too long.
  bool has_stalled(Rank peer, Link& link);
  void warn_if_undelivered(Rank peer);

  struct Delivery {
    std::uint64_t confirmed = UINT64_MAX;
    Clock::time_point since;
  };

  Peers& peers_;
  AwakeClock& clock_;
  const Duration timeout_;
  std::unordered_map<Rank, Delivery> deliveries_;
  // The numbers of communicators that have been closed.
  std::unordered_set<std::uint32_t> shrunk_;
  std::unordered_set<std::uint32_t> loss_reported_;  ///< By its failure, or by a warning.
  std::optional<Error> last_error_;
  std::uint64_t calls_at_last_error_ = 0;
  bool has_seen_failure_ = false;
  bool has_left_ = false;
};

}  // namespace tutti::core

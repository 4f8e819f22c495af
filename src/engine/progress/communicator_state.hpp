// A communicator inside the engine. Whatever goes wrong in it fails it, on every member, for good.
#pragma once

#include <optional>

#include "engine/collective/collectives.hpp"
#include "engine/fault/mismatch_report.hpp"
#include "engine/fault/watchdog.hpp"
#include "engine/message/messages.hpp"

namespace tutti::core {

class CommunicatorState {
 public:
  class Owner {
   public:
    /// It must be advanced, so that its calls end.
    virtual void note_failure(CommunicatorState& comm) = 0;
    /// A call has ended with it.
    virtual void note_error(const Error& error) = 0;

   protected:
    ~Owner() = default;
  };

  CommunicatorState(Owner& owner, const EngineServices& engine, Peers& peers, SpareSlices& spare_slices,
                    const JobPeers& job, const Membership& membership, IdleHook idle);

  [[nodiscard]] std::uint32_t context_id() const { return members_[members_.self()].context_id; }
  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] const IdleHook& idle_hook() const { return idle_; }
  [[nodiscard]] bool is_idle() const {
    return collectives_.is_idle() && messages_.is_idle() && !mismatch_report_;
  }
  [[nodiscard]] bool uses_a_device() const;
  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }

  ShrinkAgreement& shrink() { return shrink_; }

  /// For the flight recorder, as the call is made.
  FlightRecorder::Entry issue(const Call& call) {
    return call.recorder_entry(context_id(), is_collective(call.shape.operation) ? collectives_.issue() : 0);
  }
  void submit(Request& request);
  /// Each moves one small call on, and nothing else: the first collective, or a receive that has not been
  /// submitted.
  Attempt advance_flat();
  Attempt receive_at_once(Request& request);
  [[nodiscard]] bool runs_flat() const { return collectives_.runs_flat(); }
  [[nodiscard]] bool has_messages() const { return !messages_.is_idle(); }
  /// A thread works on its collectives without the lock.
  [[nodiscard]] bool only_receives_for(const Request& request) const {
    return collectives_.only_receives_for(request);
  }
  [[nodiscard]] bool is_unlocked() const { return collectives_.is_unlocked(); }
  [[nodiscard]] bool has_deferred_frames() const { return collectives_.has_deferred_frames(); }
  /// True if anything moved. It may let go of the lock for a while.
  bool advance();
  /// A frame from a peer.
  void deliver(Rank peer, Arrival& arrival);
  void watch(Clock::time_point now);
  /// The first round of questions whose answers `peek` may trust.
  [[nodiscard]] std::uint32_t next_round() const { return queries_.next_round(); }
  /// False until the member has begun the collective after this rank's latest; meanwhile it asks. `next`
  /// stays empty if that call is forgotten, or the two could wait for each other.
  bool peek(Rank rank, std::uint32_t round, std::optional<Signature>& next);
  void resume() { collectives_.resume(); }
  void cancel(Request& request) { messages_.cancel(request); }

  /// Tells the other members. Calls end at the next `advance`, since this may be reached from within one.
  void fail(const Error& error);
  /// For a fault of the rank's transport, which casts no doubt on calls that have finished.
  void fail_from_now(const Error& error) {
    told_ |= !failure_ && is_idle();
    fail(error);
  }
  /// If a mismatch report is open, fails with what it has found so far.
  void conclude();
  /// A peer that had counted as gone is back, or its bytes have been changed on the way. The communicator
  /// fails unless the `cause` is empty.
  void note_new_connection(Rank peer, std::string_view cause);
  /// As the program leaves: warns of a failure that no call has returned to it, or of data that none has
  /// taken.
  void tell_program();
  /// As the process exits with calls in flight.
  void note_exit();
  /// Lets go of all memory.
  void abandon(const Error& error);

  int drivers = 0;           ///< Threads that wait for its calls, and are awake.
  int waiters = 0;           ///< Like `drivers`, but also while they sleep.
  bool needs_fabric = true;  ///< Some of its members share no memory. Set before its first call.
  /// This rank goes on in another communicator, so that destroying this one is not leaving.
  bool is_superseded = false;
  bool is_active = false;  ///< On its owner's list of communicators to advance.

 private:
  void guarded(auto&& work);
  [[nodiscard]] bool is_working() const { return !failure_ && !mismatch_report_; }
  void deliver_control_frame(Rank source, const Header& header, std::string_view text);
  void open_mismatch_report(const Disagreement& cause);
  void record(const Error& error, bool is_own = true);
  void hear_withdrawer();
  void warn_of_unreceived();
  void tell(Rank rank);
  void tell_members(bool only_if_linked);

  Owner& owner_;
  EngineServices engine_;
  Members members_;
  Collectives collectives_;
  Messages messages_;
  StatusQueries queries_;
  ShrinkAgreement shrink_;
  Watchdog watchdog_;
  IdleHook idle_;
  std::optional<Error> failure_;
  std::string failure_text_;  ///< As the other members get it.
  Rank withdrawer_ = -1;      ///< Whose failure is known so far only by its taking back a buffer.
  /// While it lasts, no call moves.
  std::optional<MismatchReport> mismatch_report_;
  bool told_ = false;
  bool has_warned_of_unreceived_ = false;
};

}  // namespace tutti::core

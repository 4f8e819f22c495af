// A communicator inside the engine. Whatever goes wrong in it fails it, on every member, for good.
#pragma once

#include <optional>

#include "engine/health.hpp"
#include "engine/inquest.hpp"
#include "engine/muster.hpp"

namespace tutti::core {

class Channel {
 public:
  Channel(Endpoint& endpoint, Peers& peers, const Membership& membership, IdleHook idle);

  [[nodiscard]] std::uint32_t number() const { return members_[members_.self()].channel; }
  [[nodiscard]] const Members& members() const { return members_; }
  [[nodiscard]] const IdleHook& idle_hook() const { return idle_; }
  [[nodiscard]] bool is_idle() const { return collectives_.is_idle() && messages_.is_idle() && !inquest_; }
  [[nodiscard]] bool uses_a_device() const;
  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }

  Muster& muster() { return muster_; }

  /// For the logbook, as the call is made.
  Logbook::Entry issue(const Call& call) {
    return Logbook::entry_for(call, number(), is_collective(call.shape.operation) ? collectives_.issue() : 0);
  }
  bool run_express(Request& request, const Patience& patience, const Mutex& engine);
  void submit(Request& request);
  /// True if anything moved.
  bool advance();
  /// A frame from a rank of the job.
  void deliver(Rank peer, Arrival& arrival);
  void watch(Clock::time_point now);
  /// The first round of questions whose answers `peek` may trust.
  [[nodiscard]] std::uint32_t next_round() const { return contacts_.next_round(); }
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
  /// If an inquest is open, fails with what it has found so far.
  void conclude();
  /// A rank of the job has a new link. If there was an old one, frames may have been lost, so the channel
  /// fails.
  void note_new_link(Rank peer, const Link* old);
  /// As the program leaves: warns of a failure that no call has returned to it, or of data that none has
  /// taken.
  void tell_program();
  /// As the process exits with calls in flight.
  void note_exit();
  /// Lets go of all memory.
  void abandon(const Error& error);

  bool is_active = false;  ///< On the endpoint's list of channels to advance.

 private:
  void guarded(auto&& work);
  [[nodiscard]] bool is_working() const { return !failure_ && !inquest_; }
  void deliver_letter(Rank source, const Header& header, std::string_view text);
  void open_inquest(const Disagreement& cause);
  void record(const Error& error, std::string news);
  [[nodiscard]] std::string news_of(const Error& error) const;
  void hear_withdrawer();
  void warn_of_unreceived();
  void tell(Rank rank);
  void tell_members(bool only_if_linked);

  Endpoint& endpoint_;
  Members members_;
  Collectives collectives_;
  Messages messages_;
  Contacts contacts_;
  Muster muster_;
  Health health_;
  IdleHook idle_;
  std::optional<Error> failure_;
  std::string news_;      ///< Of the failure, as the other members get it.
  Rank withdrawer_ = -1;  ///< Whose failure is known so far only by its taking back a buffer.
  /// While it lasts, no call moves.
  std::optional<Inquest> inquest_;
  bool told_ = false;
  bool has_warned_of_unreceived_ = false;
};

}  // namespace tutti::core

// A communicator's point-to-point messages.
//
// A send makes an offer, which carries the start of the message if credit allows. If that is not all of it,
// the rest is pushed after it, or waits at the sender until a receive has matched the offer and accepted it.
// Any number of calls may be open: no pass looks at those that cannot move.
#pragma once

#include "engine/core/completion_queue.hpp"
#include "engine/core/members.hpp"
#include "engine/core/pending_calls.hpp"
#include "engine/device/device_message.hpp"
#include "engine/message/match_queue.hpp"

namespace tutti::core {

class Messages final : public PendingMessages {
 public:
  Messages(const EngineServices& engine, Members& members) : engine_(engine), members_(members) {}

  /// Ends a small receive whose message is the next on its link. Otherwise nothing has happened.
  Attempt receive_at_once(Request& request);
  /// If it `may_begin`, a small send may end at once.
  void submit(Request& request, bool may_begin);
  /// True if anything moved.
  bool advance();
  void deliver(Rank source, Arrival& arrival);
  /// Only if it is a receive that nothing has matched.
  void cancel(Request& request);
  /// Ends every call with `error`, and lets go of all memory.
  void abandon(const Error& error);

  [[nodiscard]] bool is_idle() const { return open_calls_ == 0; }
  [[nodiscard]] std::size_t open_calls() const override { return open_calls_; }
  void for_each(const std::function<void(Request&)>& visit) const override {
    for (const Rank rank : listed_) {
      members_[rank].accepted.for_each(visit);
      members_[rank].unoffered.for_each(visit);
    }
    finishing_.for_each(visit);
    offered_.for_each(visit);
    posted_.for_each(visit);
    matched_.for_each(visit);
  }
  [[nodiscard]] bool is_sending_to(Rank rank) const override {
    return !members_[rank].unoffered.empty() || !members_[rank].accepted.empty() ||
           finishing_.find([&](const Request& send) { return send.transfer.peer == rank; }) != nullptr;
  }
  /// How many messages have come that no receive has matched.
  [[nodiscard]] std::size_t unmatched() const { return offers_.size(); }
  [[nodiscard]] const Unexpected* unmatched_from(Rank rank) const override {
    const Unexpected* offer = offers_.front();
    while (offer != nullptr && rank >= 0 && offer->source != rank) offer = offer->next;
    return offer;
  }
  [[nodiscard]] bool is_over(const Request& request) const override;

 private:
  static constexpr int any = -1;
  /// Of a rank and a tag, either of which may be `any`; or of a rank and a message's number.
  static constexpr std::uint64_t key(Rank rank, std::uint32_t value) {
    return std::uint64_t{static_cast<std::uint32_t>(rank)} << 32 | value;
  }
  static std::uint64_t by_pattern(const Request& receive) {
    return key(std::max(receive.call.peer, any), std::max(receive.call.tag, any));
  }
  static std::uint64_t by_number(const Request& call) {
    return key(call.transfer.peer, call.transfer.number);
  }
  static std::uint64_t by_source_and_tag(const Unexpected& offer) {
    return key(offer.source, offer.header.tag);
  }
  static std::uint64_t by_source(const Unexpected& offer) { return key(offer.source, any); }
  static std::uint64_t by_tag(const Unexpected& offer) { return key(any, offer.header.tag); }
  static std::uint64_t by_sequence(const Unexpected& offer) {
    return key(offer.source, offer.header.sequence);
  }
  /// In the order of `offers_`.
  enum OfferKey : std::uint8_t { source_and_tag, source_only, tag_only, sequence };

  /// False if nothing has happened.
  bool send_at_once(const Call& call);
  /// Counts a call with that rank, or with any.
  void open(Rank peer);
  void close(Rank peer);
  void finish(Request& request);
  Unexpected* find_offer(const Request& receive);
  bool advance_sends(Member& member);
  /// For a send that needs no more of its link, but perhaps the end of its ticket.
  void retire(Request& send);
  void finish_send(Request& send);
  bool finish_sends();
  void offer(Request& send, Link& link);
  void begin_body(Request& send);
  /// False if the link is full.
  bool send_body(Request& send, Link& link);
  void hold_offer(Rank source, Arrival& offer);
  /// False if it belongs to no offer that is held.
  bool hold_body(Rank source, Arrival& body);
  void match(Request& receive, Rank source, Arrival& offer);
  void take_bytes(Request& receive, Arrival& arrival);
  void accept(const Request& receive);
  /// True if any of the receives into device memory has moved.
  bool land_on_devices();
  bool poll_peers();

  EngineServices engine_;
  Members& members_;
  IntrusiveQueue<Request> finishing_;       ///< Sends that wait only for their tickets.
  MatchQueue<Request, by_number> offered_;  ///< Sends that wait to be accepted.
  MatchQueue<Request, by_pattern> posted_;  ///< Receives that wait for an offer.
  MatchQueue<Request, by_number> matched_;  ///< Receives that wait for the rest.
  /// Offers that wait for a receive.
  MatchQueue<Unexpected, by_source_and_tag, by_source, by_tag, by_sequence> offers_;
  std::size_t open_calls_ = 0;
  std::size_t open_for_any_ = 0;   ///< Receives whose source is not known yet.
  std::vector<Rank> listed_;       ///< Includes every member with open calls.
  bool lands_on_devices_ = false;  ///< Perhaps some of `matched_` do.
  std::vector<Bytes> pieces_;
};

}  // namespace tutti::core

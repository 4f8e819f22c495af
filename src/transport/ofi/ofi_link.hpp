// A link whose frames are numbered packets of an OfiPort.
#pragma once

#include "base/intrusive_queue.hpp"
#include "transport/ofi/liveness_links.hpp"
#include "transport/ofi/port.hpp"

namespace tutti::core {

/// What a rank's links have in common.
struct OfiContext {
  [[nodiscard]] Mac::Tag tag_for(const OfiLabel& label, Rank receiver, std::size_t size) const;

  OfiPort& port;
  LivenessLinks liveness_links;
  std::unique_ptr<Mac> mac;
  Rank rank;
  std::size_t unsent = 0;  ///< Packets that the provider has asked to be given later.
};

class OfiLink final : public Link {
 public:
  OfiLink(OfiContext& context, Rank peer);

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override;
  bool done(Ticket ticket) override;
  bool peek(Frame& frame) override;
  void pop() override { port_.give(*inbox_.pop()); }
  Loan borrow() override;
  void give_back(Loan loan) override;
  bool flush() override;
  bool delivered() override;

  // For the fabric.

  /// A packet from the peer, which the link now owns.
  void arrive(Packet& packet);
  /// The provider has finished with a packet for the peer. `error` is libfabric's code, or zero.
  void complete(Packet& packet, int error);
  void lose(const LivenessLinks::Break& liveness_link);
  /// The peer is leaving, and waits for a receipt that is not on its way yet.
  [[nodiscard]] bool owes_receipt() const { return receipt_ != nullptr && fault().empty(); }

 private:
  Packet& labelled(std::uint64_t number, const Header& header, std::size_t size);
  void submit(Packet& packet);
  void admit(Packet& packet);
  void suspect();
  void suspect_if_slow();

  OfiContext& context_;
  OfiPort& port_;
  Rank peer_;

  // Packets go from the first queue to the second, in the order of their numbers.
  IntrusiveQueue<Packet> unsent_;
  IntrusiveQueue<Packet> in_flight_;
  std::uint64_t sent_ = 0;
  std::uint64_t first_lost_ = UINT64_MAX;
  std::size_t unfinished_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t goodbye_ = 0;  ///< Its number. The peer heeds no later frame.

  IntrusiveQueue<Packet> overtakers_;  ///< They came before a packet with a lower number.
  std::size_t overtaking_bytes_ = 0;
  IntrusiveQueue<Packet> inbox_;
  std::uint64_t admitted_ = 0;
  Packet* receipt_ = nullptr;

  Clock::time_point held_up_since_{};
  bool suspected_ = false;
  bool heard_since_suspected_ = false;
};

}  // namespace tutti::core

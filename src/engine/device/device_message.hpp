// One end of a point-to-point message whose buffer is on a device.
//
// The peer maps the sender's buffer if it can. Otherwise the bytes pass through a few pinned chunks, so that
// the device copies one while the link carries another.
#pragma once

#include <deque>

#include "engine/device/device_context.hpp"

namespace tutti::core {

class DeviceMessage {
 public:
  explicit DeviceMessage(Request& request);
  DeviceMessage(const DeviceMessage&) = delete;
  DeviceMessage& operator=(const DeviceMessage&) = delete;
  /// It waits for the device only if the call has failed.
  ~DeviceMessage();

  /// Sends what is ready of the body.
  void send(Rank peer, Link& link, Header header);

  /// Whether a frame that describes its bytes may come now.
  [[nodiscard]] bool can_borrow() const { return !owes_accept && !borrowed_; }
  /// Takes a frame from that rank of the job.
  void receive(Rank peer, Arrival& arrival);
  /// True once all of a received message is in its buffer.
  bool land();

  /// The accept waits for the stream's earlier work, so that the body need not.
  bool owes_accept = false;

 private:
  struct Chunk {
    std::span<std::byte> pinned;
    std::uint64_t start;   ///< In the message.
    std::size_t used = 0;  ///< Sent, or received.
    std::optional<EventId> copied;
  };

  /// Calls visit(address, bytes before it, bytes) for each run of the buffers in that part of the message.
  void for_each_run(std::uint64_t start, std::size_t bytes, auto visit) const;
  Chunk& add_chunk(std::uint64_t start);
  void drop_chunk();
  /// False if the next bytes must go through the host.
  bool lend(Rank peer, Link& link, Header header);
  void upload(bool also_unfilled);

  Request& request_;
  DeviceContext& device_;
  std::deque<Chunk> chunks_;
  std::size_t lent_bytes_ = 0;
  bool may_lend_ = true;
  std::optional<Borrowed> borrowed_;
  EventId last_ = 0;
};

}  // namespace tutti::core

// A link over stream sockets: TCP, or a local socket where memory could not be shared.
//
// It outlives its connections. Each frame acknowledges the bytes that have come the other way, and the link
// keeps the rest of what it has sent. On a new connection each end first says how many bytes it has received,
// and the other goes on from there. tests/model/resuming.pml is a model of that.
#pragma once

#include "net/tcp_state.hpp"
#include "transport/link.hpp"
#include "transport/tcp/path_meter.hpp"
#include "transport/tcp/send_log.hpp"

namespace tutti::core {

/// What stands before each payload.
struct StreamPrefix {
  /// In place of a length. Such frames have no payload, and are the link's own.
  enum : std::uint32_t {
    striping = UINT32_MAX - 1,  ///< From `extent` on, connection number `sequence` uses `tag` sockets.
    acknowledgement = UINT32_MAX,
  };

  std::uint32_t length = 0;
  Header header;
  std::uint64_t received = 0;
};

class StreamLink final : public Link {
 public:
  /// `number` counts the connections between the two ranks, from 1. The link acknowledges at the latest when
  /// `most_unacknowledged` bytes have come. The pool must outlive it.
  StreamLink(TlsSocket socket, Pool& pool, std::uint32_t number = 1, std::size_t most_unacknowledged = MiB);

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override;
  bool done(Ticket ticket) override { return ticket < last_ticket_ || flush(); }
  bool flush() override;
  bool delivered() override;
  bool owes_data() override;
  bool peek(Frame& frame) override;
  void pop() override;
  std::size_t read(std::byte* to, std::size_t bytes) override;

  /// Like `send`, but the link may read the pieces again until it is told to `release` them. The bytes taken
  /// end at `position()`.
  Sent send_retaining(const Header& header, std::span<const Bytes> pieces);
  [[nodiscard]] std::uint64_t position() const { return log_.end(); }
  [[nodiscard]] bool is_acknowledged(std::uint64_t position) const { return position <= log_.acknowledged(); }
  /// Copies what it still needs of the bytes between two positions.
  void release(std::uint64_t from, std::uint64_t to);

  /// Goes on over a later connection, and has no fault any more.
  void resume(TlsSocket socket, std::uint32_t number);
  /// A further socket of the present connection. False if it is not wanted.
  bool add_socket(TlsSocket socket, std::size_t index, bool is_outgoing);
  [[nodiscard]] const StripedSocket& socket() const { return socket_; }
  [[nodiscard]] std::uint32_t connection_number() const { return number_; }
  [[nodiscard]] std::uint32_t repairs() const { return repairs_; }
  [[nodiscard]] const PathMeter& meter() const { return meter_; }
  /// In bytes a second. Zero if it is not known yet, or if no wire limits it.
  double measure_rate() { return leaves_machine_ ? meter_.measure_rate(socket_, log_.sent()) : 0; }

  /// Whether the network can break its connection while both ranks live.
  [[nodiscard]] bool is_tcp() const { return !is_local_; }
  [[nodiscard]] bool is_encrypted() const { return socket_.first().is_encrypted(); }
  /// Whether a rank that sleeps should be woken when the first socket takes more.
  [[nodiscard]] bool waits_for_room() const;
  /// Whether a new connection would probably get through sooner than the present one.
  bool is_stalled();
  /// Grows as the peer's host takes in what was sent.
  [[nodiscard]] std::uint64_t confirmed() const;
  /// For a process that is exiting: drops what has come, so that the peer is not held up. From then on it
  /// shows no new frames, and does not resume.
  void discard_input();

 private:
  [[nodiscard]] bool is_connected() const { return fault().empty() && position_bytes_due_ == 0; }
  void begin_connection();
  void append_prefix(std::uint32_t length, const Header& header);
  /// Whether the sockets have taken all.
  bool write_log();
  void measure() {
    if (meter_.is_due()) [[unlikely]]
      meter_.measure(socket_, received_, confirmed());
  }
  /// Takes the sockets that have been added into use.
  void widen();
  /// On a new connection: whether the peer's position has come, so that frames may follow.
  bool exchange_positions();
  bool take_acknowledgement(std::uint64_t position);
  /// Whether the prefix of a frame for the engine has come.
  bool begin_frame();
  void take_striping(const Header& header);
  bool succeeded(ssize_t result);
  std::size_t receive(std::byte* to, std::size_t bytes);
  /// Whether `bytes` are buffered.
  bool fill(std::size_t bytes);
  void advance(std::size_t bytes);

  StripedSocket socket_;
  const bool is_local_;
  const bool leaves_machine_;
  const std::size_t most_unacknowledged_;
  std::uint32_t number_;
  std::uint32_t repairs_ = 0;
  bool discards_ = false;
  PathMeter meter_;

  SendLog log_;
  Ticket last_ticket_ = 0;
  std::uint64_t data_end_ = 0;       ///< Of the last frame with the program's data.
  std::uint64_t known_to_move_ = 0;  ///< Up to here, all was found to have reached the peer's host.
  std::uint64_t sent_before_ = 0;    ///< The most on any earlier connection.
  std::uint64_t peers_position_ = 0;
  std::size_t position_bytes_due_ = 0;  ///< Of that, on a new connection.

  Mapping inbox_{whole_limit};
  std::uint64_t received_ = 0;
  std::uint64_t received_as_told_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  StreamPrefix current_;  ///< What is left of the frame being received.
  bool in_frame_ = false;
  std::size_t shown_ = 0;
};

// Each is null for any other link.
inline StreamLink* as_stream(Link* link) {
  return link != nullptr && link->is_stream() ? static_cast<StreamLink*>(link) : nullptr;
}
inline StreamLink* as_tcp(Link* link) {
  StreamLink* stream = as_stream(link);
  return stream != nullptr && stream->is_tcp() ? stream : nullptr;
}

}  // namespace tutti::core

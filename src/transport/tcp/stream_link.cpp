#include "transport/tcp/stream_link.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/copy.hpp"
#include "base/error.hpp"

namespace tutti::core {
namespace {

/// Bounds how long a frame holds up the next.
constexpr std::size_t longest_frame = 512 * KiB;
/// Small frames come in with one system call. Of a large one, only this much is copied twice.
constexpr std::size_t read_ahead = 32 * KiB;
/// Up to here a copy and a plain send are quicker than a gathering one.
constexpr std::size_t small_piece = 2 * KiB;
/// Copying less is quicker than asking the socket whether it has been acknowledged.
constexpr std::size_t least_copy_to_save = 64 * KiB;

}  // namespace

StreamLink::StreamLink(TlsSocket socket, Pool& pool, std::uint32_t number, std::size_t most_unacknowledged)
    : Link(whole_limit),
      socket_(std::move(socket)),
      is_local_(Address::bound_to(socket_.first().fd()).is_local()),
      leaves_machine_(!is_local_ && !Address::bound_to(socket_.first().fd()).is_loopback()),
      most_unacknowledged_(is_local_ ? SIZE_MAX : most_unacknowledged),
      number_(number),
      log_(pool) {
  is_stream_ = true;
  begin_connection();
}

void StreamLink::resume(TlsSocket socket, std::uint32_t number) {
  if (discards_) return;
  socket_ = StripedSocket(std::move(socket));
  number_ = number;
  ++repairs_;
  fault_.clear();
  begin_connection();
}

void StreamLink::begin_connection() {
  meter_.restart(socket_, received_, log_.sent());
  known_to_move_ = 0;
  sent_before_ = std::max(sent_before_, log_.sent());
  // Nothing can have been lost before the first.
  if (number_ == 1 || is_local_) return;
  position_bytes_due_ = sizeof peers_position_;
  // A new socket has room for this.
  const iovec position{&received_, sizeof received_};
  succeeded(socket_.send(0, {&position, 1}));
}

bool StreamLink::exchange_positions() {
  const auto rest = std::as_writable_bytes(std::span(&peers_position_, 1)).last(position_bytes_due_);
  const ssize_t got = socket_.receive(0, rest);
  if (got == 0) set_fault(closed_fault);
  if (succeeded(got)) position_bytes_due_ -= static_cast<std::size_t>(got);
  if (position_bytes_due_ > 0) return false;
  if (peers_position_ < log_.acknowledged() || !take_acknowledgement(peers_position_)) {
    set_fault(malformed_fault);
    return false;
  }
  log_.rewind();
  return true;
}

bool StreamLink::take_acknowledgement(std::uint64_t position) {
  if (position > log_.end()) return false;
  // Under TLS, a send that has failed may have got some bytes through.
  if (position > log_.sent()) log_.note_sent(position - log_.sent());
  // A frame that is sent again brings an old one.
  if (position > log_.acknowledged()) log_.acknowledge(position);
  return true;
}

bool StreamLink::add_socket(TlsSocket socket, std::size_t index, bool is_outgoing) {
  return !is_local_ && index >= 1 && index < StripedSocket::most_sockets &&
         socket_.add(std::move(socket), index, is_outgoing);
}

void StreamLink::append_prefix(std::uint32_t length, const Header& header) {
  const StreamPrefix prefix{length, header, received_as_told_ = received_};
  std::memcpy(log_.append(sizeof prefix), &prefix, sizeof prefix);
}

Sent StreamLink::send(const Header& header, std::span<const Bytes> pieces, Lending /*lending*/) {
  const Sent sent = send_retaining(header, pieces);
  // Only now, so that the peer does not wait for the copy.
  if (sent.bytes > small_piece) log_.copy_references(log_.end() - sent.bytes, log_.end());
  return sent;
}

Sent StreamLink::send_retaining(const Header& header, std::span<const Bytes> pieces) {
  if (!write_log()) return {};
  measure();
  if (socket_.outgoing() > socket_.outgoing_in_use()) [[unlikely]]
    widen();
  std::size_t length = 0;
  for (const Bytes piece : pieces) length += piece.size();
  length = std::min({length, std::size_t{header.size}, longest_frame});
  append_prefix(static_cast<std::uint32_t>(length), header);
  for (std::size_t left = length; left > 0; pieces = pieces.subspan(1)) {
    const Bytes piece = pieces.front().first(std::min(pieces.front().size(), left));
    piece.size() <= small_piece ? copy_bytes(log_.append(piece.size()), piece.data(), piece.size())
                                : log_.append_reference(piece);
    left -= piece.size();
  }
  if (header.kind() <= Kind::offer || header.kind() == Kind::coded) data_end_ = log_.end();
  return {true, length, write_log() ? 0 : ++last_ticket_};
}

void StreamLink::release(std::uint64_t from, std::uint64_t to) {
  if (!is_acknowledged(to) && to - from >= least_copy_to_save && !in_frame_) begin_frame();
  log_.copy_references(from, to);
}

void StreamLink::widen() {
  const std::size_t sockets = socket_.outgoing();
  if (!socket_.has_begun_striping(log_.sent())) return;
  // The peer may read this far ahead before it sees the frame.
  constexpr std::uint64_t stripe = StripedSocket::stripe;
  const std::uint64_t from = (log_.end() + sizeof(StreamPrefix) + whole_limit + stripe) / stripe * stripe;
  append_prefix(StreamPrefix::striping,
                {.extent = from, .sequence = number_, .tag = static_cast<std::uint32_t>(sockets)});
  socket_.stripe_output(from, sockets);
}

void StreamLink::take_striping(const Header& header) {
  if (header.sequence != number_) return;
  if (is_local_ || header.tag < 1 || header.tag > StripedSocket::most_sockets)
    return set_fault(malformed_fault);
  socket_.stripe_input(header.extent, header.tag);
}

bool StreamLink::write_log() {
  if (!is_connected() && (!fault().empty() || !exchange_positions())) [[unlikely]]
    return false;
  while (log_.sent() < log_.end()) {
    std::array<iovec, 64> room;
    const auto runs = log_.list_unsent(room, socket_.longest_send(log_.sent()));
    const ssize_t sent = socket_.send(log_.sent(), runs);
    if (!succeeded(sent)) return false;
    log_.note_sent(static_cast<std::size_t>(sent));
    // A local socket has put its bytes into the peer's queue already.
    if (is_local_) log_.acknowledge(log_.sent());
  }
  return socket_.flush() || succeeded(-1);
}

bool StreamLink::flush() {
  if (!write_log()) return false;
  if (received_ - received_as_told_ < most_unacknowledged_) [[likely]]
    return true;
  append_prefix(StreamPrefix::acknowledgement, {});
  return write_log();
}

bool StreamLink::waits_for_room() const {
  return is_connected() && (log_.sent() < log_.end() || socket_.first().bytes_unsent() > 0);
}

std::uint64_t StreamLink::confirmed() const {
  if (is_local_ || position_bytes_due_ > 0) return log_.acknowledged();
  return log_.sent() - std::min<std::uint64_t>(socket_.unconfirmed(), log_.sent() - log_.acknowledged());
}

bool StreamLink::delivered() {
  // Closing with unread input resets the connection, which would discard what is not yet confirmed.
  return write_log() ? confirmed() == log_.end() : is_acknowledged(log_.end());
}

bool StreamLink::owes_data() {
  // What no socket has taken yet is of a send that is not over. And stripes are not confirmed in order.
  const std::uint64_t taken = std::max(log_.sent(), sent_before_);
  const std::uint64_t end = socket_.outgoing_in_use() > 1 ? taken : std::min(data_end_, taken);
  return !is_local_ && !is_acknowledged(data_end_) && confirmed() < end;
}

bool StreamLink::is_stalled() {
  if (known_to_move_ == log_.end() && is_connected()) return false;
  known_to_move_ = confirmed();
  return socket_.is_stalled();
}

void StreamLink::discard_input() {
  if (is_local_) return;
  discards_ = true;
  // Sending again would read buffers that may be gone.
  if (position_bytes_due_ > 0 || log_.sent() < sent_before_) set_fault(reset_fault);
  socket_.for_each([&](const TlsSocket& socket) {
    const ssize_t got = recv(socket.fd().get(), nullptr, GiB, MSG_TRUNC);
    if (got == 0) set_fault(closed_fault);
    succeeded(got);
  });
}

bool StreamLink::begin_frame() {
  while (fault() != malformed_fault && fill(sizeof current_)) {
    std::memcpy(static_cast<void*>(&current_), inbox_.data() + begin_, sizeof current_);
    const bool is_own = current_.length >= StreamPrefix::striping;
    if ((!is_own && !is_well_formed(current_.header, current_.length)) ||
        !take_acknowledgement(current_.received)) {
      set_fault(malformed_fault);
      break;
    }
    begin_ += sizeof current_;
    if (!is_own) return in_frame_ = true;
    if (current_.length == StreamPrefix::striping) take_striping(current_.header);
  }
  return false;
}

bool StreamLink::peek(Frame& frame) {
  if (!in_frame_ && !begin_frame()) return false;
  if (!may_split(current_.header.kind()) && !fill(current_.length)) return false;
  const bool buffered = end_ > begin_ || current_.length == 0;
  shown_ = buffered ? std::min<std::size_t>(end_ - begin_, current_.length) : current_.length;
  frame = {current_.header, buffered ? inbox_.data() + begin_ : nullptr, shown_, false};
  return true;
}

void StreamLink::pop() {
  begin_ += shown_;
  advance(shown_);
}

std::size_t StreamLink::read(std::byte* to, std::size_t bytes) {
  const std::size_t got = receive(to, bytes);
  advance(got);
  return got;
}

bool StreamLink::succeeded(ssize_t result) {
  // A reset that follows the peer's close gives EPIPE.
  if (result < 0 && !would_block()) {
    set_fault(errno == EPIPE        ? closed_fault
              : errno == tls_error  ? tampered_fault
              : errno != ECONNRESET ? "its connection failed: " + system_message(errno)
              : is_local_           ? closed_fault
                                    : reset_fault);
  }
  return result >= 0;
}

std::size_t StreamLink::receive(std::byte* to, std::size_t bytes) {
  if (discards_) return 0;
  if (position_bytes_due_ > 0) [[unlikely]] {
    // What waits to be sent gets its turn first, since the frames that follow may break this connection too.
    exchange_positions();
    return 0;
  }
  const ssize_t got = socket_.receive(received_, {to, bytes});
  if (got == 0) set_fault(closed_fault);
  if (!succeeded(got)) return 0;
  received_ += static_cast<std::uint64_t>(got);
  measure();
  return static_cast<std::size_t>(got);
}

bool StreamLink::fill(std::size_t bytes) {
  if (end_ - begin_ >= bytes) return true;
  end_ -= begin_;
  std::memmove(inbox_.data(), inbox_.data() + std::exchange(begin_, 0), end_);
  while (const std::size_t got = receive(inbox_.data() + end_, std::max(bytes, read_ahead) - end_)) {
    if ((end_ += got) >= bytes) return true;
  }
  return false;
}

void StreamLink::advance(std::size_t bytes) {
  current_.length -= static_cast<std::uint32_t>(bytes);
  current_.header.size -= static_cast<std::uint32_t>(bytes);
  in_frame_ = current_.length > 0;
}

}  // namespace tutti::core

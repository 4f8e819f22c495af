#include "transport/tcp/stream_link.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/copy.hpp"
#include "base/error.hpp"
#include "memory/host/mapping.hpp"
#include "net/socket.hpp"

namespace tutti::core {
namespace {

struct Prefix {
  std::uint32_t length;  ///< Of this frame's payload.
  Header header;
};

/// Bounds the copy that a partly written frame may leave behind, and how long a frame holds up the next.
constexpr std::size_t longest_frame = 512 * KiB;
/// Small frames come in with one system call. Of a large one, only this much is copied twice.
constexpr std::size_t read_ahead = 32 * KiB;
/// Up to here a copy and a plain send are quicker than a gathering one.
constexpr std::size_t small_frame = 2 * KiB;
constexpr std::size_t most_pieces = 256;

class StreamLink final : public Link, Pollable, ByteStream {
 public:
  explicit StreamLink(TlsSocket socket)
      : Link(whole_limit, this, this),
        socket_(std::move(socket)),
        is_local_(Address::bound_to(socket_.fd()).is_local()) {
    socket_.read_ahead();
  }

  [[nodiscard]] bool is_encrypted() const override { return socket_.is_encrypted(); }

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override {
    if (!flush()) return {};
    Prefix prefix{0, header};
    if (header.size <= small_frame || (!may_split(header.kind()) && pieces.size() >= most_pieces)) {
      prefix.length = header.size;
      std::memcpy(outbox_.data(), &prefix, sizeof prefix);
      gather_bytes(outbox_.data() + sizeof prefix, pieces, header.size);
      backlog_ = {outbox_.data(), sizeof prefix + header.size};
    } else if (!write(prefix, pieces, lending != Lending::never && may_split(header.kind()))) {
      return {};
    }
    is_sending_data_ = header.kind() <= Kind::offer;
    note_progress();
    return {true, prefix.length, flush() ? 0 : ++last_ticket_};
  }

  bool done(Ticket ticket) override { return ticket < last_ticket_ || flush(); }

  bool flush() override {
    if (backlog_.empty()) return socket_.flush() || succeeded(-1);
    const ssize_t sent = socket_.send(backlog_);
    if (succeeded(sent)) backlog_ = backlog_.subspan(static_cast<std::size_t>(sent));
    note_progress();
    return backlog_.empty() && flush();
  }

  void withdraw(Ticket ticket) override {
    if (ticket != last_ticket_ || backlog_.empty()) return;
    std::memmove(outbox_.data(), backlog_.data(), backlog_.size());
    backlog_ = {outbox_.data(), backlog_.size()};
  }

  bool delivered() override {
    // Closing with unread input resets the connection, which would discard what is not yet acknowledged.
    return flush() && confirmed() == socket_.bytes_taken();
  }

  /// A local socket has put its bytes into the peer's queue already.
  bool owes_data() override { return !is_local_ && confirmed() < data_end_; }

  std::uint64_t confirmed() override {
    const std::uint64_t sent = socket_.bytes_taken() - socket_.bytes_unsent();
    int unacknowledged = 0;
    if (is_local_ || ioctl(descriptor(), SIOCOUTQ, &unacknowledged) != 0) return sent;
    return sent - std::min<std::uint64_t>(unacknowledged, sent);
  }

  void discard_input() override {
    if (is_local_) return;
    discards_ = true;
    const ssize_t got = recv(descriptor(), nullptr, GiB, MSG_TRUNC);
    if (got == 0) set_fault(closed_fault);
    succeeded(got);
  }

  [[nodiscard]] bool is_tcp() const override { return !is_local_; }

  bool peek(Frame& frame) override {
    if (!in_frame_) {
      if (!fill(sizeof current_)) return false;
      std::memcpy(static_cast<void*>(&current_), inbox_.data() + begin_, sizeof current_);
      if (!is_well_formed(current_.header, current_.length)) {
        set_fault(malformed_fault);
        return false;
      }
      begin_ += sizeof current_;
      in_frame_ = true;
    }
    if (!may_split(current_.header.kind()) && !fill(current_.length)) return false;
    const bool buffered = end_ > begin_ || current_.length == 0;
    shown_ = buffered ? std::min<std::size_t>(end_ - begin_, current_.length) : current_.length;
    frame = {current_.header, buffered ? inbox_.data() + begin_ : nullptr, shown_, false};
    return true;
  }

  void pop() override {
    begin_ += shown_;
    advance(shown_);
  }

  std::size_t read(std::byte* to, std::size_t bytes) override {
    const std::size_t got = receive(to, bytes);
    advance(got);
    return got;
  }

  [[nodiscard]] int descriptor() const override { return socket_.fd().get(); }

  [[nodiscard]] Reachability reachability() const override { return reachability_on(socket_.fd()); }

  bool arm() override {
    return std::exchange(refused_, false) || !backlog_.empty() || socket_.bytes_unsent() > 0;
  }

 private:
  /// Sets the frame's length. False if the socket took nothing; what it left of the frame is the backlog.
  bool write(Prefix& prefix, std::span<const Bytes> pieces, bool lends) {
    std::array<iovec, most_pieces> parts;
    parts[0] = {&prefix, sizeof prefix};
    std::size_t count = 1;
    for (; count < most_pieces && count <= pieces.size() && prefix.length < longest_frame; ++count) {
      const Bytes piece = pieces[count - 1];
      parts[count] = {const_cast<std::byte*>(piece.data()),
                      std::min(piece.size(), longest_frame - prefix.length)};
      prefix.length += static_cast<std::uint32_t>(parts[count].iov_len);
    }
    const ssize_t sent = socket_.send(std::span<const iovec>(parts).first(count));
    refused_ = !succeeded(sent);
    if (refused_) return false;
    auto skip = static_cast<std::size_t>(sent);
    if (const iovec& last = parts[count - 1]; lends && sizeof prefix + prefix.length - skip <= last.iov_len) {
      backlog_ = Bytes(static_cast<const std::byte*>(last.iov_base), last.iov_len)
                     .last(sizeof prefix + prefix.length - skip);
      return true;
    }
    std::size_t kept = 0;
    for (const iovec& part : std::span(parts).first(count)) {
      const std::size_t skipped = std::min(skip, part.iov_len);
      copy_bytes(outbox_.data() + kept, static_cast<const std::byte*>(part.iov_base) + skipped,
                 part.iov_len - skipped);
      skip -= skipped;
      kept += part.iov_len - skipped;
    }
    backlog_ = {outbox_.data(), kept};
    return true;
  }

  void note_progress() {
    if (is_sending_data_) data_end_ = socket_.bytes_taken();
  }

  bool succeeded(ssize_t result) {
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

  std::size_t receive(std::byte* to, std::size_t bytes) {
    if (discards_) return 0;
    const ssize_t got = socket_.receive({to, bytes});
    if (got == 0) set_fault(closed_fault);
    return succeeded(got) ? static_cast<std::size_t>(got) : 0;
  }

  /// Whether `bytes` are buffered, after at most one read.
  bool fill(std::size_t bytes) {
    const std::size_t have = end_ - begin_;
    if (have >= bytes) return true;
    std::memmove(inbox_.data(), inbox_.data() + begin_, have);
    begin_ = 0;
    end_ = have + receive(inbox_.data() + have, std::max(bytes, read_ahead) - have);
    return end_ >= bytes;
  }

  void advance(std::size_t bytes) {
    current_.length -= static_cast<std::uint32_t>(bytes);
    current_.header.size -= static_cast<std::uint32_t>(bytes);
    in_frame_ = current_.length > 0;
  }

  TlsSocket socket_;
  bool is_local_;
  bool discards_ = false;

  Mapping outbox_{sizeof(Prefix) + longest_frame};
  Bytes backlog_;  ///< The rest of the last frame: in the outbox, or lent.
  Ticket last_ticket_ = 0;
  bool refused_ = false;
  bool is_sending_data_ = false;  ///< The last frame has the program's data.
  std::uint64_t data_end_ = 0;    ///< The bytes that the socket has taken, up to the last of such a frame.

  Mapping inbox_{whole_limit};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  Prefix current_{};  ///< What is left of the frame being received.
  bool in_frame_ = false;
  std::size_t shown_ = 0;
};

}  // namespace

std::unique_ptr<Link> make_stream_link(TlsSocket socket) {
  return std::make_unique<StreamLink>(std::move(socket));
}

}  // namespace tutti::core

// One stream of bytes each way, over one socket or several.
//
// The kernel bounds what a socket has in flight, so a long link needs more than one. The first carries bytes
// both ways. Each further one carries them only from the end that has dialled it. Bytes are dealt to the
// sockets in stripes, by their position in the link, so that the two ends need only agree on where that
// starts.
#pragma once

#include <vector>

#include "net/tls_socket.hpp"

namespace tutti::core {

class StripedSocket {
 public:
  static constexpr std::size_t stripe = 128 * KiB;
  /// In one direction, the first included.
  static constexpr std::size_t most_sockets = 32;

  explicit StripedSocket(TlsSocket first);

  [[nodiscard]] const TlsSocket& first() const { return first_; }
  /// Those that could carry this end's bytes now, counted up to the first that is missing.
  [[nodiscard]] std::size_t outgoing() const;
  /// Those that do, or will from a position that has been chosen.
  [[nodiscard]] std::size_t outgoing_in_use() const { return out_.count; }
  /// `index` is from 1, and below `most_sockets`. False if that place is taken.
  bool add(TlsSocket socket, std::size_t index, bool is_outgoing);
  void for_each(auto&& visit) const {
    visit(first_);
    for (const Direction* direction : {&out_, &in_}) {
      for (const TlsSocket& socket : direction->further) {
        if (socket.fd()) visit(socket);
      }
    }
  }

  /// From a position on, bytes go over so many sockets. The change before must have begun by then.
  void stripe_output(std::uint64_t from, std::size_t count) { out_.change(from, count); }
  void stripe_input(std::uint64_t from, std::size_t count) { in_.change(from, count); }
  [[nodiscard]] bool has_begun_striping(std::uint64_t sent) const { return sent >= out_.from; }

  /// How many bytes one `send` may be given at that position.
  [[nodiscard]] std::size_t longest_send(std::uint64_t position) const { return out_.run_from(position); }
  // As those of TlsSocket.
  ssize_t send(std::uint64_t position, std::span<const iovec> runs);
  ssize_t receive(std::uint64_t position, std::span<std::byte> to);
  bool flush() { return out_.further.empty() ? first_.flush() : flush_all(); }

  /// Bytes that have been sent, and that the peer's kernel has not acknowledged.
  [[nodiscard]] std::size_t unconfirmed() const;
  /// Whether the peer's kernel has stopped answering on one of the sockets that carry this end's bytes.
  [[nodiscard]] bool is_stalled() const;

 private:
  struct Direction {
    void change(std::uint64_t position, std::size_t sockets) {
      from = position;
      count_before = std::exchange(count, sockets);
    }
    [[nodiscard]] std::size_t index_at(std::uint64_t position) const {
      return count == 1 ? 0 : position / stripe % (position < from ? count_before : count);
    }
    [[nodiscard]] std::size_t run_from(std::uint64_t position) const {
      return count == 1 ? SIZE_MAX : stripe - position % stripe;
    }

    std::vector<TlsSocket> further;
    std::uint64_t from = 0;  ///< The start of a stripe.
    std::size_t count_before = 1;
    std::size_t count = 1;
  };

  bool flush_all();

  TlsSocket first_;
  Direction out_;
  Direction in_;
};

}  // namespace tutti::core

// What only some links can do.
#pragma once

#include <optional>

#include "memory/device.hpp"
#include "net/socket.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// A rank can sleep until such a link has news. Any other must be polled.
class Pollable {
 public:
  /// Becomes readable when there is news while the link is armed.
  [[nodiscard]] virtual int descriptor() const = 0;
  /// Asks to be woken for frames, and for room if a send is waiting for it. The caller fences and looks once
  /// more before it sleeps. True if the descriptor should be watched for writing too.
  virtual bool arm() = 0;
  virtual void disarm() {}
  /// The descriptor has fired. True if the link is not armed now, so that its rank must not sleep yet.
  virtual bool on_event() { return false; }

 protected:
  ~Pollable() = default;
};

/// A link whose frames travel over its socket.
class ByteStream {
 public:
  /// Whether the network can break it while both ranks live, so that a new one may take its place.
  [[nodiscard]] virtual bool is_tcp() const = 0;
  [[nodiscard]] virtual bool is_encrypted() const = 0;
  /// Means something only while a question has gone unanswered for a while.
  [[nodiscard]] virtual Reachability reachability() const = 0;
  /// Grows as the peer's host takes in what was sent.
  virtual std::uint64_t confirmed() = 0;
  /// For a process that is exiting: drops what has come, so that the peer is not held up. From then on it
  /// shows no new frames.
  virtual void discard_input() = 0;

 protected:
  ~ByteStream() = default;
};

inline bool is_tcp(const Link& link) { return link.stream() != nullptr && link.stream()->is_tcp(); }

/// A link's memory, in which to build frames.
struct SendBuffer {
  std::byte* data = nullptr;
  std::size_t size = 0;
  Loan loan = 0;
  bool is_cold = false;  ///< The peer has read it, and returned it with no message.
};

/// Its peer can read this rank's shared buffers, and perhaps its device's.
class SharedMemoryLink : public Link, public Pollable {
 public:
  /// A whole message, copied, if the link can take it at once.
  virtual bool send_copy(const Header& header, Bytes bytes) = 0;
  /// Whether `send` would let the peer read these bytes where they are.
  [[nodiscard]] virtual bool lends(Bytes bytes, Lending lending) const = 0;
  /// For a frame's `reference`, or a loan: whether what has been read of it may have changed on the way.
  [[nodiscard]] virtual bool is_withdrawn(Loan loan) const = 0;
  /// Like `peek`, while a frame of about that many bytes is awaited.
  virtual bool peek_for(std::size_t bytes, Frame& frame) = 0;
  /// Like `flush`, and wakes the peer's background thread even if the peer is busy elsewhere.
  virtual void wake_peer() = 0;

  /// A buffer, if the link has one; it must be committed or given back at once. If `loan` is this link's and
  /// fits, it is that memory: the loan is used up and set to zero.
  virtual SendBuffer claim(std::size_t bytes, Loan& loan) = 0;
  /// Sends those of its bytes as a frame. Only a part before the last can be refused.
  virtual bool commit(const Header& header, const SendBuffer& room, std::size_t begin, std::size_t end) = 0;

  /// Whether to try lending device memory. For a while after the peer has declined some, it says no.
  virtual bool takes_descriptions() = 0;
  /// Lends the `header.size` bytes that are described. Nothing if they must be copied instead.
  virtual std::optional<Sent> lend(const Header& header, const Export& description) = 0;
  /// Once, for such a send that is done: whether the peer has left the bytes unread, and awaits a copy.
  virtual bool was_declined(Ticket ticket) = 0;
  /// Gives a described frame back unread.
  virtual void decline(Loan loan) = 0;

 protected:
  explicit SharedMemoryLink(std::size_t frame_limit) : Link(frame_limit, this) { shares_memory_ = true; }
};

/// Only for a link that shares memory, as any does that has lent or described bytes.
inline SharedMemoryLink& as_shared(Link& link) { return static_cast<SharedMemoryLink&>(link); }
inline bool lends(Link& link, Bytes bytes, Lending lending) {
  return link.shares_memory() && as_shared(link).lends(bytes, lending);
}

}  // namespace tutti::core

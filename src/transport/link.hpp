// A link carries frames between two ranks, reliably and in order. No function of a link blocks.
//
// A message is one frame, or several with the same header but for `size`. Frames of different messages may
// alternate. Links are not thread-safe: the engine's lock guards them. shm/shm_link.hpp and
// tcp/stream_link.hpp have what those two add.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/message_sizes.hpp"
#include "base/types.hpp"

namespace tutti::core {

enum class Kind : std::uint8_t {
  slice,     ///< Data of a collective.
  body,      ///< The rest of a point-to-point message.
  offer,     ///< Announces a point-to-point message, and carries as much of it as credit allows.
  accept,    ///< A receive has matched the offer.
  credit,    ///< The receiver has used up this many bytes.
  question,  ///< "I am waiting for you in this call."
  answer,
  failure,
  ballot,  ///< "Let us go on without these ranks."
  goodbye,
  freed,  ///< "This allocation on my device is gone": the payload is its Export.
  coded,  ///< One of the first three kinds, in fewer bytes: see CodingStage.
};

/// Other kinds are sent and seen whole, up to `whole_limit` bytes.
constexpr bool may_split(Kind kind) { return kind <= Kind::body; }
inline constexpr std::size_t whole_limit = 128 * KiB;

/// 28 bytes, so that a transport's own word brings it to half a cache line.
struct [[gnu::packed, gnu::aligned(4)]] Header {
  std::uint32_t kind_and_call = 0;  ///< The kind in the low 4 bits, under the first half of a signature.
  std::uint64_t extent = 0;         ///< The second half of a signature; for other kinds, a byte count.
  std::uint32_t context_id = 0;     ///< The receiver's number for the communicator.
  std::uint32_t sequence = 0;
  std::uint32_t tag = 0;
  std::uint32_t size = 0;  ///< The message's bytes from the start of this frame on.

  [[nodiscard]] constexpr Kind kind() const { return static_cast<Kind>(kind_and_call & 15); }
  [[nodiscard]] std::uint32_t call() const { return kind_and_call >> 4; }
};
static_assert(sizeof(Header) == 28);

constexpr std::uint32_t kind_and_call(Kind kind, std::uint32_t call = 0) {
  return static_cast<std::uint32_t>(kind) | call << 4;
}

/// Whether a frame with this header may carry so many bytes.
constexpr bool is_well_formed(const Header& header, std::size_t bytes) {
  return may_split(header.kind()) ? bytes <= header.size : bytes == header.size && bytes <= whole_limit;
}

/// Names a send that is not over yet. Zero names none. Later tickets of a link are larger.
using Ticket = std::uint64_t;
/// Names memory that the receiver has borrowed from a link. Zero names none.
using Loan = std::uint64_t;

/// Whether the peer may read the sender's own bytes, which keeps the send open until it has. With any value
/// but `never`, a link may also keep them to send later: they must not change before `done` or `withdraw`.
enum class Lending : std::uint8_t {
  never,
  shared,   ///< If they lie in the heap of shared buffers, and are worth the wait.
  any,      ///< Also through the kernel.
  posting,  ///< They lie on the board, and nobody will wait.
};

struct Sent {
  bool accepted = false;  ///< Otherwise the link is full.
  std::size_t bytes = 0;  ///< Perhaps fewer than were given.
  Ticket ticket = 0;
};

struct Frame {
  Header header;
  const std::byte* data = nullptr;  ///< Null if the bytes are not in memory yet: see Link::read.
  std::size_t size = 0;
  bool lendable = false;
  Loan reference = 0;      ///< Not zero if the bytes are the sender's own, which it can withdraw.
  bool described = false;  ///< They are on the sender's device, and `data` is their Export.
};

class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// The most bytes that one frame always takes.
  [[nodiscard]] std::size_t frame_limit() const { return frame_limit_; }

  /// One frame from the start of `pieces`, which hold `header.size` bytes.
  virtual Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) = 0;
  /// Whether the send is over: its bytes may change, and it needs nothing more of this process.
  virtual bool done(Ticket ticket) = 0;
  /// Lets go of the bytes of a send that is not over, because its call has failed and they may change.
  virtual void withdraw(Ticket /*ticket*/) {}
  /// Makes sure that the peer learns of all that was sent and freed. False if bytes are still held back.
  virtual bool flush() = 0;
  /// Whether all that was sent would still arrive if the link were closed now.
  virtual bool delivered() { return true; }
  /// Whether closing it now could lose data of a send that is over. It reads no lent bytes.
  virtual bool owes_data() { return !delivered(); }

  /// The next frame, if any. Exactly one of `pop`, `borrow` and `read` moves on.
  virtual bool peek(Frame& frame) = 0;
  /// Drops the data, or the reference, that `peek` showed.
  virtual void pop() = 0;
  /// The same for a lendable frame, but its data stays valid until it is given back.
  virtual Loan borrow() { return 0; }
  virtual void give_back(Loan /*loan*/) {}
  /// For a frame without data: moves up to `bytes` of it to `to`. The next `peek` shows the rest.
  virtual std::size_t read(std::byte* /*to*/, std::size_t /*bytes*/) { return 0; }

  /// Whether it is a ShmLink.
  [[nodiscard]] bool shares_memory() const { return shares_memory_; }
  /// Whether it is a StreamLink.
  [[nodiscard]] bool is_stream() const { return is_stream_; }

  /// By coding what this rank has sent.
  [[nodiscard]] std::uint64_t bytes_saved() const { return bytes_saved_; }
  void note_saved(std::uint64_t bytes) { bytes_saved_ += bytes; }

  /// Why the link is broken; empty while it works. Frames that came before may still be there.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  void set_fault(std::string reason) {
    if (fault_.empty()) fault_ = std::move(reason);
  }

 protected:
  explicit Link(std::size_t frame_limit) : frame_limit_(frame_limit) {}

 private:
  friend class ShmLink;
  friend class StreamLink;

  std::size_t frame_limit_;
  bool shares_memory_ = false;
  bool is_stream_ = false;
  std::string fault_;
  std::uint64_t bytes_saved_ = 0;
};

inline constexpr const char* closed_fault = "its connection closed";
inline constexpr const char* reset_fault = "its connection was reset";
inline constexpr const char* tampered_fault = "encrypted bytes were changed on the way";
inline constexpr const char* malformed_fault = "it sent a malformed frame";

}  // namespace tutti::core

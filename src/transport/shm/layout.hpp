// What lies where in a segment: the memory that a job's ranks on one host share.
//
// Ranks are numbered within the host here. Each has a ring of slots for every sender, and buffers for the
// larger payloads that it sends. It allocates those pages itself, so the kernel puts them on its NUMA node.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "memory/device.hpp"
#include "transport/link.hpp"

namespace tutti::core::shm {

inline constexpr std::size_t tickets_per_ring = 32;
inline constexpr std::size_t postings_per_board = 8;
inline constexpr std::size_t exchange_buffers_per_link = 8;
/// Processors fetch lines in pairs, so words with different writers are kept this far apart.
inline constexpr std::size_t apart = 2 * cache_line;
inline constexpr std::size_t page = 4 * KiB;

enum class Form : std::uint8_t {
  in_slot,
  /// It belongs to whoever received it last, who writes its next message there. Writing cache lines that one
  /// has just read costs far less than writing lines that the peer has just read.
  in_exchange_buffer,
  in_pool,           ///< The receiver returns the buffer as soon as it has seen the frame.
  in_pool_lendable,  ///< It may keep the buffer for as long as it needs the payload.
  in_open_buffer,    ///< Of either kind. The sender keeps it, since it is still filling it.
  on_board,
  in_heap,     ///< In the sender's heap of shared buffers.
  in_process,  ///< At an address of the sender's, to be read through the kernel.
  on_device,
};

/// Where a payload is, if not in its slot.
struct Reference {
  std::uint64_t place;  ///< An offset or an address.
  std::uint64_t size;
  std::uint64_t ticket;     ///< For a buffer of the pool, its handle.
  std::uint64_t begin = 0;  ///< Within a buffer.
};

/// In the slot of a payload that is on a device.
struct Description {
  Ticket ticket;
  Export exported;
};

struct alignas(apart) Slot {
  /// The frame's number in the high half, above its form and its length in the slot. The sender stores it
  /// last (release); the receiver polls it (acquire). A tiny payload shares its cache line.
  std::atomic<std::uint32_t> stamp;
  Header header;
  std::array<std::byte, 224> payload;
};
static_assert(sizeof(Description) <= sizeof(Slot::payload));
static_assert(sizeof(Slot) == 2 * apart && std::atomic<std::uint64_t>::is_always_lock_free);

/// One direction between two ranks. Its slots follow it. Each word has one writer.
struct Ring {
  /// By the receiver (release). The sender reads it (acquire) only when the ring seems full.
  alignas(apart) std::atomic<std::uint64_t> consumed;
  /// The receiver flips a handle's bit to return that buffer of the sender's pool (release).
  std::atomic<std::uint32_t> returned;
  /// By the receiver (release): at ticket % tickets_per_ring, the latest ticket that it has finished reading.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> finished;
  /// By the receiver, likewise, just before it finishes a ticket whose bytes it has not read.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> declined;
  /// By the sender, likewise, before the program may change the bytes. The receiver reads them, fences, and
  /// then looks here.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> withdrawn;
  /// By the sender, before it sets `Status::asleep`: it wants to be woken when the receiver frees anything.
  alignas(apart) std::atomic<bool> wants_room;
  /// By the receiver, once it can.
  std::atomic<bool> may_read_process;
  std::atomic<bool> may_read_heap;
};

enum class Presence : std::uint8_t { absent, attached, leaving, closed };

/// What a rank shows to the others.
struct Status {
  /// The rank sets it, fences and looks for news; a sender makes news, fences and reads it. So at least one
  /// sees the other's write.
  alignas(apart) std::atomic<bool> asleep;
  /// By the rank, after it has emptied its doorbell and before it looks for news.
  std::atomic<std::uint32_t> doorbells_taken;
  /// By a sender, after it has rung: `doorbells_taken` from before, plus one. While that still holds, the
  /// rank has yet to look, and nobody need ring. A sender that stops halfway costs only a further ring.
  std::atomic<std::uint32_t> rung;

  /// Each rank that opens a link to this one adds one, and then reads `presence`. The rank sets `presence`,
  /// and then reads this. So no link is opened unseen to a rank that leaves.
  alignas(apart) std::atomic<std::uint32_t> callers;
  /// Any rank that finds the process dead sets it to `closed`.
  std::atomic<Presence> presence;
  // These are written once, before `presence`.
  std::int32_t pid;
  std::uint64_t pid_namespace;
  std::uint64_t probe_address;  ///< In the rank's process. Peers try there whether the kernel lets them read.
  std::array<char, 48> doorbell;
};

/// At the start of the segment.
struct Common {
  /// When a rank has last looked for dead ones, by that rank's clock.
  alignas(apart) std::atomic<Duration::rep> last_check;
};

/// Smaller where a host has many ranks, so that a rank's pool serves them all.
constexpr std::size_t frame_limit_for(int ranks_on_host) {
  const auto peers = static_cast<std::size_t>(std::max(ranks_on_host - 1, 1));
  return std::clamp(std::bit_floor(512 * KiB / peers), 16 * KiB, whole_limit);
}

constexpr std::size_t pool_size_for(int ranks_on_host) { return ranks_on_host <= 32 ? 2 * MiB : MiB; }

constexpr std::size_t exchange_buffers_for(int ranks_on_host) {
  return (ranks_on_host <= 32 ? std::min(ranks_on_host - 1, 7) : 2) * exchange_buffers_per_link;
}

/// Parts of one kind lie together, so that a rank needs few page tables.
class Offsets {
 public:
  Offsets(int ranks, std::size_t frame_limit)
      : ranks_(static_cast<std::size_t>(ranks)),
        frame_limit_(frame_limit),
        slots_(std::clamp<std::size_t>(std::bit_floor(1024 / (ranks_ - 1)), 8, 64)),
        pool_size_(pool_size_for(ranks)),
        exchange_buffers_(exchange_buffers_for(ranks)),
        rings_(whole_pages(opened(ranks, 0))),
        pools_(rings_ + ranks_ * rings_size()),
        boards_(pools_ + ranks_ * pool_size_),
        exchanges_(boards_ + ranks_ * postings_per_board * posting_limit),
        spares_(exchanges_ + ranks_ * exchange_buffers_ * frame_limit_) {}

  [[nodiscard]] int ranks() const { return static_cast<int>(ranks_); }
  [[nodiscard]] std::size_t frame_limit() const { return frame_limit_; }
  /// In a ring: a power of two.
  [[nodiscard]] std::size_t slots() const { return slots_; }
  [[nodiscard]] std::size_t pool_size() const { return pool_size_; }
  [[nodiscard]] std::size_t exchange_buffers() const { return exchange_buffers_; }
  /// Of all that lead to one rank.
  [[nodiscard]] std::size_t rings_size() const { return whole_pages(ranks_ * ring_size()); }
  /// Of the part that the segment's maker allocates, before all others.
  [[nodiscard]] std::size_t common_size() const { return rings_; }
  [[nodiscard]] std::size_t size() const { return spare(ranks(), 0); }

  [[nodiscard]] static std::size_t status(int rank) { return sizeof(Common) + rank * sizeof(Status); }
  /// A flag that `from` sets when it opens a link.
  [[nodiscard]] std::size_t opened(int to, int from) const { return status(ranks()) + to * ranks_ + from; }
  [[nodiscard]] std::size_t ring(int to, int from) const {
    return rings_ + to * rings_size() + from * ring_size();
  }
  [[nodiscard]] std::size_t pool(int rank) const { return pools_ + rank * pool_size_; }
  [[nodiscard]] std::size_t board(int rank) const {
    return boards_ + rank * postings_per_board * posting_limit;
  }
  [[nodiscard]] std::size_t exchange_buffer(int rank, std::size_t number) const {
    return exchanges_ + (rank * exchange_buffers_ + number) * frame_limit_;
  }
  /// A buffer that has no pages unless stopped peers hold all of the pool.
  [[nodiscard]] std::size_t spare(int from, int to) const {
    return spares_ + (from * ranks_ + to) * frame_limit_;
  }

 private:
  static std::size_t whole_pages(std::size_t bytes) { return (bytes + page - 1) / page * page; }
  [[nodiscard]] std::size_t ring_size() const { return sizeof(Ring) + slots_ * sizeof(Slot); }

  std::size_t ranks_;
  std::size_t frame_limit_;
  std::size_t slots_;
  std::size_t pool_size_;
  std::size_t exchange_buffers_;
  std::size_t rings_;
  std::size_t pools_;
  std::size_t boards_;
  std::size_t exchanges_;
  std::size_t spares_;
};

}  // namespace tutti::core::shm

// The memory that two ranks of a host share: a ring of slots each way, then buffers for larger payloads.
//
// A buffer belongs to whoever received it last, who writes its next message there. Writing cache lines that
// one has just read costs far less than writing lines that the peer has just read.
#pragma once

#include <array>
#include <atomic>
#include <cstring>

#include "transport/link.hpp"

namespace tutti::core::shm {

inline constexpr std::size_t slots_per_ring = 64;
inline constexpr std::size_t buffers_per_side = 8;
inline constexpr std::size_t buffer_count = 2 * buffers_per_side;
inline constexpr std::size_t tickets_per_ring = 32;
/// Processors fetch lines in pairs, so words with different writers are kept this far apart.
inline constexpr std::size_t apart = 2 * cache_line;

enum class Form : std::uint8_t {
  in_slot,
  in_buffer,
  in_heap,     ///< In the sender's heap of shared buffers.
  in_process,  ///< At an address of the sender's, to be read through the kernel.
  on_device,
  in_open_buffer,  ///< The sender keeps the buffer, since it is still filling it.
};

/// Where a payload is, if not in its slot.
struct Reference {
  std::uint64_t place;  ///< The buffer, offset or address.
  std::uint64_t size;
  Ticket ticket;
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

/// For what the receiver of a ring wants to be woken.
enum Sleep : std::uint32_t { awake, for_frames, for_frames_or_room };

/// One direction. But for `returned_buffers` and `sleep`, each word has one writer.
struct Ring {
  std::array<Slot, slots_per_ring> slots;
  /// By the receiver (release). The sender reads it (acquire) only when the ring seems full.
  alignas(apart) std::atomic<std::uint64_t> consumed;
  /// The receiver sets the bits of buffers that it has too many of (release); the sender takes all (acquire).
  alignas(apart) std::atomic<std::uint32_t> returned_buffers;
  /// By the receiver (release): at ticket % tickets_per_ring, the latest ticket that it has finished reading.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> finished;
  /// By the receiver, likewise, just before it finishes a ticket whose bytes it has not read.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> declined;
  /// By the sender, likewise, before the program may change the bytes. The receiver reads them, fences, and
  /// then looks here.
  alignas(apart) std::array<std::atomic<Ticket>, tickets_per_ring> withdrawn;
  /// The receiver sets it, fences and looks for news; the sender makes news, fences and takes it. So at least
  /// one sees the other's write.
  alignas(apart) std::atomic<std::uint32_t> sleep;
  /// By the sender, before the handshake: an address of its own, on which the receiver tries the kernel.
  std::atomic<std::uint64_t> probe_address;
  /// By the receiver, once that has worked.
  std::atomic<bool> may_read_process;
};

/// The caller's ring, then the callee's. The buffers follow on the next page.
using Rings = std::array<Ring, 2>;
inline constexpr std::size_t buffers_offset = (sizeof(Rings) + 4095) / 4096 * 4096;

constexpr std::size_t pair_size(std::size_t buffer_size) {
  return buffers_offset + buffer_count * buffer_size;
}

}  // namespace tutti::core::shm

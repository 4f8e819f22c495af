// An engine's place on one device: its own stream there, with scratch and peers' mapped buffers.
//
// The stream runs work in order and never waits for anything else, so calls cannot hold each other up in it.
// Whatever the host or a peer does next waits for an event, by polling. The engine's lock guards a device
// context.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "base/process.hpp"
#include "engine/core/peers.hpp"
#include "engine/core/request.hpp"
#include "memory/device_pool.hpp"
#include "memory/imports.hpp"

namespace tutti::core {

/// Counts points in a device context's stream. Zero has always been reached.
using EventId = std::uint64_t;

/// A peer's bytes that the stream may read where they are.
struct Borrowed {
  Rank peer;  ///< In the job.
  Loan loan;
  Imports::Import* import;
  const std::byte* data;
};

class DeviceContext {
 public:
  /// Below this, a copy through the host costs about as much, and the sender need not wait for its reader.
  static constexpr std::size_t least_lent_bytes = 16 * KiB;

  /// It sets `is_awaited` whenever it finds work unfinished.
  DeviceContext(std::unique_ptr<Device> device, Peers& peers, std::size_t most_imports, bool& is_awaited);
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;
  ~DeviceContext();

  // These two need no lock.
  std::unique_ptr<Event> record(void* stream) { return device_->record(stream); }
  std::unique_ptr<StreamHold> hold(void* stream);

  bool may_begin(StreamOrder& order);
  static void end_call(Request& request);

  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  void zero(std::span<std::byte> bytes);
  // As in kernels.hpp.
  void fold(Type type, Operator op, std::span<const std::byte* const> inputs, std::size_t count,
            std::byte* out);
  void prepare(const Stages& stages, const std::byte* in, std::byte* wide, std::size_t count);
  void finish(const Stages& stages, const std::byte* wide, std::byte* out, std::size_t count);

  /// After all work so far.
  EventId record_event();
  /// The latest event that the stream has reached.
  EventId progress();
  [[nodiscard]] bool is_behind() const { return !events_.empty(); }
  /// After a failure: waits, for a bounded time, until the stream has let go of the program's buffers.
  void drain() noexcept;

  DevicePool& scratch() { return scratch_; }
  /// Throws while the stream still works for a call that has failed.
  DevicePool& pinned();
  void give_pinned(std::span<std::byte> buffer) { pinned_.give(buffer); }

  [[nodiscard]] bool lends() const { return device_->exports(); }
  /// Nothing if the device cannot lend these bytes.
  std::optional<Export> describe(Rank peer, Bytes bytes);
  /// Takes a frame that describes its bytes. Nothing if it had to be declined.
  std::optional<Borrowed> borrow(Rank peer, Arrival& arrival);
  /// Throws if what has been read of it so far may have changed on the way.
  void check(const Borrowed& borrowed) const;
  void give_back(const Borrowed& borrowed);

  Peers& peers() { return peers_; }

  /// A GPU keeps freed memory for as long as any process maps it. So this tells peers what the program has
  /// freed, and unmaps what peers have freed or left behind.
  void review(Clock::time_point now);
  /// For peers that are about to be removed, and whose numbers may then be others'.
  void forget(std::span<const Rank> peers);
  /// The driver does not tell when memory is freed, so the process's device contexts need a review this
  /// often.
  static Duration longest_sleep();
  /// Takes such a peer's frame.
  static void note_freed(Bytes payload);

 private:
  struct Lent {
    Export exported;
    std::set<Rank> peers;
  };

  void announce_freed(const Lent& lent);
  void reduce(const Reduction& reduction);

  std::unique_ptr<Device> device_;
  Peers& peers_;
  bool& is_awaited_;
  DevicePool scratch_;
  DevicePool pinned_;
  Imports& imports_ = per_process<Imports>();
  std::size_t most_imports_;
  std::map<std::uint64_t, Lent> lent_;     ///< By base.
  std::map<Rank, std::uint64_t> lenders_;  ///< Each with its Export::owner.
  std::vector<std::uint64_t> former_lenders_;
  Clock::time_point next_review_;
  std::deque<std::unique_ptr<Event>> events_;  ///< Those after `reached_`.
  EventId reached_ = 0;
  EventId undrained_ = 0;  ///< Until then, work of a failed call may use pinned memory.
  bool has_unrecorded_work_ = false;
};

/// The buffers that one slice or message has taken from a device context.
class DeviceScratch {
 public:
  std::byte* take(DevicePool& pool, std::size_t bytes) {
    return taken_.emplace_back(&pool, pool.take(bytes)).second.data();
  }
  void release() {
    for (const auto& [pool, buffer] : taken_) pool->give(buffer);
    taken_.clear();
  }

 private:
  std::vector<std::pair<DevicePool*, std::span<std::byte>>> taken_;
};

}  // namespace tutti::core

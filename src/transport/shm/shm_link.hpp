// A link between two ranks of a host, through their segment. Its peer can also read this rank's shared
// buffers, and perhaps its device's.
//
// What a small message needs is inline.
#pragma once

#include <cstring>
#include <functional>
#include <memory>

#include "base/copy.hpp"
#include "memory/host/heap.hpp"
#include "transport/shm/board.hpp"
#include "transport/shm/buffer_pool.hpp"

namespace tutti::core {

/// A link's memory, in which to build frames.
struct SendBuffer {
  std::byte* data = nullptr;
  std::size_t size = 0;
  Loan loan = 0;
  bool is_cold = false;  ///< This rank was not the last to read it.
};

class ShmLink final : public Link {
 public:
  /// With `single_copy`, this rank tries whether it may read the peer through the kernel. `offer_heap` sends
  /// the peer the descriptor that it gives to `adopt_heap`.
  ShmLink(Segment& segment, BufferPool& pool, Board& board, int peer, bool single_copy,
          std::function<void()> offer_heap);

  /// The one that the peer can read.
  [[nodiscard]] Board& board() const { return board_; }

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override;
  /// A whole message, copied, if the link can take it at once.
  bool send_copy(const Header& header, Bytes bytes) {
    if (bytes.size() > sizeof(shm::Slot::payload) || !has_slot())
      return bytes.size() <= frame_limit() && send(header, {&bytes, 1}, Lending::never).accepted;
    copy_bytes(next_slot().payload.data(), bytes.data(), bytes.size());
    publish(header, shm::Form::in_slot, header.size);
    return true;
  }
  /// Whether `send` would let the peer read these bytes where they are.
  bool lends(Bytes bytes, Lending lending) {
    return lending == Lending::posting ||
           (lending != Lending::never && bytes.size() > short_limit && can_be_read(bytes, lending));
  }
  bool done(Ticket ticket) override;
  void withdraw(Ticket ticket) override;

  /// A buffer, if the link has one; it must be committed, given back or kept at once. If `loan` is this
  /// link's and may be written, it is that memory: the loan is used up and set to zero.
  SendBuffer claim(std::size_t bytes, Loan& loan);
  /// Until the result goes, others may use the link while a claimed buffer is being filled.
  [[nodiscard]] auto keep_claim() {
    --usable_slots_;
    pool_.note_filling(peer_, 1);
    const auto let_go = [](ShmLink* link) {
      ++link->usable_slots_;
      link->pool_.note_filling(link->peer_, -1);
    };
    return std::unique_ptr<ShmLink, decltype(let_go)>(this);
  }
  /// Sends those of its bytes as a frame. Only a part before the last can be refused.
  bool commit(const Header& header, const SendBuffer& room, std::size_t begin, std::size_t end);

  /// Whether to try lending device memory. For a while after the peer has declined some, it says no.
  bool takes_descriptions() { return copies_due_ == 0 || --copies_due_ == 0; }
  /// Lends the `header.size` bytes that are described. Nothing if they must be copied instead.
  std::optional<Sent> lend(const Header& header, const Export& description);
  /// Once, for such a send that is done: whether the peer has left the bytes unread, and awaits a copy.
  bool was_declined(Ticket ticket);
  /// Gives a described frame back unread.
  void decline(Loan loan);

  bool peek(Frame& frame) override {
    const shm::Slot& slot = in_slots_[received_ & last_slot_];
    const std::uint32_t stamp = slot.stamp.load(std::memory_order_acquire);
    if (stamp >> 16 != ((received_ + 1) & 0xffff)) return false;
    frame.header = slot.header;
    frame.reference = 0;
    form_ = static_cast<shm::Form>(stamp >> 8 & 0xff);
    if (form_ != shm::Form::in_slot) return locate(slot, frame) || reject();
    frame.data = slot.payload.data();
    frame.size = stamp & 0xff;
    frame.lendable = false;
    return (frame.size <= slot.payload.size() && frame.size == frame.header.size) || reject();
  }
  /// Like `peek`, while a frame of about that many bytes is awaited. It asks for the slot's other lines too,
  /// so that they cross together with the stamp's. Asking for a buffer's would take them from the writer.
  bool peek_for(std::size_t bytes, Frame& frame) {
    const Bytes lines = incoming_lines(bytes);
    for (std::size_t at = cache_line; at < lines.size(); at += cache_line) __builtin_prefetch(&lines[at]);
    return peek(frame);
  }
  /// The part of the next slot that a frame of that many bytes takes.
  [[nodiscard]] Bytes incoming_lines(std::size_t bytes) const {
    return lines_of(in_slots_[received_ & last_slot_], bytes);
  }
  [[nodiscard]] Bytes outgoing_lines(std::size_t bytes) const {
    return lines_of(out_slots_[sent_ & last_slot_], bytes);
  }
  void pop() override { form_ == shm::Form::in_slot ? free_slot() : give_back(borrow()); }
  Loan borrow() override;
  void give_back(Loan loan) override;
  std::size_t read(std::byte* to, std::size_t bytes) override;
  /// For a frame's `reference`, or a loan: whether what has been read of it may have changed on the way.
  [[nodiscard]] bool is_withdrawn(Loan loan) const;
  void adopt_heap(Fd file);

  bool flush() override {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (peer_status_.asleep.load(std::memory_order_acquire)) [[unlikely]] {
      if (published_ || (freed_ && in_.wants_room.load(std::memory_order_relaxed))) wake_peer();
    }
    published_ = freed_ = false;
    return true;
  }
  /// Like `flush`, and wakes the peer's background thread even if the peer is busy elsewhere.
  void wake_peer() { segment_.wake(peer_); }
  /// Before this rank sleeps: asks to be woken for room, if a send is waiting for it.
  void arm(bool has_pool_run_out);
  void check_peer() {
    if (segment_.is_closed(peer_)) [[unlikely]]
      set_fault(closed_fault);
  }

 private:
  struct DeviceLoans {
    std::vector<Ticket> declined;  ///< Of which the engine has not asked yet.
    std::array<Ticket, shm::tickets_per_ring> last_declined{};
    std::array<Export, shm::tickets_per_ring> descriptions{};
  };

  static Bytes lines_of(const shm::Slot& slot, std::size_t bytes) {
    return {reinterpret_cast<const std::byte*>(&slot),
            offsetof(shm::Slot, payload) + (bytes <= slot.payload.size() ? bytes : sizeof(shm::Reference))};
  }
  bool has_slot(std::size_t count = 1) {
    if (sent_ - consumed_ + count <= usable_slots_) [[likely]]
      return true;
    consumed_ = out_.consumed.load(std::memory_order_acquire);
    return sent_ - consumed_ + count <= usable_slots_;
  }
  shm::Slot& next_slot() { return out_slots_[sent_ & last_slot_]; }
  void publish(const Header& header, shm::Form form, std::uint32_t length) {
    shm::Slot& slot = next_slot();
    slot.header = header;
    slot.stamp.store(static_cast<std::uint32_t>(++sent_ << 16 | index_of(form) << 8 | length),
                     std::memory_order_release);
    // If the next slot is this core's by the time it is written, that message crosses between caches only
    // once.
    prefetch_for_writing(&next_slot());
    published_ = true;
    refused_ = false;
  }
  void publish(const Header& header, shm::Form form, const shm::Reference& reference);
  void free_slot() {
    in_.consumed.store(++received_, std::memory_order_release);
    freed_ = true;
  }

  SendBuffer take_buffer(std::size_t bytes);
  SendBuffer in_exchange_buffer(Loan loan, std::size_t bytes);
  bool can_be_read(Bytes bytes, Lending lending);
  Sent lend_in_place(const Header& header, Bytes bytes, Lending lending);
  Sent refuse();
  bool reject();
  [[nodiscard]] bool is_finished(Ticket ticket) const;
  [[nodiscard]] bool has_ticket() const;
  DeviceLoans& device_loans();
  void note_decline(std::size_t index);
  bool locate(const shm::Slot& slot, Frame& frame);
  bool locate_on_device(const shm::Slot& slot, Frame& frame);
  [[nodiscard]] const std::byte* find_in_segment(std::uint64_t offset, std::uint64_t bytes) const;
  [[nodiscard]] bool may_be_lent(const Frame& frame) const;
  ssize_t read_process(std::byte* to, std::uint64_t address, std::size_t bytes) const;

  shm::Ring& out_;
  shm::Ring& in_;
  shm::Slot* out_slots_;
  const shm::Slot* in_slots_;
  const shm::Status& peer_status_;
  std::uint64_t last_slot_;
  std::uint64_t usable_slots_ = last_slot_ + 1;
  std::uint64_t sent_ = 0;
  std::uint64_t consumed_ = 0;  ///< The peer's count, as last read.
  std::uint64_t received_ = 0;
  bool published_ = false;  ///< Since the last flush.
  bool freed_ = false;
  bool refused_ = false;  ///< Since the last sleep.
  bool wants_room_ = false;
  bool unreadable_ = false;

  shm::Form form_ = shm::Form::in_slot;  ///< Of the frame last peeked at.
  shm::Reference reference_{};
  std::size_t read_so_far_ = 0;

  Segment& segment_;
  BufferPool& pool_;
  Board& board_;
  int peer_;
  std::uint32_t returned_ = 0;  ///< What the ring's word holds.
  /// Those that this rank may write. The last is the newest.
  std::array<Loan, 2 * shm::exchange_buffers_per_link> exchange_buffers_{};
  std::size_t exchange_count_ = 0;

  Ticket last_ticket_ = 0;
  pid_t peer_pid_ = 0;
  const Heap& own_heap_ = Heap::instance();
  std::function<void()> offer_heap_;
  unsigned unlent_sends_ = 0;  ///< From the heap, since the peer could not read it.
  HeapView peer_heap_{Fd()};

  int copies_due_ = 0;
  std::unique_ptr<DeviceLoans> device_loans_;
};

/// Only for a link that shares memory, as any does that has lent or described bytes.
inline ShmLink& as_shared(Link& link) { return static_cast<ShmLink&>(link); }
inline bool lends(Link& link, Bytes bytes, Lending lending) {
  return link.shares_memory() && as_shared(link).lends(bytes, lending);
}

}  // namespace tutti::core

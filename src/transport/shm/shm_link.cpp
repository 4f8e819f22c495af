#include "transport/shm/shm_link.hpp"

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <numeric>
#include <vector>

#include "base/copy.hpp"
#include "base/error.hpp"
#include "memory/host/heap.hpp"
#include "net/socket.hpp"
#include "transport/shm/pair.hpp"

namespace tutti::core {
namespace {

using namespace shm;

constexpr auto acquire = std::memory_order_acquire;
constexpr auto release = std::memory_order_release;
constexpr auto relaxed = std::memory_order_relaxed;

/// A side never borrows its whole half, so it can always send.
constexpr std::size_t most_borrowed_buffers = buffers_per_side - 2;

/// A peer that declines device memory mostly does so again, but its next buffer may be on a device.
constexpr int copies_after_decline = 64;

/// A loan is a buffer's number plus one, or a ticket above those.
constexpr Loan ticket_loan(Ticket ticket) { return ticket + buffer_count; }

Ring& ring_of(const Mapping& memory, bool of_caller) {
  return (*reinterpret_cast<Rings*>(memory.data()))[of_caller ? 0 : 1];
}

class ShmLink final : public SharedMemoryLink {
 public:
  ShmLink(std::shared_ptr<Mapping> memory, std::size_t buffer_size, bool caller, Fd socket, Fd peer_heap,
          bool single_copy)
      : SharedMemoryLink(buffer_size),
        out_(ring_of(*memory, caller)),
        in_(ring_of(*memory, !caller)),
        buffers_(memory->data() + buffers_offset),
        peer_heap_(std::move(peer_heap)),
        socket_(std::move(socket)),
        memory_(std::move(memory)) {
    std::iota(own_buffers_.begin(), own_buffers_.begin() + buffers_per_side, caller ? 0 : buffers_per_side);
    ucred peer{};
    socklen_t length = sizeof peer;
    if (getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) peer_pid_ = peer.pid;
    std::byte probe{};
    if (single_copy && read_process(&probe, in_.probe_address.load(acquire), 1) == 1) {
      in_.may_read_process.store(true, relaxed);
    }
  }

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override {
    if (!has_slot()) return refuse();
    Slot& slot = out_.slots[sent_ % slots_per_ring];
    if (header.size <= slot.payload.size()) {
      gather_bytes(slot.payload.data(), pieces, header.size);
      publish(header, Form::in_slot, header.size);
      return {true, header.size};
    }
    if (pieces.size() == 1 && lends(pieces.front(), lending) && has_ticket())
      return lend_in_place(header, pieces.front());
    if (!has_buffer()) return refuse();
    const std::size_t bytes = std::min<std::size_t>(header.size, frame_limit());
    const std::size_t buffer = take_buffer(bytes);
    gather_bytes(buffer_data(buffer), pieces, bytes);
    publish(header, Form::in_buffer, {buffer, bytes, 0});
    return {true, bytes};
  }

  bool send_copy(const Header& header, Bytes bytes) override {
    if (!has_slot()) return false;
    if (bytes.size() <= sizeof(Slot::payload)) [[likely]] {
      copy_bytes(out_.slots[sent_ % slots_per_ring].payload.data(), bytes.data(), bytes.size());
      publish(header, Form::in_slot, header.size);
      return true;
    }
    return bytes.size() <= frame_limit() && send(header, {&bytes, 1}, Lending::never).accepted;
  }

  [[nodiscard]] bool lends(Bytes bytes, Lending lending) const override {
    if (lending == Lending::never || (bytes.size() <= short_limit && lending != Lending::posting))
      return false;
    return own_heap_.offset_of(bytes) || (lending == Lending::any && out_.may_read_process.load(relaxed));
  }

  bool takes_descriptions() override { return copies_due_ == 0 || --copies_due_ == 0; }

  std::optional<Sent> lend(const Header& header, const Export& exported) override {
    // Another communicator may hold the tickets for ever.
    if (!has_ticket()) return std::nullopt;
    if (!has_slot()) return refuse();
    const Description description{++last_ticket_, exported};
    note_decline(last_ticket_ % tickets_per_ring);
    std::memcpy(out_.slots[sent_ % slots_per_ring].payload.data(), &description, sizeof description);
    publish(header, Form::on_device, 0);
    return Sent{true, header.size, last_ticket_};
  }

  bool was_declined(Ticket ticket) override {
    note_decline(ticket % tickets_per_ring);
    return std::erase(declined_, ticket) > 0;
  }

  bool done(Ticket ticket) override {
    const bool finished = is_finished(ticket);
    wants_room_ |= !finished;
    return finished;
  }

  void withdraw(Ticket ticket) override {
    if (!is_finished(ticket)) out_.withdrawn[ticket % tickets_per_ring].store(ticket);
  }

  SendBuffer claim(std::size_t bytes, Loan& loan) override {
    if (bytes <= sizeof(Slot::payload) || bytes > frame_limit() || !has_slot()) return {};
    const bool reuses = loan != 0 && loan <= buffer_count;
    if (!reuses && !has_buffer()) return {};
    const std::size_t buffer = reuses ? std::exchange(loan, 0) - 1 : take_buffer(bytes);
    borrowed_buffers_ += reuses ? 0 : 1;
    return {buffer_data(buffer), bytes, buffer + 1, warm_bytes_[buffer] == 0};
  }

  bool commit(const Header& header, const SendBuffer& room, std::size_t begin, std::size_t end) override {
    const bool is_last = end == room.size;
    // One slot is kept for the last part.
    if (!is_last && !has_slot(2)) return false;
    borrowed_buffers_ -= is_last ? 1 : 0;
    publish(header, is_last ? Form::in_buffer : Form::in_open_buffer, {room.loan - 1, end - begin, 0, begin});
    return true;
  }

  bool peek(Frame& frame) override {
    const Slot& slot = in_.slots[received_ % slots_per_ring];
    const std::uint32_t stamp = slot.stamp.load(acquire);
    if (stamp >> 16 != ((received_ + 1) & 0xffff)) return false;
    frame.header = slot.header;
    frame.reference = 0;
    form_ = static_cast<Form>(stamp >> 8 & 0xff);
    if (form_ == Form::in_slot) {
      frame.data = slot.payload.data();
      frame.size = stamp & 0xff;
      frame.lendable = false;
      return (frame.size <= slot.payload.size() && frame.size == frame.header.size) || reject();
    }
    if (form_ == Form::on_device) [[unlikely]]
      return locate_on_device(slot, frame) || reject();
    std::memcpy(&reference_, slot.payload.data(), sizeof reference_);
    return locate(frame) || reject();
  }

  /// Asks for the slot's other lines too, so that they cross together with the flag's. Asking for a buffer's
  /// would take them from the writer.
  bool peek_for(std::size_t bytes, Frame& frame) override {
    const auto* slot = reinterpret_cast<const std::byte*>(&in_.slots[received_ % slots_per_ring]);
    const std::size_t end = offsetof(Slot, payload) + bytes;
    for (std::size_t at = cache_line; at < end && end <= sizeof(Slot); at += cache_line)
      __builtin_prefetch(slot + at);
    return peek(frame);
  }

  void pop() override { give_back(borrow()); }

  Loan borrow() override {
    in_.consumed.store(++received_, release);
    freed_ = true;
    if (is_one_of(form_, Form::in_slot, Form::in_open_buffer)) return 0;
    read_so_far_ = 0;
    if (form_ != Form::in_buffer) return ticket_loan(reference_.ticket);
    ++borrowed_buffers_;
    warm_bytes_[reference_.place] = static_cast<std::uint32_t>(reference_.begin + reference_.size);
    return_surplus_buffers();
    return reference_.place + 1;
  }

  void give_back(Loan loan) override {
    if (loan == 0) return;
    freed_ = true;
    if (loan > buffer_count) {
      const Ticket ticket = loan - buffer_count;
      in_.finished[ticket % tickets_per_ring].store(ticket, release);
      return;
    }
    --borrowed_buffers_;
    if (own_count_ < buffer_count) own_buffers_[own_count_++] = static_cast<std::uint8_t>(loan - 1);
  }

  void decline(Loan loan) override {
    const Ticket ticket = loan - buffer_count;
    in_.declined[ticket % tickets_per_ring].store(ticket, relaxed);
    give_back(loan);
  }

  [[nodiscard]] bool is_withdrawn(Loan loan) const override {
    if (loan <= buffer_count) return false;
    std::atomic_thread_fence(acquire);
    const Ticket ticket = loan - buffer_count;
    return in_.withdrawn[ticket % tickets_per_ring].load(relaxed) == ticket;
  }

  std::size_t read(std::byte* to, std::size_t bytes) override {
    const ssize_t got = read_process(to, reference_.place + read_so_far_, bytes);
    if (is_withdrawn(ticket_loan(reference_.ticket))) return 0;
    if (got <= 0) {
      set_fault(errno == ESRCH ? closed_fault : "its buffer cannot be read: " + system_message(errno));
      unreadable_ = true;
      return 0;
    }
    read_so_far_ += static_cast<std::size_t>(got);
    if (read_so_far_ == reference_.size) pop();
    return static_cast<std::size_t>(got);
  }

  bool flush() override {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint32_t sleep = out_.sleep.load(relaxed);
    if (sleep != awake && (published_ || (freed_ && sleep == for_frames_or_room))) [[unlikely]] {
      if (out_.sleep.exchange(awake, relaxed) != awake) ring_bell();
    }
    published_ = freed_ = false;
    return true;
  }

  void wake_peer() override { ring_bell(); }

  [[nodiscard]] int descriptor() const override { return socket_.get(); }

  bool arm() override {
    // A peer that is busy elsewhere frees nothing unless its background thread is roused.
    if (std::exchange(refused_, false)) ring_bell();
    in_.sleep.store(std::exchange(wants_room_, false) ? for_frames_or_room : for_frames, relaxed);
    return false;
  }

  void disarm() override { in_.sleep.store(awake, relaxed); }

  bool on_event() override {
    std::array<char, 256> rings;
    const ssize_t got = recv(socket_.get(), rings.data(), rings.size(), 0);
    if (got == 0 || (got < 0 && !would_block())) set_fault(closed_fault);
    // The bell may be late, for frames that were taken in before. The peer will not ring for the next.
    return got > 0 && in_.sleep.load(relaxed) == awake;
  }

 private:
  std::byte* buffer_data(std::size_t buffer) { return buffers_ + buffer * frame_limit(); }

  bool has_slot(std::size_t count = 1) {
    if (sent_ - consumed_ <= slots_per_ring - count) [[likely]]
      return true;
    consumed_ = out_.consumed.load(acquire);
    return sent_ - consumed_ <= slots_per_ring - count;
  }

  /// The newest that came with about as many bytes, or else the oldest. So each size of a program keeps a
  /// buffer of its own, in which every line that is written has just been read.
  std::size_t take_buffer(std::size_t bytes) {
    const std::size_t slack = std::max(bytes / 16, 2 * cache_line);
    const auto fits = [&](std::size_t read) { return read + slack >= bytes && read <= bytes + slack; };
    std::size_t place = --own_count_;
    while (place > 0 && !fits(warm_bytes_[own_buffers_[place]])) --place;
    const std::size_t buffer = own_buffers_[place];
    for (; place < own_count_; ++place) own_buffers_[place] = own_buffers_[place + 1];
    return buffer;
  }

  bool has_buffer() {
    if (own_count_ == 0) [[unlikely]]
      take_returned_buffers();
    return own_count_ > 0;
  }

  void take_returned_buffers() {
    if (out_.returned_buffers.load(relaxed) == 0) return;
    for (auto buffers = static_cast<std::uint16_t>(out_.returned_buffers.exchange(0, acquire));
         buffers != 0 && own_count_ < buffer_count; buffers &= buffers - 1) {
      const int buffer = std::countr_zero(buffers);
      own_buffers_[own_count_++] = static_cast<std::uint8_t>(buffer);
      warm_bytes_[buffer] = 0;
    }
  }

  /// A side that holds more than its half, borrowed ones included, returns those that it has had longest.
  void return_surplus_buffers() {
    take_returned_buffers();
    while (own_count_ > 0 && own_count_ + borrowed_buffers_ > buffers_per_side) {
      in_.returned_buffers.fetch_or(1U << own_buffers_[0], release);
      std::shift_left(own_buffers_.begin(), own_buffers_.end(), 1);
      --own_count_;
    }
  }

  Sent refuse() {
    refused_ = wants_room_ = true;
    return {};
  }

  bool reject() {
    set_fault(malformed_fault);
    return false;
  }

  void publish(const Header& header, Form form, std::uint32_t length) {
    Slot& slot = out_.slots[sent_++ % slots_per_ring];
    slot.header = header;
    slot.stamp.store(static_cast<std::uint32_t>(sent_ << 16 | index_of(form) << 8 | length), release);
    // If the next slot is this core's by the time it is written, that message crosses between caches only
    // once.
    prefetch_for_writing(&out_.slots[sent_ % slots_per_ring]);
    published_ = true;
    refused_ = false;
  }

  void publish(const Header& header, Form form, const Reference& reference) {
    std::memcpy(out_.slots[sent_ % slots_per_ring].payload.data(), &reference, sizeof reference);
    publish(header, form, 0);
  }

  [[nodiscard]] bool is_finished(Ticket ticket) const {
    return out_.finished[ticket % tickets_per_ring].load(acquire) >= ticket;
  }

  [[nodiscard]] bool has_ticket() const {
    return last_ticket_ < tickets_per_ring || is_finished(last_ticket_ + 1 - tickets_per_ring);
  }

  /// Before that word is written again.
  void note_decline(std::size_t index) {
    const Ticket ticket = out_.declined[index].load(relaxed);
    if (ticket == std::exchange(last_declined_[index], ticket)) return;
    declined_.push_back(ticket);
    copies_due_ = copies_after_decline;
  }

  bool locate_on_device(const Slot& slot, Frame& frame) {
    Description description{};
    std::memcpy(&description, slot.payload.data(), sizeof description);
    reference_.ticket = description.ticket;
    // The slot is free once the frame is borrowed, but its ticket's place only when it is given back.
    const Export& kept = descriptions_[description.ticket % tickets_per_ring] = description.exported;
    frame = {frame.header, reinterpret_cast<const std::byte*>(&kept), frame.header.size,
             true,         ticket_loan(description.ticket),           true};
    return may_be_lent(frame);
  }

  [[nodiscard]] bool may_be_lent(const Frame& frame) const {
    return reference_.ticket != 0 && reference_.ticket >> 62 == 0 && may_split(frame.header.kind());
  }

  Sent lend_in_place(const Header& header, Bytes bytes) {
    const auto offset = own_heap_.offset_of(bytes);
    publish(header, offset ? Form::in_heap : Form::in_process,
            {offset.value_or(reinterpret_cast<std::uintptr_t>(bytes.data())), bytes.size(), ++last_ticket_});
    return {true, bytes.size(), last_ticket_};
  }

  /// Points `frame` at what `reference_` names, if that is a place where a payload can be.
  bool locate(Frame& frame) {
    frame.size = reference_.size;
    if (frame.size > frame.header.size) return false;
    if (is_one_of(form_, Form::in_buffer, Form::in_open_buffer)) {
      if (reference_.place >= buffer_count || frame.size > frame_limit() ||
          reference_.begin > frame_limit() - frame.size)
        return false;
      frame.data = buffer_data(reference_.place) + reference_.begin;
      frame.lendable =
          form_ == Form::in_buffer && reference_.begin == 0 && borrowed_buffers_ < most_borrowed_buffers;
      // Asking for the first lines together gains a tenth at 1 KiB when the cores share no cache.
      for (std::size_t at = 0; at < std::min(frame.size, 2 * KiB); at += cache_line)
        __builtin_prefetch(frame.data + at);
      return true;
    }
    if (!may_be_lent(frame)) return false;
    frame.reference = ticket_loan(reference_.ticket);
    frame.lendable = form_ == Form::in_heap;
    frame.data = frame.lendable ? peer_heap_.find(reference_.place, frame.size) : nullptr;
    frame.size -= read_so_far_;
    frame.header.size -= static_cast<std::uint32_t>(read_so_far_);
    return frame.data != nullptr || (form_ == Form::in_process && !unreadable_);
  }

  ssize_t read_process(std::byte* to, std::uint64_t address, std::size_t bytes) const {
    const iovec local{to, bytes};
    const iovec remote{reinterpret_cast<void*>(address), bytes};  // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(peer_pid_, &local, 1, &remote, 1, 0);
  }

  void ring_bell() { ::send(socket_.get(), "", 1, MSG_NOSIGNAL); }

  Ring& out_;
  Ring& in_;
  std::byte* buffers_;
  std::uint64_t sent_ = 0;
  std::uint64_t consumed_ = 0;  ///< The peer's count, as last read.
  std::uint64_t received_ = 0;
  std::array<std::uint8_t, buffer_count> own_buffers_{};  ///< The last is the newest.
  std::size_t own_count_ = buffers_per_side;
  std::size_t borrowed_buffers_ = 0;
  std::array<std::uint32_t, buffer_count>
      warm_bytes_{};        ///< Of each own buffer: what this rank has read last.
  bool published_ = false;  ///< Since the last flush.
  bool freed_ = false;
  bool refused_ = false;  ///< Since the last sleep.
  bool wants_room_ = false;
  bool unreadable_ = false;

  Form form_ = Form::in_slot;  ///< Of the frame last peeked at.
  Reference reference_{};
  std::size_t read_so_far_ = 0;

  Ticket last_ticket_ = 0;
  pid_t peer_pid_ = 0;
  const Heap& own_heap_ = Heap::instance();
  HeapView peer_heap_;
  Fd socket_;
  std::shared_ptr<Mapping> memory_;

  int copies_due_ = 0;
  std::vector<Ticket> declined_;  ///< Of which the engine has not asked yet.
  std::array<Ticket, tickets_per_ring> last_declined_{};
  std::array<Export, tickets_per_ring> descriptions_{};
};

}  // namespace

std::size_t buffer_size_for(int ranks_on_host) {
  const auto peers = static_cast<std::size_t>(std::max(ranks_on_host - 1, 1));
  return std::clamp(std::bit_floor(512 * KiB / peers), 16 * KiB, whole_limit);
}

Fd Pair::make_file(std::size_t buffer_size) {
  Fd file = make_shared_file("tutti-pair");
  reserve_pages(file, 0, pair_size(buffer_size));
  return file;
}

Pair::Pair(const Fd& file, std::size_t buffer_size, bool caller)
    : memory_(map_once(file)), buffer_size_(buffer_size), caller_(caller) {
  if (memory_->size() != pair_size(buffer_size))
    fail(Status::system, "the peer's shared memory has another size");
  // Constant, so that reading it through the kernel races with nothing.
  ring_of(*memory_, caller).probe_address.store(reinterpret_cast<std::uintptr_t>(closed_fault), release);
}

std::unique_ptr<SharedMemoryLink> Pair::link(Fd socket, Fd peer_heap, bool single_copy) && {
  return std::make_unique<ShmLink>(std::move(memory_), buffer_size_, caller_, std::move(socket),
                                   std::move(peer_heap), single_copy);
}

}  // namespace tutti::core

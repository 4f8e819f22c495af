#include "transport/shm/shm_link.hpp"

#include <sys/uio.h>

#include <cerrno>

#include "base/error.hpp"

namespace tutti::core {
namespace {

using shm::Form;
using shm::tickets_per_ring;

constexpr auto acquire = std::memory_order_acquire;
constexpr auto release = std::memory_order_release;
constexpr auto relaxed = std::memory_order_relaxed;

/// A peer that declines device memory mostly does so again, but its next buffer may be on a device.
constexpr int copies_after_decline = 64;
/// An offer of the heap is lost if either rank is out of descriptors just then.
constexpr unsigned sends_between_offers = 4096;

/// In a loan's low bits, under a number.
enum class LoanKind : std::uint8_t {
  ticket,
  exchange_buffer,  ///< The number is its page in the segment, above the bytes that this rank has read there.
  peers_pool,       ///< The number is the handle, as it is for the next two.
  own_pool,
  own_pool_lendable,
};
constexpr int kind_bits = 3;
constexpr int warm_bits = 18;
static_assert(whole_limit < 1 << warm_bits);

constexpr Loan make_loan(LoanKind kind, std::uint64_t number) { return number << kind_bits | index_of(kind); }
constexpr LoanKind kind_of(Loan loan) { return static_cast<LoanKind>(loan % (1 << kind_bits)); }
constexpr std::uint64_t number_of(Loan loan) { return loan >> kind_bits; }

constexpr Loan exchange_loan(std::size_t offset, std::size_t warm_bytes) {
  return make_loan(LoanKind::exchange_buffer, offset / shm::page << warm_bits | warm_bytes);
}
constexpr std::size_t warm_bytes_of(Loan loan) { return number_of(loan) % (1 << warm_bits); }

}  // namespace

ShmLink::ShmLink(Segment& segment, BufferPool& pool, Board& board, int peer, bool single_copy,
                 std::function<void()> offer_heap)
    : Link(segment.offsets().frame_limit()),
      out_(segment.ring(peer, segment.self())),
      in_(segment.ring(segment.self(), peer)),
      out_slots_(reinterpret_cast<shm::Slot*>(&out_ + 1)),
      in_slots_(reinterpret_cast<const shm::Slot*>(&in_ + 1)),
      peer_status_(segment.status(peer)),
      last_slot_(segment.offsets().slots() - 1),
      segment_(segment),
      pool_(pool),
      board_(board),
      peer_(peer),
      peer_pid_(segment.process_of(peer).value_or(0)),
      offer_heap_(std::move(offer_heap)) {
  shares_memory_ = true;
  std::byte probe{};
  if (single_copy && peer_pid_ != 0 && read_process(&probe, peer_status_.probe_address, 1) == 1)
    in_.may_read_process.store(true, relaxed);
}

Sent ShmLink::send(const Header& header, std::span<const Bytes> pieces, Lending lending) {
  if (!has_slot()) return refuse();
  if (header.size <= sizeof(shm::Slot::payload)) {
    gather_bytes(next_slot().payload.data(), pieces, header.size);
    publish(header, Form::in_slot, header.size);
    return {true, header.size};
  }
  if (pieces.size() == 1 && lends(pieces.front(), lending) && has_ticket())
    return lend_in_place(header, pieces.front(), lending);
  const SendBuffer room = take_buffer(std::min<std::size_t>(header.size, frame_limit()));
  if (room.data == nullptr) return refuse();
  gather_bytes(room.data, pieces, room.size);
  commit(header, room, 0, room.size);
  return {true, room.size};
}

/// Best is the newest exchange buffer that came with about as many bytes. So each size of a program keeps a
/// buffer of its own, in which every line that is written has just been read.
SendBuffer ShmLink::take_buffer(std::size_t bytes) {
  const std::size_t slack = std::max(bytes / 16, 2 * cache_line);
  const auto fits = [&](std::size_t read) { return read + slack >= bytes && read <= bytes + slack; };
  std::size_t end = exchange_count_;
  while (end > 0 && !fits(warm_bytes_of(exchange_buffers_[end - 1]))) --end;
  if (end == 0) {
    if (const auto offset = pool_.grant_exchange_buffer(peer_))
      return in_exchange_buffer(exchange_loan(*offset, 0), bytes);
  }
  if (exchange_count_ > 0) {
    std::size_t place = std::max<std::size_t>(end, 1) - 1;
    const Loan loan = exchange_buffers_[place];
    for (--exchange_count_; place < exchange_count_; ++place)
      exchange_buffers_[place] = exchange_buffers_[place + 1];
    return in_exchange_buffer(loan, bytes);
  }
  const std::optional<BufferPool::Buffer> buffer = pool_.take(peer_, bytes);
  if (!buffer) return {};
  return {segment_.data() + buffer->offset, bytes,
          make_loan(buffer->is_lendable ? LoanKind::own_pool_lendable : LoanKind::own_pool, buffer->handle),
          true};
}

SendBuffer ShmLink::in_exchange_buffer(Loan loan, std::size_t bytes) {
  return {segment_.data() + (number_of(loan) >> warm_bits) * shm::page, bytes, loan,
          warm_bytes_of(loan) == 0};
}

SendBuffer ShmLink::claim(std::size_t bytes, Loan& loan) {
  if (bytes <= sizeof(shm::Slot::payload) || bytes > frame_limit() || !has_slot()) return {};
  return kind_of(loan) == LoanKind::exchange_buffer ? in_exchange_buffer(std::exchange(loan, 0), bytes)
                                                    : take_buffer(bytes);
}

bool ShmLink::commit(const Header& header, const SendBuffer& room, std::size_t begin, std::size_t end) {
  const bool is_last = end == room.size;
  // One slot is kept for the last part.
  if (!is_last && !has_slot(2)) return false;
  const LoanKind kind = kind_of(room.loan);
  publish(
      header,
      !is_last                            ? Form::in_open_buffer
      : kind == LoanKind::exchange_buffer ? Form::in_exchange_buffer
      : kind == LoanKind::own_pool        ? Form::in_pool
                                          : Form::in_pool_lendable,
      {static_cast<std::uint64_t>(room.data - segment_.data()), end - begin, number_of(room.loan), begin});
  return true;
}

void ShmLink::publish(const Header& header, Form form, const shm::Reference& reference) {
  std::memcpy(next_slot().payload.data(), &reference, sizeof reference);
  publish(header, form, 0);
}

Sent ShmLink::refuse() {
  refused_ = wants_room_ = true;
  return {};
}

void ShmLink::arm(bool has_pool_run_out) {
  const bool holds_pool = has_pool_run_out && pool_.is_held_by(peer_);
  const bool wants_room = std::exchange(wants_room_, false) || holds_pool;
  if (out_.wants_room.load(relaxed) != wants_room) out_.wants_room.store(wants_room, relaxed);
  // A peer that is busy elsewhere frees nothing unless its background thread is woken.
  if (std::exchange(refused_, false) || holds_pool) wake_peer();
}

bool ShmLink::can_be_read(Bytes bytes, Lending lending) {
  if (own_heap_.offset_of(bytes)) {
    if (out_.may_read_heap.load(relaxed)) return true;
    if (unlent_sends_++ % sends_between_offers == 0) offer_heap_();
  }
  return lending == Lending::any && out_.may_read_process.load(relaxed);
}

void ShmLink::adopt_heap(Fd file) {
  if (in_.may_read_heap.load(relaxed)) return;
  peer_heap_ = HeapView(std::move(file));
  in_.may_read_heap.store(true, relaxed);
}

Sent ShmLink::lend_in_place(const Header& header, Bytes bytes, Lending lending) {
  const auto lend_as = [&](Form form, std::uint64_t place) {
    publish(header, form, {place, bytes.size(), ++last_ticket_});
    return Sent{true, bytes.size(), last_ticket_};
  };
  if (lending == Lending::posting) return lend_as(Form::on_board, bytes.data() - segment_.data());
  const auto offset = own_heap_.offset_of(bytes);
  return offset && out_.may_read_heap.load(relaxed)
             ? lend_as(Form::in_heap, *offset)
             : lend_as(Form::in_process, reinterpret_cast<std::uintptr_t>(bytes.data()));
}

bool ShmLink::is_finished(Ticket ticket) const {
  return out_.finished[ticket % tickets_per_ring].load(acquire) >= ticket;
}

bool ShmLink::has_ticket() const {
  return last_ticket_ < tickets_per_ring || is_finished(last_ticket_ + 1 - tickets_per_ring);
}

bool ShmLink::done(Ticket ticket) {
  const bool finished = is_finished(ticket);
  wants_room_ |= !finished;
  return finished;
}

void ShmLink::withdraw(Ticket ticket) {
  if (!is_finished(ticket)) out_.withdrawn[ticket % tickets_per_ring].store(ticket);
}

ShmLink::DeviceLoans& ShmLink::device_loans() {
  if (!device_loans_) device_loans_ = std::make_unique<DeviceLoans>();
  return *device_loans_;
}

std::optional<Sent> ShmLink::lend(const Header& header, const Export& description) {
  // Another communicator may hold the tickets for ever.
  if (!has_ticket()) return std::nullopt;
  if (!has_slot()) return refuse();
  const shm::Description described{++last_ticket_, description};
  note_decline(last_ticket_ % tickets_per_ring);
  std::memcpy(next_slot().payload.data(), &described, sizeof described);
  publish(header, Form::on_device, 0);
  return Sent{true, header.size, last_ticket_};
}

bool ShmLink::was_declined(Ticket ticket) {
  note_decline(ticket % tickets_per_ring);
  return std::erase(device_loans().declined, ticket) > 0;
}

/// Before that word is written again.
void ShmLink::note_decline(std::size_t index) {
  const Ticket ticket = out_.declined[index].load(relaxed);
  if (ticket == std::exchange(device_loans().last_declined[index], ticket)) return;
  device_loans().declined.push_back(ticket);
  copies_due_ = copies_after_decline;
}

void ShmLink::decline(Loan loan) {
  const Ticket ticket = number_of(loan);
  in_.declined[ticket % tickets_per_ring].store(ticket, relaxed);
  give_back(loan);
}

bool ShmLink::reject() {
  set_fault(malformed_fault);
  return false;
}

const std::byte* ShmLink::find_in_segment(std::uint64_t offset, std::uint64_t bytes) const {
  const std::size_t size = segment_.offsets().size();
  return offset <= size && bytes <= size - offset ? segment_.data() + offset : nullptr;
}

/// Points `frame` at what the slot names, if that is a place where a payload can be.
bool ShmLink::locate(const shm::Slot& slot, Frame& frame) {
  if (form_ == Form::on_device) [[unlikely]]
    return locate_on_device(slot, frame);
  std::memcpy(&reference_, slot.payload.data(), sizeof reference_);
  frame.size = reference_.size;
  if (frame.size > frame.header.size) return false;
  if (form_ <= Form::in_open_buffer) {
    const std::byte* buffer = find_in_segment(reference_.place, frame_limit());
    if (buffer == nullptr || frame.size > frame_limit() || reference_.begin > frame_limit() - frame.size)
      return false;
    frame.data = buffer + reference_.begin;
    frame.lendable =
        is_one_of(form_, Form::in_exchange_buffer, Form::in_pool_lendable) && reference_.begin == 0;
    // Asking for the first lines together gains a tenth at 1 KiB when the cores share no cache.
    for (std::size_t at = 0; at < std::min(frame.size, 2 * KiB); at += cache_line)
      __builtin_prefetch(frame.data + at);
    return true;
  }
  if (!may_be_lent(frame)) return false;
  frame.reference = make_loan(LoanKind::ticket, reference_.ticket);
  frame.lendable = form_ != Form::in_process;
  frame.data = form_ == Form::on_board  ? find_in_segment(reference_.place, frame.size)
               : form_ == Form::in_heap ? peer_heap_.find(reference_.place, frame.size)
                                        : nullptr;
  frame.size -= read_so_far_;
  frame.header.size -= static_cast<std::uint32_t>(read_so_far_);
  return frame.data != nullptr || (form_ == Form::in_process && !unreadable_);
}

bool ShmLink::locate_on_device(const shm::Slot& slot, Frame& frame) {
  shm::Description description{};
  std::memcpy(&description, slot.payload.data(), sizeof description);
  reference_.ticket = description.ticket;
  // The slot is free once the frame is borrowed, but its ticket's place only when it is given back.
  const Export& kept = device_loans().descriptions[description.ticket % tickets_per_ring] =
      description.exported;
  frame = {frame.header, reinterpret_cast<const std::byte*>(&kept),       frame.header.size,
           true,         make_loan(LoanKind::ticket, description.ticket), true};
  return may_be_lent(frame);
}

bool ShmLink::may_be_lent(const Frame& frame) const {
  return reference_.ticket != 0 && reference_.ticket >> (64 - kind_bits) == 0 &&
         may_split(frame.header.kind());
}

Loan ShmLink::borrow() {
  free_slot();
  if (is_one_of(form_, Form::in_slot, Form::in_open_buffer)) return 0;
  if (form_ == Form::in_exchange_buffer)
    return exchange_loan(reference_.place, reference_.begin + reference_.size);
  if (form_ < Form::in_open_buffer)
    return make_loan(LoanKind::peers_pool, reference_.ticket % BufferPool::handles);
  read_so_far_ = 0;
  return make_loan(LoanKind::ticket, reference_.ticket);
}

void ShmLink::give_back(Loan loan) {
  if (loan == 0) return;
  const std::uint64_t number = number_of(loan);
  switch (kind_of(loan)) {
    case LoanKind::exchange_buffer:
      if (exchange_count_ < exchange_buffers_.size()) exchange_buffers_[exchange_count_++] = loan;
      return;
    case LoanKind::ticket:
      in_.finished[number % tickets_per_ring].store(number, release);
      break;
    case LoanKind::peers_pool:
      in_.returned.store(returned_ ^= 1U << number, release);
      break;
    default:
      return pool_.put_back(peer_, static_cast<unsigned>(number));
  }
  freed_ = true;
}

bool ShmLink::is_withdrawn(Loan loan) const {
  if (loan == 0 || kind_of(loan) != LoanKind::ticket) return false;
  std::atomic_thread_fence(acquire);
  const Ticket ticket = number_of(loan);
  return in_.withdrawn[ticket % tickets_per_ring].load(relaxed) == ticket;
}

std::size_t ShmLink::read(std::byte* to, std::size_t bytes) {
  const ssize_t got = read_process(to, reference_.place + read_so_far_, bytes);
  if (is_withdrawn(make_loan(LoanKind::ticket, reference_.ticket))) return 0;
  if (got <= 0) {
    set_fault(errno == ESRCH ? closed_fault : "its buffer cannot be read: " + system_message(errno));
    unreadable_ = true;
    return 0;
  }
  read_so_far_ += static_cast<std::size_t>(got);
  if (read_so_far_ == reference_.size) pop();
  return static_cast<std::size_t>(got);
}

ssize_t ShmLink::read_process(std::byte* to, std::uint64_t address, std::size_t bytes) const {
  const iovec local{to, bytes};
  const iovec remote{reinterpret_cast<void*>(address), bytes};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(peer_pid_, &local, 1, &remote, 1, 0);
}

}  // namespace tutti::core

#include "transport/user/datagram_link.hpp"

#include <bit>
#include <new>

#include "base/copy.hpp"

namespace tutti::core {
namespace {
/// A rank that sends to itself must receive in between, or a large message would be held twice.
constexpr std::size_t most_queued_for_self = 8;

constexpr std::size_t datagram_lead = sizeof(Datagram) - sizeof(Header);
static_assert(offsetof(Datagram, size) + sizeof(Datagram::size) <= datagram_lead);

/// A peer may send less than a header.
constexpr std::size_t datagram_extent(std::size_t bytes) {
  return std::max(datagram_lead + bytes, sizeof(Datagram));
}
}  // namespace

Datagram& Datagram::take(Pool& pool, std::size_t bytes) {
  return *new (pool.take(datagram_extent(bytes))) Datagram{nullptr, bytes, bytes};
}

void Datagram::give_to(Pool& pool) { pool.give(reinterpret_cast<std::byte*>(this), datagram_extent(room)); }

DatagramLink::DatagramLink(const UserTransport* user_transport, Rank peer, Pool& pool)
    : Link(user_transport == nullptr ? whole_limit
                                     : std::min(user_transport->max_bytes - sizeof(Header), whole_limit)),
      user_transport_(user_transport),
      peer_(peer),
      pool_(pool) {}

Sent DatagramLink::send(const Header& header, std::span<const Bytes> pieces, Lending /*lending*/) {
  if (user_transport_ == nullptr ? queued_ >= most_queued_for_self : !flush()) return {};
  const std::size_t longest =
      user_transport_ == nullptr ? whole_limit : user_transport_->max_bytes - sizeof header;
  const std::size_t bytes = std::min<std::size_t>(header.size, longest);
  Datagram& datagram = Datagram::take(pool_, sizeof header + bytes);
  std::memcpy(datagram.data(), &header, sizeof header);
  gather_bytes(datagram.data() + sizeof header, pieces, bytes);
  if (user_transport_ == nullptr) {
    post(datagram);
    return {true, bytes};
  }
  backlog_ = &datagram;
  const Ticket ticket = ++last_ticket_;
  return {true, bytes, done(ticket) ? 0 : ticket};
}

bool DatagramLink::done(Ticket ticket) {
  if (user_transport_->suspended) return false;
  const Ticket handed_over = last_ticket_ - (flush() ? 0 : 1);
  const int pending =
      user_transport_->pending != nullptr ? user_transport_->pending(user_transport_->context, peer_) : 0;
  if (pending < 0) set_fault("the program's transport could not send to it");
  return pending >= 0 && ticket + static_cast<Ticket>(pending) <= handed_over;
}

bool DatagramLink::flush() {
  if (backlog_ == nullptr) return true;
  if (!fault().empty() || user_transport_->suspended) return false;
  const int result = user_transport_->send(user_transport_->context, peer_, backlog_->data(), backlog_->size);
  if (result < 0) set_fault("the program's transport could not send to it");
  if (result > 0) std::exchange(backlog_, nullptr)->give_to(pool_);
  return result > 0;
}

bool DatagramLink::peek(Frame& frame) {
  Datagram* datagram = inbox_.front();
  if (datagram == nullptr) return false;
  if (datagram->size >= sizeof(Header)) {
    frame = {{}, datagram->data() + sizeof(Header), datagram->size - sizeof(Header), true};
    std::memcpy(static_cast<void*>(&frame.header), datagram->data(), sizeof(Header));
    if (is_well_formed(frame.header, frame.size)) return true;
  }
  set_fault(malformed_fault);
  return false;
}

Loan DatagramLink::borrow() {
  --queued_;
  return std::bit_cast<Loan>(inbox_.pop());
}

void DatagramLink::give_back(Loan loan) { std::bit_cast<Datagram*>(loan)->give_to(pool_); }

}  // namespace tutti::core

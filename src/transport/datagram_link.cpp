#include "transport/datagram_link.hpp"

#include "base/copy.hpp"

namespace tutti::core {
namespace {
/// A rank that sends to itself must receive in between, or a large message would be held twice.
constexpr std::size_t most_queued_for_self = 8;
}  // namespace

DatagramLink::DatagramLink(const Carrier* carrier, Rank peer)
    : Link(carrier == nullptr ? whole_limit : std::min(carrier->max_bytes - sizeof(Header), whole_limit),
           false),
      carrier_(carrier),
      peer_(peer) {}

void DatagramLink::post(Bytes datagram) { inbox_.emplace_back(datagram.begin(), datagram.end()); }

Sent DatagramLink::send(const Header& header, std::span<const Bytes> pieces, Lending /*lending*/) {
  if (carrier_ == nullptr && inbox_.size() >= most_queued_for_self) return {};
  const std::size_t longest = carrier_ == nullptr ? whole_limit : carrier_->max_bytes - sizeof header;
  const std::size_t bytes = std::min<std::size_t>(header.size, longest);
  outbox_.resize(sizeof header + bytes);
  std::memcpy(outbox_.data(), &header, sizeof header);
  gather_bytes(outbox_.data() + sizeof header, pieces, bytes);
  if (carrier_ == nullptr) {
    post(outbox_);
    return {true, bytes};
  }
  const int result = carrier_->send(carrier_->context, peer_, outbox_.data(), outbox_.size());
  if (result < 0) set_fault("the program's transport could not send to it");
  return result > 0 ? Sent{true, bytes} : Sent{};
}

bool DatagramLink::peek(Frame& frame) {
  if (inbox_.empty()) return false;
  const std::vector<std::byte>& datagram = inbox_.front();
  if (datagram.size() >= sizeof(Header)) {
    frame = {{}, datagram.data() + sizeof(Header), datagram.size() - sizeof(Header), false};
    std::memcpy(static_cast<void*>(&frame.header), datagram.data(), sizeof(Header));
    if (frame.size == frame.header.size ||
        (frame.size < frame.header.size && may_split(frame.header.kind()))) {
      return true;
    }
  }
  set_fault(malformed_fault);
  return false;
}

}  // namespace tutti::core

#include "transport/ofi/ofi_link.hpp"

#include <bit>

#include "base/copy.hpp"
#include "base/error.hpp"

namespace tutti::core {
namespace {

/// Bounds the memory that a slow peer ties up.
constexpr std::size_t most_unfinished_packets = 16;
/// Far more than credit lets a peer have on the way. Without a limit, a gap in the numbers would hold all.
constexpr std::size_t most_overtaking_bytes = 256 * MiB;
/// Longer than a provider takes to connect, or an idle peer to look at its links.
constexpr Duration suspect_after = std::chrono::milliseconds(100);

}  // namespace

Mac::Tag OfiContext::tag_for(const OfiLabel& label, Rank receiver, std::size_t size) const {
  OfiLabel covered = label;
  covered.tag =
      std::bit_cast<Mac::Tag>(std::array<std::uint64_t, 2>{static_cast<std::uint64_t>(receiver), size});
  return mac->tag_of(std::as_bytes(std::span(&covered, 1)));
}

OfiLink::OfiLink(OfiContext& context, Rank peer)
    : Link(context.port.longest_payload()), context_(context), port_(context.port), peer_(peer) {}

Packet& OfiLink::labelled(std::uint64_t number, const Header& header, std::size_t size) {
  Packet& packet = port_.take(size);
  packet.size = size;
  packet.destination = peer_;
  packet.label = {{}, number, admitted_, context_.rank, header};
  packet.label.tag = context_.tag_for(packet.label, peer_, size);
  return packet;
}

Sent OfiLink::send(const Header& header, std::span<const Bytes> pieces, Lending /*lending*/) {
  if (header.kind() == Kind::question) [[unlikely]] {
    suspect();
    context_.liveness_links.ping(peer_);
  }
  if (!port_.is_open()) [[unlikely]]
    set_fault("this process is exiting, and has closed libfabric");
  if (!flush() || !fault().empty()) return {};
  if (unfinished_ >= most_unfinished_packets) {
    suspect_if_slow();
    return {};
  }
  // A copy, since a provider cannot be made to let go of the bytes of a call that has failed.
  const std::size_t bytes = std::min<std::size_t>(header.size, frame_limit());
  Packet& packet = labelled(sent_ + 1, header, bytes);
  ++sent_;
  gather_bytes(packet.payload(), pieces, bytes);
  if (header.kind() == Kind::goodbye && goodbye_ == 0) goodbye_ = sent_;
  submit(packet);
  // The last frame's ticket covers the others, which therefore overlap.
  return {true, bytes, bytes == header.size && !done(sent_) ? sent_ : 0};
}

void OfiLink::submit(Packet& packet) {
  unsent_.push(packet);
  ++context_.unsent;
  ++unfinished_;
  flush();
}

bool OfiLink::flush() {
  for (; !unsent_.empty(); --context_.unsent) {
    if (!port_.is_open()) return false;
    const ssize_t result = fault().empty() ? port_.send(*unsent_.front()) : -FI_ECANCELED;
    if (result == -FI_EAGAIN) {
      suspect_if_slow();
      return false;
    }
    Packet& packet = *unsent_.pop();
    in_flight_.push(packet);
    held_up_since_ = {};
    if (result != 0 || port_.injects(packet)) complete(packet, static_cast<int>(-result));
  }
  return true;
}

void OfiLink::complete(Packet& packet, int error) {
  if (error != 0) [[unlikely]] {
    set_fault(fmt::format("libfabric could not send to it: {}", Libfabric::get().strerror(error)));
    if (packet.label.number != 0) first_lost_ = std::min(first_lost_, packet.label.number);
  }
  in_flight_.extract([&](const Packet& other) { return &other == &packet; });
  --unfinished_;
  if (&packet == receipt_) receipt_ = nullptr;
  port_.give(packet);
}

bool OfiLink::done(Ticket ticket) {
  if (ticket <= acknowledged_) return true;
  const auto is_covered = [&](const Packet& packet) {
    return packet.label.number != 0 && packet.label.number <= ticket;
  };
  return ticket < first_lost_ && in_flight_.find(is_covered) == nullptr &&
         unsent_.find(is_covered) == nullptr;
}

/// A completion may mean no more than that the provider has the bytes, so only the peer can tell.
bool OfiLink::delivered() {
  if (acknowledged_ >= (goodbye_ != 0 ? goodbye_ : sent_)) return true;
  if (goodbye_ == 0) send({kind_and_call(Kind::goodbye)}, {}, Lending::never);
  suspect_if_slow();
  return false;
}

void OfiLink::arrive(Packet& packet) {
  const OfiLabel& label = packet.label;
  // Only a recording brings a number twice.
  const auto has_its_number = [&](const Packet& other) { return other.label.number == label.number; };
  if (label.number != 0 && (label.number <= admitted_ || overtakers_.find(has_its_number) != nullptr))
    return port_.give(packet);
  heard_since_suspected_ = true;
  if (label.acknowledged > sent_ || !is_well_formed(label.header, packet.size) ||
      overtaking_bytes_ > most_overtaking_bytes) {
    set_fault(malformed_fault);
    return port_.give(packet);
  }
  acknowledged_ = std::max(acknowledged_, label.acknowledged);
  if (label.number == 0) {
    port_.give(packet);
  } else if (label.number > admitted_ + 1) {
    overtakers_.push(packet);
    overtaking_bytes_ += sizeof packet + packet.room;
  } else {
    const auto is_next = [&](const Packet& other) { return other.label.number == admitted_ + 1; };
    admit(packet);
    while (Packet* next = overtakers_.extract(is_next)) {
      overtaking_bytes_ -= sizeof packet + next->room;
      admit(*next);
    }
  }
}

void OfiLink::admit(Packet& packet) {
  ++admitted_;
  inbox_.push(packet);
  if (packet.label.header.kind() == Kind::goodbye && receipt_ == nullptr) {
    receipt_ = &labelled(0, {}, 0);
    submit(*receipt_);
  }
}

bool OfiLink::peek(Frame& frame) {
  Packet* packet = inbox_.front();
  if (packet != nullptr) frame = {packet->label.header, packet->payload(), packet->size, true};
  return packet != nullptr;
}

Loan OfiLink::borrow() { return std::bit_cast<Loan>(inbox_.pop()); }

void OfiLink::give_back(Loan loan) { port_.give(*std::bit_cast<Packet*>(loan)); }

void OfiLink::suspect() {
  if (std::exchange(suspected_, true)) return;
  heard_since_suspected_ = false;
  context_.liveness_links.network().connect(peer_);
}

void OfiLink::suspect_if_slow() {
  if (suspected_) return;
  const Clock::time_point now = Clock::now();
  if (held_up_since_ == Clock::time_point()) held_up_since_ = now;
  if (now - held_up_since_ >= suspect_after) suspect();
}

void OfiLink::lose(const LivenessLinks::Break& liveness_link) {
  if (liveness_link.certain || !heard_since_suspected_) set_fault(liveness_link.fault);
}

}  // namespace tutti::core

// The receiving end of messages.
#include "engine/message/messages.hpp"
#include "engine/message/offer.hpp"
#include "topology/cores.hpp"

namespace tutti::core {

bool Messages::land_on_devices() {
  bool moved = false;
  lands_on_devices_ = false;
  for (Request* receive = matched_.front(); receive != nullptr;) {
    Request& current = *std::exchange(receive, receive->next);
    const std::uint64_t progress = current.progress;
    DeviceMessage* message = current.on_device.get();
    if (message != nullptr && message->owes_accept && current.call.device->may_begin(current.order)) {
      message->owes_accept = false;
      accept(current);
      ++current.progress;
    }
    if (message != nullptr && !message->owes_accept && message->land()) {
      finish(matched_.remove(current));
      moved = true;
      continue;
    }
    lands_on_devices_ |= message != nullptr;
    moved |= current.progress != progress;
  }
  return moved;
}

void Messages::hold_offer(Rank source, Arrival& offer) {
  const Header header = offer.header();
  if (header.size > header.extent || pushed_after(header) >= push_limit)
    fail(Status::peer, "{} sends far more than it has credit for", members_.describe(source));
  if (Unexpected* unexpected = offer.put_aside(members_.peers().pool(), source)) {
    offers_.push(*unexpected);
    // A bare offer takes no credit. Each stands for a request that its sender keeps open, which bounds them.
    if ((header.call() & (charged | needs_accept)) != needs_accept || header.size > 0)
      members_.hold(*unexpected, CreditPool::messages, pushed_after(header));
  }
}

bool Messages::hold_body(Rank source, Arrival& body) {
  const Header header = body.header();
  Unexpected* unexpected = offers_.find<sequence>({key(source, header.sequence)});
  if (unexpected == nullptr || unexpected->lent || pushed_after(unexpected->header) == 0 ||
      body.is_described())
    return false;
  const std::size_t whole = unexpected->header.extent;
  if (header.size > whole - unexpected->size) return false;
  // One buffer, since a slow network would otherwise cost a record for each packet.
  if (unexpected->payload.capacity < whole) {
    Peers& peers = members_.peers();
    const Payload start = std::exchange(unexpected->payload, Payload::from(peers.pool(), whole));
    copy_bytes(unexpected->payload.writable(), start.data, unexpected->size);
    peers.release(members_[source].peer, start);
  }
  if (body.size() == 0) body.finish();
  if (body.size() > 0)
    unexpected->size += body.move_to(unexpected->payload.writable() + unexpected->size, body.size());
  return true;
}

void Messages::match(Request& receive, Rank source, Arrival& offer) {
  const Header header = offer.header();
  const Shape& shape = receive.call.shape;
  const auto type = static_cast<Type>(std::min<std::size_t>(header.call() & 15, index_of(Type::opaque)));
  const Type content =
      content_of(Operation::send, type, static_cast<Operator>(header.call() >> content_shift & 15));
  if (header.extent > receive.transfer.size || header.extent % unit_of(shape) != 0 ||
      !types_agree(type, shape.type) || header.size > header.extent) {
    fail(Status::mismatch, "on {}, rank {} sends {} with tag {}, but rank {} receives at most {}",
         members_.name(), source,
         type == Type::opaque ? fmt::format("{} x byte", header.extent)
                              : amount_text(header.extent / size_of(type), type, content),
         header.tag, members_.self(), amount_text(receive.call.longest_share, shape.type, shape.content()));
  }
  if (content != shape.content()) [[unlikely]]
    compare_contents(shape.operation, members_.self(), shape.content(), source, content);
  if (receive.transfer.peer < 0) {
    open(source);
    close(any);
  }
  posted_.remove(receive);
  receive.transfer = {source, static_cast<int>(header.tag), header.sequence, true, true, header.extent};
  const bool must_accept = (header.call() & needs_accept) != 0;
  if (receive.on_device) [[unlikely]] {
    receive.on_device->owes_accept = must_accept;
    lands_on_devices_ = true;
    // First, so that a failure of the device finds the call.
    matched_.push(receive);
    take_bytes(receive, offer);
  } else {
    if (must_accept) accept(receive);
    take_bytes(receive, offer);
    receive.transfer.moved == receive.transfer.size ? finish(receive) : matched_.push(receive);
  }
  if ((header.call() & charged) != 0)
    members_.repay(source, CreditPool::messages, header.size + pushed_after(header));
}

void Messages::accept(const Request& receive) {
  members_.post(receive.transfer.peer,
                {.kind_and_call = kind_and_call(Kind::accept), .sequence = receive.transfer.number});
}

void Messages::take_bytes(Request& receive, Arrival& arrival) {
  if (receive.on_device) [[unlikely]]
    return receive.on_device->receive(members_[receive.transfer.peer].peer, arrival);
  if (arrival.size() == 0) arrival.finish();
  const Workers workers = members_.peers().workers().for_call_of(receive.transfer.size);
  const bool stream = overflows_cache(2 * receive.transfer.size) && receive.call.buffers == 1;
  while (arrival.size() > 0) {
    const std::span<std::byte> room = rest_of_buffer(receive);
    const std::size_t bytes = arrival.move_to(room.data(), room.size(), workers, stream);
    receive.transfer.moved += bytes;
    receive.progress += bytes;
    if (bytes < room.size()) break;
  }
}

}  // namespace tutti::core

// A small message within a host, which goes or comes whole and so needs no queue.
#include "engine/message/messages.hpp"
#include "engine/message/offer.hpp"

namespace tutti::core {
namespace {

bool is_plain(const Call& call) { return call.peer >= 0 && call.buffers == 1 && call.device == nullptr; }

std::uint32_t whole_offer(const Call& call) {
  return kind_and_call(Kind::offer, type_and_content(call.shape) | charged);
}

}  // namespace

bool Messages::send_at_once(const Call& call) {
  const std::uint64_t size = call.longest_share * call.shape.element_size;
  if (!is_plain(call) || size > short_limit) return false;
  Peers& peers = members_.peers();
  Member& member = members_[call.peer];
  ShmLink* link = peers.shared_link(member.peer);
  std::int64_t& credit = member.credit[index_of(CreditPool::messages)];
  if (link == nullptr || credit <= 0 || !member.unoffered.empty() ||
      !peers.copier().send_copy(member.peer, *link,
                                {whole_offer(call), size, member.context_id, member.messages_sent,
                                 static_cast<std::uint32_t>(call.tag), static_cast<std::uint32_t>(size)},
                                {call.pieces.front().in, size}, CopyStrategy::Direction::one_way)) {
    return false;
  }
  ++member.messages_sent;
  ++peers.messages(member.peer).sent;
  credit -= Members::cost(size);
  peers.touch(member.peer);
  members_.hints().set_outgoing(call.peer, link->outgoing_lines(size));
  return true;
}

Attempt Messages::receive_at_once(Request& request) {
  const Call& call = request.call;
  if (!is_plain(call) || !offers_.empty() || !posted_.empty()) return Attempt::unusual;
  Peers& peers = members_.peers();
  const Rank peer = members_[call.peer].peer;
  ShmLink* link = peers.shared_link(peer);
  if (link == nullptr) return Attempt::unusual;
  const std::uint64_t size = call.longest_share * call.shape.element_size;
  Frame frame;
  if (!link->peek_for(size, frame)) return Attempt::waiting;
  const Header& offer = frame.header;
  if (offer.kind_and_call != whole_offer(call) || offer.context_id != members_[members_.self()].context_id ||
      frame.reference != 0 || !matches(request, call.peer, offer) || frame.size > size ||
      frame.size != offer.extent || (frame.size != size && frame.size % unit_of(call.shape) != 0)) {
    return Attempt::unusual;
  }
  copy_bytes(call.pieces.front().out, frame.data, frame.size);
  link->pop();
  members_.hints().set_incoming(call.peer, link->incoming_lines(frame.size));
  ++peers.messages(peer).arrived;
  request.transfer = {.peer = call.peer, .tag = static_cast<int>(offer.tag), .size = frame.size};
  members_.repay(call.peer, CreditPool::messages, frame.size);
  peers.touch(peer);
  engine_.completions.finish(request);
  return Attempt::done;
}

}  // namespace tutti::core

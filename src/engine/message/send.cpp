// The sending end of messages.
#include "base/log.hpp"
#include "engine/message/messages.hpp"
#include "engine/message/offer.hpp"

namespace tutti::core {
namespace {

CodingStage::Options coding_of(const Request& send, Rank self) {
  return {send.transfer.peer == self ? Switch::off : send.call.binder->settings().compress,
          send.transfer.size};
}

}  // namespace

bool Messages::advance_sends(Member& member) {
  Link* link = members_.peers().link_for_sending(member.peer);
  if (link == nullptr) return false;
  members_.peers().touch(member.peer);
  bool moved = false;
  // A link that has no room for one frame may have room for a smaller one.
  constexpr int most_refusals = 8;
  int refusals = 0;
  for (Request *before = nullptr, *send = member.accepted.front();
       send != nullptr && refusals < most_refusals;) {
    Request& current = *std::exchange(send, send->next);
    const std::uint64_t progress = current.progress;
    refusals += send_body(current, *link) ? 0 : 1;
    moved |= current.progress != progress;
    if (current.transfer.moved == current.transfer.size) {
      retire(*member.accepted.remove_after(before));
    } else {
      before = &current;
    }
  }
  while (Request* send = member.unoffered.front()) {
    const Request::Transfer& transfer = send->transfer;
    offer(*send, *link);
    if (!transfer.offered) break;
    moved = true;
    if (transfer.accepted && transfer.moved < transfer.size) send_body(*send, *link);
    member.unoffered.pop();
    if (!transfer.accepted) {
      offered_.push(*send);
    } else if (transfer.moved < transfer.size) {
      member.accepted.push(*send);
    } else {
      retire(*send);
    }
  }
  return moved;
}

void Messages::retire(Request& send) { is_over(send) ? finish_send(send) : finishing_.push(send); }

void Messages::finish_send(Request& send) {
  const Request::Transfer& transfer = send.transfer;
  members_.peers().retained().release_all_of(&send);
  if (transfer.accepted_at != Clock::time_point()) {
    members_.peers().single_copy().record(
        transfer.lending == Lending::any ? MethodTimer::Method::other : MethodTimer::Method::usual,
        transfer.size, Clock::now() - transfer.accepted_at);
  }
  finish(send);
}

bool Messages::finish_sends() {
  bool moved = false;
  for (Request *before = nullptr, *send = finishing_.front(); send != nullptr;) {
    Request* const current = std::exchange(send, send->next);
    if (is_over(*current)) {
      finish_send(*finishing_.remove_after(before));
      moved = true;
    } else {
      before = current;
    }
  }
  return moved;
}

void Messages::offer(Request& send, Link& link) {
  Request::Transfer& transfer = send.transfer;
  Member& member = members_[transfer.peer];
  std::int64_t& credit = member.credit[index_of(CreditPool::messages)];
  // A device's bytes may not be ready, and later offers must not wait for them.
  const bool eager = credit > 0 && !send.on_device && !lends(link, rest_of_buffer(send), transfer.lending);
  const std::size_t limit =
      link.shares_memory() ? std::min(short_limit, link.frame_limit()) : link.frame_limit();
  const std::size_t bytes = !eager                   ? 0
                            : transfer.size <= limit ? transfer.size
                                                     : std::min(offered_start, limit);
  // Pushing leaves a quarter of the credit, so that small sends still need no receive.
  const bool pushes =
      transfer.size < push_limit && Members::cost(transfer.size) <= credit - members_.window() / 4;
  const bool needs_no_accept = eager && (bytes == transfer.size || pushes);
  pieces_.clear();
  for (std::size_t left = bytes, i = 0; left > 0; left -= pieces_.back().size(), ++i) {
    const Piece& piece = send.call.pieces[i];
    pieces_.emplace_back(piece.in, std::min(piece.count * send.call.shape.element_size, left));
  }
  const auto call =
      type_and_content(send.call.shape) | (eager ? charged : 0) | (needs_no_accept ? 0 : needs_accept);
  const Header header{kind_and_call(Kind::offer, call),
                      transfer.size,
                      member.context_id,
                      transfer.number,
                      static_cast<std::uint32_t>(transfer.tag),
                      static_cast<std::uint32_t>(bytes)};
  Peers& peers = members_.peers();
  const std::optional<Sent> compressed =
      pieces_.size() == 1
          ? peers.coding().send(link, header, pieces_.front(), coding_of(send, members_.self()))
          : std::nullopt;
  const Sent sent = compressed ? *compressed
                               : peers.copier().send(member.peer, link, header, pieces_,
                                                     {Lending::never, CopyStrategy::Direction::one_way});
  if (!sent.accepted) return;
  if (eager) credit -= Members::cost(needs_no_accept ? transfer.size : bytes);
  ++peers.messages(member.peer).sent;
  transfer.offered = true;
  transfer.accepted = needs_no_accept;
  transfer.moved = bytes;
  transfer.ticket = sent.ticket;
  ++send.progress;
}

void Messages::begin_body(Request& send) {
  Request::Transfer& transfer = send.transfer;
  transfer.accepted = true;
  ++send.progress;
  if (transfer.moved == transfer.size) return retire(send);
  members_[transfer.peer].accepted.push(send);
  if (transfer.size < least_single_copy || send.on_device) return;
  ShmLink* link = members_.peers().shared_link(members_[transfer.peer].peer);
  const Bytes rest = rest_of_buffer(send);
  if (link == nullptr || link->lends(rest, Lending::shared)) return;
  const bool lends = link->lends(rest, Lending::any);
  if (!lends && rest.size() >= least_single_copy && send.call.binder->settings().single_copy != Switch::off) {
    warn_once(
        "single copy",
        "copying large messages twice, since a peer may not read this process through the kernel; `tutti "
        "doctor` says why, and TUTTI_SINGLE_COPY=off accepts it");
  }
  if (!lends || transfer.lending == Lending::any) return;
  if (members_.peers().single_copy().next() == MethodTimer::Method::other) transfer.lending = Lending::any;
  transfer.accepted_at = Clock::now();
}

bool Messages::send_body(Request& send, Link& link) {
  Request::Transfer& transfer = send.transfer;
  const Member& member = members_[transfer.peer];
  Header header{kind_and_call(Kind::body), 0, member.context_id, transfer.number};
  if (send.on_device) {
    send.on_device->send(member.peer, link, header);
    return true;
  }
  Peers& peers = members_.peers();
  // A few frames a pass, so that one large message holds up nothing else.
  for (int frames = 0; frames < 8 && transfer.moved < transfer.size; ++frames) {
    // One open ticket at most, so that a failure can withdraw it.
    if (transfer.ticket != 0 && !link.done(transfer.ticket)) break;
    Bytes bytes = rest_of_buffer(send);
    bytes = bytes.first(std::min(bytes.size(), 16 * MiB));
    header.size = static_cast<std::uint32_t>(bytes.size());
    std::optional<Sent> sent = peers.coding().send(link, header, bytes, coding_of(send, members_.self()));
    if (StreamLink* stream = as_stream(&link); !sent) {
      sent = stream != nullptr
                 ? peers.retained().send(*stream, header, {&bytes, 1}, &send)
                 : peers.copier().send(member.peer, link, header, {&bytes, 1},
                                       {transfer.lending, CopyStrategy::one_way(link, transfer.size),
                                        peers.workers().for_call_of(transfer.size), true});
    }
    if (!sent->accepted) return false;
    transfer.moved += sent->bytes;
    if (sent->ticket != 0) transfer.ticket = sent->ticket;
    ++send.progress;
  }
  return true;
}

}  // namespace tutti::core

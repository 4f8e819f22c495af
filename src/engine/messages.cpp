#include "engine/messages.hpp"

#include "base/log.hpp"
#include "engine/endpoint.hpp"
#include "topology/cores.hpp"

namespace tutti::core {
namespace {

/// In an offer's `call`, above its type: it took credit; it needs an accept.
constexpr std::uint32_t charged = 1 << 4;
constexpr std::uint32_t incomplete = 1 << 5;
/// Above those is the `content_field`.
constexpr int content_shift = 6;

std::uint32_t type_and_content(const Shape& shape) {
  return static_cast<std::uint32_t>(index_of(shape.type) | index_of(shape.op) << content_shift);
}

/// A receive takes a whole number of its elements, or of those that it takes its bytes for.
std::size_t unit_of(const Shape& shape) { return std::max(shape.element_size, size_of(shape.content())); }

/// Of a message that an offer cannot carry whole. More would only delay the accept.
constexpr std::size_t offered_start = 16 * KiB;
/// A staged send is over while its last cells are still in flight, which would flatter smaller ones.
constexpr std::size_t least_single_copy = MiB;
/// Below this, waiting for an accept would take up to a fifth of the time.
constexpr std::size_t push_limit = least_single_copy;

/// The bytes of the body that follow an offer without an accept.
std::uint64_t pushed_after(const Header& offer) {
  return (offer.call() & incomplete) != 0 ? 0 : offer.extent - offer.size;
}

/// What is left of the buffer that the transfer has reached.
std::span<std::byte> rest_of_buffer(Request& request) {
  Request::Transfer& transfer = request.transfer;
  const std::size_t element_size = request.call.shape.element_size;
  for (;; ++transfer.piece) {
    const Piece& piece = request.call.pieces[transfer.piece];
    const std::uint64_t offset = transfer.moved - piece.start * element_size;
    // An offer may have carried several pieces.
    if (offset >= piece.count * element_size && transfer.piece + 1 < request.call.pieces.size()) continue;
    std::byte* data = piece.out != nullptr ? piece.out : const_cast<std::byte*>(piece.in);
    return {data + offset, piece.count * element_size - offset};
  }
}

bool matches(const Request& receive, Rank source, const Header& offer) {
  return (receive.call.peer < 0 || receive.call.peer == source) &&
         (receive.call.tag < 0 || static_cast<std::uint32_t>(receive.call.tag) == offer.tag);
}

/// Bytes can be received as anything, and anything as bytes.
bool types_agree(Type sent, Type received) {
  const auto is_raw = [](Type type) { return is_one_of(type, Type::uint8, Type::opaque); };
  return sent == received || is_raw(sent) || is_raw(received);
}

}  // namespace

bool Messages::run_express(Request& request, const Patience& patience, const Mutex& engine) {
  const Call& call = request.call;
  if (call.peer < 0 || call.buffers > 1) return false;
  Peers& peers = members_.peers();
  Member& member = members_[call.peer];
  const std::uint64_t size = call.longest_share * call.shape.element_size;
  const std::uint32_t whole_offer = kind_and_call(Kind::offer, type_and_content(call.shape) | charged);
  if (call.shape.operation == Operation::send) {
    Link* link = peers.shared_link(member.job_rank);
    std::int64_t& credit = member.credit[index_of(Lane::messages)];
    if (link == nullptr || credit <= 0 || size > short_limit ||
        !peers.porter().send_copy(member.job_rank, *link,
                                  {whole_offer, size, member.channel, member.messages_sent,
                                   static_cast<std::uint32_t>(call.tag), static_cast<std::uint32_t>(size)},
                                  {call.pieces.front().in, size}, Porter::Course::one_way)) {
      return false;
    }
    ++member.messages_sent;
    credit -= Members::cost(size);
  } else {
    Frame frame;
    const Header& offer = frame.header;
    if (!offers_.empty() || !await_frame(peers, member.job_rank, size, frame, patience, engine) ||
        offer.kind_and_call != whole_offer || offer.channel != members_[members_.self()].channel ||
        !matches(request, call.peer, offer) || frame.size > size || frame.size != offer.extent ||
        (frame.size != size && frame.size % unit_of(call.shape) != 0)) {
      return false;
    }
    copy_bytes(call.pieces.front().out, frame.data, frame.size);
    peers.network().link(member.job_rank)->pop();
    request.transfer = {.peer = call.peer, .tag = static_cast<int>(offer.tag), .size = frame.size};
    members_.repay(call.peer, Lane::messages, frame.size);
  }
  peers.touch(member.job_rank);
  peers.flush();
  return true;
}

void Messages::submit(Request& request) {
  const Call& call = request.call;
  request.transfer = {call.peer, call.tag};
  request.transfer.size = call.longest_share * call.shape.element_size;
  if (call.dock != nullptr) [[unlikely]]
    request.on_device = std::make_unique<DeviceMessage>(request);
  if (!awaits_anyone_ && (call.peer < 0 || members_[call.peer].listed_in_pass != listed_in_)) list_until_ = 0;
  if (call.shape.operation == Operation::send) {
    request.transfer.number = members_[call.peer].messages_sent++;
    if (call.binder->settings().single_copy == Switch::on) request.transfer.lending = Lending::any;
    sending_.push(request);
    return;
  }
  posted_.push(request);
  Early* early =
      offers_.extract([&](const Early& offer) { return matches(request, offer.source, offer.header); });
  if (early == nullptr) return;
  const auto release = [&](Early* used) { members_.let_go(*used, Lane::messages); };
  const std::unique_ptr<Early, decltype(release)> owner(early, release);
  Arrival arrival(*members_.link(early->source), *early);
  match(request, early->source, arrival);
}

bool Messages::advance() {
  ++pass_;
  bool moved = advance_sends();
  moved |= poll_peers();
  return (lands_on_devices_ && land_on_devices()) || moved;
}

bool Messages::land_on_devices() {
  bool moved = false;
  lands_on_devices_ = false;
  for (Request *before = nullptr, *receive = matched_.front(); receive != nullptr;) {
    Request& current = *std::exchange(receive, receive->next);
    const std::uint64_t progress = current.progress;
    DeviceMessage* message = current.on_device.get();
    if (message != nullptr && message->owes_accept && current.call.dock->may_begin(current.order)) {
      message->owes_accept = false;
      accept(current);
      ++current.progress;
    }
    if (message != nullptr && !message->owes_accept && message->land()) {
      endpoint_.finish(*matched_.remove_after(before));
      moved = true;
      continue;
    }
    lands_on_devices_ |= message != nullptr;
    moved |= current.progress != progress;
    before = &current;
  }
  return moved;
}

bool Messages::is_over(const Request& request) const {
  const Request::Transfer& transfer = request.transfer;
  return transfer.accepted && transfer.moved == transfer.size &&
         (transfer.ticket == 0 || members_.link(transfer.peer)->done(transfer.ticket));
}

bool Messages::advance_sends() {
  bool moved = false;
  for (Request *before = nullptr, *send = sending_.front(); send != nullptr;) {
    Request::Transfer& transfer = send->transfer;
    Member& member = members_[transfer.peer];
    const std::uint64_t progress = send->progress;
    // After one refusal no more offers go to that peer in this pass, which keeps them in order.
    if (transfer.offered ? transfer.moved < transfer.size : member.refused_in_pass != pass_) {
      if (Link* link = members_.peers().link_for_sending(member.job_rank)) {
        if (!transfer.offered) offer(*send, *link);
        if (transfer.accepted && transfer.moved < transfer.size) send_body(*send, *link);
        members_.peers().touch(member.job_rank);
      }
      if (!transfer.offered) member.refused_in_pass = pass_;
    }
    moved |= send->progress != progress;
    Request* const current = std::exchange(send, send->next);
    if (transfer.offered && !transfer.accepted) {
      offered_.push(*sending_.remove_after(before));
    } else if (is_over(*current)) {
      if (transfer.accepted_at != Clock::time_point()) {
        members_.peers().single_copy().record(
            transfer.lending == Lending::any ? Trial::Way::other : Trial::Way::usual, transfer.size,
            Clock::now() - transfer.accepted_at);
      }
      endpoint_.finish(*sending_.remove_after(before));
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
  std::int64_t& credit = member.credit[index_of(Lane::messages)];
  if (is_backlogged(transfer.peer)) return;
  // A device's bytes may not be ready, and later offers must not wait for them.
  const bool eager = credit > 0 && !send.on_device && !link.lends(rest_of_buffer(send), transfer.lending);
  const std::size_t limit =
      link.shares_memory() ? std::min(short_limit, link.frame_limit()) : link.frame_limit();
  const std::size_t bytes = !eager                   ? 0
                            : transfer.size <= limit ? transfer.size
                                                     : std::min(offered_start, limit);
  // Pushing leaves a quarter of the credit, so that small sends still need no receive.
  const bool pushes =
      transfer.size < push_limit && Members::cost(transfer.size) <= credit - members_.window() / 4;
  const bool complete = eager && (bytes == transfer.size || pushes);
  pieces_.clear();
  for (std::size_t left = bytes, i = 0; left > 0; left -= pieces_.back().size(), ++i) {
    const Piece& piece = send.call.pieces[i];
    pieces_.emplace_back(piece.in, std::min(piece.count * send.call.shape.element_size, left));
  }
  const auto call = type_and_content(send.call.shape) | (eager ? charged : 0) | (complete ? 0 : incomplete);
  const Sent sent = members_.peers().porter().send(
      member.job_rank, link,
      {kind_and_call(Kind::offer, call), transfer.size, member.channel, transfer.number,
       static_cast<std::uint32_t>(transfer.tag), static_cast<std::uint32_t>(bytes)},
      pieces_, {Lending::never, Porter::Course::one_way});
  if (!sent.accepted) return;
  if (eager) credit -= Members::cost(complete ? transfer.size : bytes);
  member.open_offers += complete ? 0 : 1;
  transfer.offered = true;
  transfer.accepted = complete;
  transfer.moved = bytes;
  transfer.ticket = sent.ticket;
  ++send.progress;
}

void Messages::begin_body(Request& send) {
  Request::Transfer& transfer = send.transfer;
  transfer.accepted = true;
  --members_[transfer.peer].open_offers;
  ++send.progress;
  sending_.push(send);
  if (transfer.size < least_single_copy || send.on_device) return;
  const Link* link = members_.peers().shared_link(members_[transfer.peer].job_rank);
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
  if (members_.peers().single_copy().next() == Trial::Way::other) transfer.lending = Lending::any;
  transfer.accepted_at = Clock::now();
}

void Messages::send_body(Request& send, Link& link) {
  Request::Transfer& transfer = send.transfer;
  const Member& member = members_[transfer.peer];
  Header header{kind_and_call(Kind::body), 0, member.channel, transfer.number};
  if (send.on_device) return send.on_device->send(link, header);
  Peers& peers = members_.peers();
  // A few frames a pass, so that one large message holds up nothing else.
  for (int frames = 0; frames < 8 && transfer.moved < transfer.size; ++frames) {
    // One open ticket at most, so that a failure can withdraw it.
    if (transfer.ticket != 0 && !link.done(transfer.ticket)) return;
    Bytes bytes = rest_of_buffer(send);
    bytes = bytes.first(std::min(bytes.size(), 16 * MiB));
    header.size = static_cast<std::uint32_t>(bytes.size());
    const Sent sent = peers.porter().send(member.job_rank, link, header, {&bytes, 1},
                                          {transfer.lending, Porter::one_way(link, transfer.size),
                                           peers.workers().for_call_of(transfer.size), true});
    if (!sent.accepted) return;
    transfer.moved += sent.bytes;
    if (sent.ticket != 0) transfer.ticket = sent.ticket;
    ++send.progress;
  }
}

/// The list may outlast the calls on it, so that thousands of open calls do not slow every pass.
void Messages::list_awaited() {
  constexpr std::uint64_t calls_per_pass = 8;
  awaited_.clear();
  awaits_anyone_ = false;
  listed_in_ = pass_;
  std::uint64_t calls = 0;
  for_each([&](const Request& request) {
    const Rank peer = request.transfer.peer;
    awaits_anyone_ |= peer < 0;
    if (peer >= 0 && std::exchange(members_[peer].listed_in_pass, pass_) != pass_)
      awaited_.push_back(members_[peer].job_rank);
    ++calls;
  });
  list_until_ = pass_ + calls / calls_per_pass;
}

bool Messages::poll_peers() {
  // Polling changes the chains, so the peers are collected first.
  if (pass_ > list_until_) list_awaited();
  bool moved = false;
  // By index, since polling may connect more peers.
  const std::vector<Rank>& peers = awaits_anyone_ ? members_.peers().network().known() : awaited_;
  for (std::size_t i = 0; i < peers.size(); ++i) {  // NOLINT(modernize-loop-convert)
    for (int frames = 0; frames < 16 && !is_idle() && endpoint_.poll(peers[i]); ++frames) moved = true;
  }
  return moved;
}

void Messages::deliver(Rank source, Arrival& arrival) {
  const Header header = arrival.header();
  if (header.kind() == Kind::offer) {
    if (Request* receive =
            posted_.find([&](const Request& posted) { return matches(posted, source, header); })) {
      return match(*receive, source, arrival);
    }
    return hold_offer(source, arrival);
  }
  const auto is_meant = [&](const Request& request) {
    return request.transfer.peer == source && request.transfer.number == header.sequence;
  };
  Request* request = header.kind() == Kind::accept ? offered_.extract(is_meant) : matched_.find(is_meant);
  if (request == nullptr && header.kind() == Kind::body && hold_body(source, arrival)) return;
  if (request == nullptr ||
      (header.kind() == Kind::body && header.size > request->transfer.size - request->transfer.moved)) {
    fail(Status::peer, "{} sent part of a message that was never offered", members_.describe(source));
  }
  if (header.kind() == Kind::accept) {
    arrival.finish();
    begin_body(*request);
    return;
  }
  if (arrival.is_described() && !(request->on_device && request->on_device->can_borrow()))
    return members_.peers().decline(members_[source].job_rank, arrival);
  take_bytes(*request, arrival);
  if (request->transfer.moved == request->transfer.size && !request->on_device)
    endpoint_.finish(*matched_.extract(is_meant));
}

void Messages::hold_offer(Rank source, Arrival& offer) {
  const Header header = offer.header();
  if (header.size > header.extent || pushed_after(header) >= push_limit)
    fail(Status::peer, "{} sends far more than it has credit for", members_.describe(source));
  if (Early* early = offer.put_aside(members_.peers().pool(), source)) {
    offers_.push(*early);
    members_.hold(*early, Lane::messages, pushed_after(header));
  }
}

bool Messages::hold_body(Rank source, Arrival& body) {
  const Header header = body.header();
  Early* early = offers_.find(
      [&](const Early& offer) { return offer.source == source && offer.header.sequence == header.sequence; });
  if (early == nullptr || early->lent || pushed_after(early->header) == 0 || body.is_described())
    return false;
  const std::size_t whole = early->header.extent;
  if (header.size > whole - early->size) return false;
  // One buffer, since a slow network would otherwise cost a record for each packet.
  if (early->parcel.capacity < whole) {
    Peers& peers = members_.peers();
    const Parcel start = std::exchange(early->parcel, Parcel::from(peers.pool(), whole));
    copy_bytes(early->parcel.writable(), start.data, early->size);
    peers.release(members_[source].job_rank, start);
  }
  if (body.size() == 0) body.finish();
  if (body.size() > 0) early->size += body.move_to(early->parcel.writable() + early->size, body.size());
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
  posted_.extract([&](const Request& posted) { return &posted == &receive; });
  receive.transfer = {source, static_cast<int>(header.tag), header.sequence, true, true, header.extent};
  const bool is_incomplete = (header.call() & incomplete) != 0;
  if (receive.on_device) [[unlikely]] {
    receive.on_device->owes_accept = is_incomplete;
    lands_on_devices_ = true;
    // First, so that a failure of the device finds the call.
    matched_.push(receive);
    take_bytes(receive, offer);
  } else {
    if (is_incomplete) accept(receive);
    take_bytes(receive, offer);
    receive.transfer.moved == receive.transfer.size ? endpoint_.finish(receive) : matched_.push(receive);
  }
  if ((header.call() & charged) != 0)
    members_.repay(source, Lane::messages, header.size + pushed_after(header));
}

void Messages::accept(const Request& receive) {
  members_.post(receive.transfer.peer,
                {.kind_and_call = kind_and_call(Kind::accept), .sequence = receive.transfer.number});
}

void Messages::take_bytes(Request& receive, Arrival& arrival) {
  if (receive.on_device) [[unlikely]]
    return receive.on_device->receive(members_[receive.transfer.peer].job_rank, arrival);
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

bool Messages::cancel(Request& request) {
  if (posted_.extract([&](const Request& posted) { return &posted == &request; }) == nullptr) return false;
  endpoint_.finish(request, Error(Status::aborted, "the receive was cancelled"));
  return true;
}

void Messages::abandon(const Error& error) {
  sending_.for_each([&](const Request& send) {
    if (send.transfer.ticket != 0) members_.link(send.transfer.peer)->withdraw(send.transfer.ticket);
  });
  for (Chain<Request>* requests : {&sending_, &offered_, &posted_, &matched_}) {
    while (Request* request = requests->pop()) endpoint_.finish(*request, error);
  }
  while (Early* early = offers_.pop()) members_.let_go(*early, Lane::messages);
}

}  // namespace tutti::core

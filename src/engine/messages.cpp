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
    ++peers.messages(member.job_rank).sent;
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
    ++peers.messages(member.job_rank).arrived;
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
  open(call.peer);
  if (call.shape.operation == Operation::send) {
    request.transfer.number = members_[call.peer].messages_sent++;
    if (call.binder->settings().single_copy == Switch::on) request.transfer.lending = Lending::any;
    members_[call.peer].unoffered.push(request);
    return;
  }
  posted_.push(request);
  Early* early = find_offer(request);
  if (early == nullptr) return;
  offers_.remove(*early);
  const auto release = [&](Early* used) { members_.let_go(*used, Lane::messages); };
  const std::unique_ptr<Early, decltype(release)> owner(early, release);
  Arrival arrival(*members_.link(early->source), *early);
  match(request, early->source, arrival);
}

void Messages::open(Rank peer) {
  if (peer >= 0 && !members_[peer].is_listed) {
    listed_.push_back(peer);
    members_[peer].is_listed = true;
  }
  ++(peer < 0 ? open_for_any_ : members_[peer].open_calls);
  ++open_calls_;
}

void Messages::close(Rank peer) {
  --(peer < 0 ? open_for_any_ : members_[peer].open_calls);
  --open_calls_;
}

void Messages::finish(Request& request) {
  close(request.transfer.peer);
  endpoint_.finish(request);
}

Early* Messages::find_offer(const Request& receive) {
  const std::uint64_t pattern = by_pattern(receive);
  if (receive.call.peer < 0)
    return receive.call.tag < 0 ? offers_.front() : offers_.find<tag_only>({pattern});
  return receive.call.tag < 0 ? offers_.find<source_only>({pattern})
                              : offers_.find<source_and_tag>({pattern});
}

bool Messages::advance() {
  bool moved = !finishing_.empty() && finish_sends();
  for (std::size_t i = 0; i < listed_.size();) {
    Member& member = members_[listed_[i]];
    if (!member.unoffered.empty() || !member.accepted.empty()) moved |= advance_sends(member);
    member.is_listed = member.open_calls > 0;
    if (member.is_listed) {
      ++i;
    } else {
      listed_[i] = listed_.back();
      listed_.pop_back();
    }
  }
  moved |= poll_peers();
  return (lands_on_devices_ && land_on_devices()) || moved;
}

bool Messages::land_on_devices() {
  bool moved = false;
  lands_on_devices_ = false;
  for (Request* receive = matched_.front(); receive != nullptr;) {
    Request& current = *std::exchange(receive, receive->next);
    const std::uint64_t progress = current.progress;
    DeviceMessage* message = current.on_device.get();
    if (message != nullptr && message->owes_accept && current.call.dock->may_begin(current.order)) {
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

bool Messages::is_over(const Request& request) const {
  const Request::Transfer& transfer = request.transfer;
  return transfer.accepted && transfer.moved == transfer.size &&
         (transfer.ticket == 0 || members_.link(transfer.peer)->done(transfer.ticket));
}

bool Messages::advance_sends(Member& member) {
  Link* link = members_.peers().link_for_sending(member.job_rank);
  if (link == nullptr) return false;
  members_.peers().touch(member.job_rank);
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
  if (transfer.accepted_at != Clock::time_point()) {
    members_.peers().single_copy().record(
        transfer.lending == Lending::any ? Trial::Way::other : Trial::Way::usual, transfer.size,
        Clock::now() - transfer.accepted_at);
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
  std::int64_t& credit = member.credit[index_of(Lane::messages)];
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
  ++members_.peers().messages(member.job_rank).sent;
  transfer.offered = true;
  transfer.accepted = complete;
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

bool Messages::send_body(Request& send, Link& link) {
  Request::Transfer& transfer = send.transfer;
  const Member& member = members_[transfer.peer];
  Header header{kind_and_call(Kind::body), 0, member.channel, transfer.number};
  if (send.on_device) {
    send.on_device->send(member.job_rank, link, header);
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
    const Sent sent = peers.porter().send(member.job_rank, link, header, {&bytes, 1},
                                          {transfer.lending, Porter::one_way(link, transfer.size),
                                           peers.workers().for_call_of(transfer.size), true});
    if (!sent.accepted) return false;
    transfer.moved += sent.bytes;
    if (sent.ticket != 0) transfer.ticket = sent.ticket;
    ++send.progress;
  }
  return true;
}

bool Messages::poll_peers() {
  const std::vector<Rank>& known = members_.peers().network().known();
  const bool awaits_anyone = open_for_any_ > 0;
  bool moved = false;
  // By index, since polling may add to either list.
  for (std::size_t i = 0; i < (awaits_anyone ? known : listed_).size(); ++i) {
    const Rank peer = awaits_anyone ? known[i] : members_[listed_[i]].job_rank;
    for (int frames = 0; frames < 16 && !is_idle() && endpoint_.poll(peer); ++frames) moved = true;
  }
  return moved;
}

void Messages::deliver(Rank source, Arrival& arrival) {
  const Header header = arrival.header();
  if (header.kind() == Kind::offer) {
    Request* receive =
        posted_.find({key(source, header.tag), key(source, any), key(any, header.tag), key(any, any)});
    return receive != nullptr ? match(*receive, source, arrival) : hold_offer(source, arrival);
  }
  Request* request =
      (header.kind() == Kind::accept ? offered_ : matched_).find({key(source, header.sequence)});
  if (request == nullptr && header.kind() == Kind::body && hold_body(source, arrival)) return;
  if (request == nullptr ||
      (header.kind() == Kind::body && header.size > request->transfer.size - request->transfer.moved)) {
    fail(Status::peer, "{} sent part of a message that was never offered", members_.describe(source));
  }
  if (header.kind() == Kind::accept) {
    arrival.finish();
    begin_body(offered_.remove(*request));
    return;
  }
  if (arrival.is_described() && !(request->on_device && request->on_device->can_borrow()))
    return members_.peers().decline(members_[source].job_rank, arrival);
  take_bytes(*request, arrival);
  if (request->transfer.moved == request->transfer.size && !request->on_device)
    finish(matched_.remove(*request));
}

void Messages::hold_offer(Rank source, Arrival& offer) {
  const Header header = offer.header();
  if (header.size > header.extent || pushed_after(header) >= push_limit)
    fail(Status::peer, "{} sends far more than it has credit for", members_.describe(source));
  if (Early* early = offer.put_aside(members_.peers().pool(), source)) {
    offers_.push(*early);
    // A bare offer takes no credit. Each stands for a request that its sender keeps open, which bounds them.
    if ((header.call() & (charged | incomplete)) != incomplete || header.size > 0)
      members_.hold(*early, Lane::messages, pushed_after(header));
  }
}

bool Messages::hold_body(Rank source, Arrival& body) {
  const Header header = body.header();
  Early* early = offers_.find<sequence>({key(source, header.sequence)});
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
  if (receive.transfer.peer < 0) {
    open(source);
    close(any);
  }
  posted_.remove(receive);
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
    receive.transfer.moved == receive.transfer.size ? finish(receive) : matched_.push(receive);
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
  if (request.call.shape.operation != Operation::receive || request.state != Request::State::running ||
      request.transfer.accepted)
    return false;
  close(posted_.remove(request).transfer.peer);
  endpoint_.finish(request, Error(Status::aborted, "the receive was cancelled"));
  return true;
}

void Messages::abandon(const Error& error) {
  const auto end_all = [&](auto& requests) {
    while (Request* request = requests.pop()) {
      const Request::Transfer& transfer = request->transfer;
      if (transfer.ticket != 0) members_.link(transfer.peer)->withdraw(transfer.ticket);
      close(transfer.peer);
      endpoint_.finish(*request, error);
    }
  };
  end_all(finishing_);
  for (const Rank rank : listed_) {
    end_all(members_[rank].accepted);
    end_all(members_[rank].unoffered);
  }
  end_all(offered_);
  end_all(posted_);
  end_all(matched_);
  while (Early* early = offers_.pop()) members_.let_go(*early, Lane::messages);
}

}  // namespace tutti::core

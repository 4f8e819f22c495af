#include "engine/message/messages.hpp"

namespace tutti::core {

void Messages::submit(Request& request, bool may_begin) {
  const Call& call = request.call;
  if (may_begin && call.shape.operation == Operation::send && send_at_once(call))
    return engine_.completions.finish(request);
  request.transfer = {call.peer, call.tag};
  request.transfer.size = call.longest_share * call.shape.element_size;
  if (call.device != nullptr) [[unlikely]]
    request.on_device = std::make_shared<DeviceMessage>(request);
  open(call.peer);
  if (call.shape.operation == Operation::send) {
    request.transfer.number = members_[call.peer].messages_sent++;
    if (call.binder->settings().single_copy == Switch::on) request.transfer.lending = Lending::any;
    members_[call.peer].unoffered.push(request);
    return;
  }
  posted_.push(request);
  Unexpected* unexpected = find_offer(request);
  if (unexpected == nullptr) return;
  offers_.remove(*unexpected);
  const auto release = [&](Unexpected* used) { members_.let_go(*used, CreditPool::messages); };
  const std::unique_ptr<Unexpected, decltype(release)> owner(unexpected, release);
  Arrival arrival(*members_.link(unexpected->source), *unexpected);
  match(request, unexpected->source, arrival);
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
  engine_.completions.finish(request);
}

Unexpected* Messages::find_offer(const Request& receive) {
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

bool Messages::is_over(const Request& request) const {
  const Request::Transfer& transfer = request.transfer;
  return transfer.accepted && transfer.moved == transfer.size &&
         (transfer.ticket == 0 || members_.link(transfer.peer)->done(transfer.ticket));
}

bool Messages::poll_peers() {
  const std::vector<Rank>& known = members_.peers().network().known();
  const bool awaits_anyone = open_for_any_ > 0;
  bool moved = false;
  // By index, since polling may add to either list.
  for (std::size_t i = 0; i < (awaits_anyone ? known : listed_).size(); ++i) {
    const Rank peer = awaits_anyone ? known[i] : members_[listed_[i]].peer;
    for (int frames = 0; frames < 16 && !is_idle() && engine_.frames.poll(peer); ++frames) moved = true;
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
    return members_.peers().decline(members_[source].peer, arrival);
  take_bytes(*request, arrival);
  if (request->transfer.moved == request->transfer.size && !request->on_device)
    finish(matched_.remove(*request));
}

void Messages::cancel(Request& request) {
  if (request.call.shape.operation != Operation::receive || request.state != Request::State::running ||
      request.transfer.accepted)
    return;
  close(posted_.remove(request).transfer.peer);
  engine_.completions.finish(request, Error(Status::aborted, "the receive was cancelled"));
}

void Messages::abandon(const Error& error) {
  const auto end_all = [&](auto& requests) {
    while (Request* request = requests.pop()) {
      const Request::Transfer& transfer = request->transfer;
      if (transfer.ticket != 0) members_.link(transfer.peer)->withdraw(transfer.ticket);
      members_.peers().retained().release_all_of(request);
      close(transfer.peer);
      engine_.completions.finish(*request, error);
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
  while (Unexpected* unexpected = offers_.pop()) members_.let_go(*unexpected, CreditPool::messages);
}

}  // namespace tutti::core

// The steps of a slice whose buffers are on a device.
//
// A step is done once its work is in the device context's stream, which keeps the order. Only a send, the
// return of a peer's buffer and the end of the slice wait for the stream to get there.
#include "engine/collective/slice.hpp"

namespace tutti::core {

void Slice::run_ready_on_device() {
  while (ready_begin_ < ready_end_) {
    const int index = ready_[ready_begin_++];
    const Plan::Step& step = plan_->steps[index];
    if (step.action == Flow::Action::send && !is_skipped(step)) {
      stuck_.push_back(index);
      stage_send(index);
      continue;
    }
    if (step.action == Flow::Action::receive) {
      unpack_on_device(index);
    } else if (step.action == Flow::Action::reduce && places_[step.result].bytes > 0) {
      const Binding& binding = *running_->binding;
      for (std::size_t i = 0; i < step.operands.size(); ++i) inputs_[i] = places_[step.operands[i]].data;
      device_->fold(binding.fold_type, binding.fold_op, std::span(inputs_).first(step.operands.size()),
                    places_[step.result].bytes / binding.element_size, places_[step.result].data);
    } else if (step.action == Flow::Action::copy) {
      const Place& from = places_[step.operands.front()];
      device_->copy(places_[step.result].data, from.data, from.bytes);
    }
    complete(index);
  }
  for (Import& import : imports_) {
    const State& message = states_[import.receive];
    if (!import.read && message.waits == 0 && message.readers == 0) import.read = device_->record_event();
  }
  if (steps_left_ > 1 || end_) return;
  staging_.store(*running_->call, *running_->binding, index_ * running_->binding->slice_elements);
  for (const std::span<std::byte> zeros : running_->call->padding) {
    if (index_ == 0) device_->zero(zeros);
  }
  end_ = device_->record_event();
}

bool Slice::retry_on_device() {
  reached_ = device_->progress();
  moved_ = false;
  // Before anything that was computed from them is sent on or handed over.
  for (const Import& import : imports_) device_->check(import.borrowed);
  std::erase_if(imports_, [&](const Import& import) {
    if (!import.read || *import.read > reached_) return false;
    device_->give_back(import.borrowed);
    return moved_ = true;
  });
  std::erase_if(stuck_, [&](int index) { return send_from_device(index) && (moved_ = true); });
  run_ready_on_device();
  if (end_ && *end_ <= reached_ && stuck_.empty() && imports_.empty()) {
    steps_left_ = 0;
    return true;
  }
  return moved_;
}

bool Slice::import(int index, Rank source, Arrival& arrival) {
  const Rank peer = (*members_)[source].peer;
  State& state = states_[index];
  if (device_ == nullptr || state.begun) {
    members_->peers().decline(peer, arrival);
    return false;
  }
  const std::optional<Borrowed> borrowed = device_->borrow(peer, arrival);
  if (!borrowed) return false;
  imports_.push_back({index, *borrowed});
  state.begun = true;
  state.moved = state.size;
  state.payload = {borrowed->data};
  return true;
}

void Slice::unpack_on_device(int index) {
  const Plan::Step& step = plan_->steps[index];
  const Payload payload = std::exchange(states_[index].payload, {});
  // Pinned memory is too slow for a kernel, and mapped memory cannot be lent on.
  const bool stays = payload.capacity == 0 && !step.forwarded;
  std::byte* next = payload.writable();
  for (const int value : step.operands) {
    Place& place = places_[value];
    if (place.bytes == 0) continue;
    if (plan_->flow.values[value].storage != Flow::Storage::output)
      place.data = stays ? next : device_scratch_.take(device_->scratch(), place.bytes);
    device_->copy(place.data, next, place.bytes);
    next += place.bytes;
  }
}

std::byte* Slice::gather(const Plan::Step& step, DevicePool& pool) {
  std::byte* const start = device_scratch_.take(pool, size_of(step));
  std::byte* next = start;
  for (const int value : step.operands) {
    device_->copy(next, places_[value].data, places_[value].bytes);
    next += places_[value].bytes;
  }
  return start;
}

/// Lends the bytes where they are, or else a copy on the device, or else copies them to the host.
void Slice::stage_send(int index) {
  const Plan::Step& step = plan_->steps[index];
  Outgoing& outgoing = outgoing_[index] = {};
  const std::size_t size = size_of(step);
  const Rank peer = (*members_)[step.peer].peer;
  Link* link = members_->peers().link_for_sending(peer);
  // The way depends on the link, which the first message to a peer has yet to get.
  if (link == nullptr && size >= DeviceContext::least_lent_bytes) return;
  outgoing.staged = true;
  if (size >= DeviceContext::least_lent_bytes && device_->lends() && link->shares_memory() &&
      as_shared(*link).takes_descriptions()) {
    const std::byte* const start = places_[step.operands.front()].data;
    const std::byte* end = start;
    const bool adjoin = std::ranges::all_of(step.operands, [&](int value) {
      return places_[value].data == std::exchange(end, end + places_[value].bytes);
    });
    if (adjoin && step.lendable) outgoing.description = device_->describe(peer, {start, size});
    outgoing.in_place = outgoing.description.has_value();
    outgoing.data = outgoing.in_place ? start : gather(step, device_->scratch());
    if (!outgoing.in_place) outgoing.description = device_->describe(peer, {outgoing.data, size});
    outgoing.ready = device_->record_event();
    if (!outgoing.description) download(index);
  } else if (size > 0 && step.repeats && downloaded_ == index - 1) {
    outgoing = outgoing_[std::exchange(downloaded_, index)];
  } else if (size > 0) {
    outgoing.data = gather(step, device_->pinned());
    outgoing.ready = device_->record_event();
    downloaded_ = index;
  }
  if (!outgoing.in_place) complete(index);
}

/// For a message that was to be lent.
void Slice::download(int index) {
  Outgoing& outgoing = outgoing_[index];
  const std::size_t size = size_of(plan_->steps[index]);
  std::byte* copy = device_scratch_.take(device_->pinned(), size);
  device_->copy(copy, std::exchange(outgoing.data, copy), size);
  outgoing.ready = device_->record_event();
  outgoing.description.reset();
  states_[index].sent = false;
  states_[index].ticket = 0;
  moved_ = true;
  if (std::exchange(outgoing.in_place, false)) complete(index);
}

bool Slice::send_from_device(int index) {
  Outgoing& outgoing = outgoing_[index];
  State& state = states_[index];
  Member& member = (*members_)[plan_->steps[index].peer];
  if (state.sent) {
    if (!is_over(index)) return false;
    if (outgoing.description &&
        as_shared(*members_->link(plan_->steps[index].peer)).was_declined(state.ticket)) {
      download(index);
      return false;
    }
    if (outgoing.in_place) complete(index);
    return true;
  }
  if (!outgoing.staged) stage_send(index);
  Link* link = members_->peers().link_for_sending(member.peer);
  if (link == nullptr || !outgoing.staged || outgoing.ready > reached_ || !has_credit(member)) return false;

  Header header = begin_send(index, member);
  do {
    const Bytes rest(outgoing.data + state.moved, header.size);
    std::optional<Sent> sent = outgoing.description ? as_shared(*link).lend(header, *outgoing.description)
                                                    : send_compressed(*link, header, rest);
    if (!sent && !outgoing.description) sent = link->send(header, {&rest, 1}, Lending::never);
    if (!sent) download(index);
    if (!sent || !sent->accepted) return false;
    moved_ = true;
    if (sent->ticket != 0) state.ticket = sent->ticket;
    if (outgoing.description) break;
    state.moved += static_cast<std::uint32_t>(sent->bytes);
    header.size = state.size - state.moved;
  } while (header.size > 0);
  state.sent = true;
  return state.ticket == 0;
}

void Slice::abandon_on_device() {
  device_->drain();
  for (const Import& import : imports_) device_->give_back(import.borrowed);
  imports_.clear();
  for (std::size_t i = 0; i < plan_->steps.size(); ++i) states_[i].payload = {};
}

}  // namespace tutti::core

// The receives of a slice.
#include "base/error.hpp"
#include "engine/collective/slice.hpp"

namespace tutti::core {

void Slice::disagree(const std::string& how) const {
  fail(Status::mismatch, "call {} on {} ({}): {}", running_->number, members_->name(),
       running_->binding->signature.text(), how);
}

void Slice::deliver(Rank source, Arrival& arrival) {
  const Header header = arrival.header();
  const int index = plan_->find_receive(source, header.tag & ((1U << ordinal_bits) - 1));
  if (index < 0) [[unlikely]] {
    disagree(fmt::format("rank {} sent a message that rank {} does not expect", source, members_->self()));
  }
  const Plan::Step& step = plan_->steps[index];
  State& state = states_[index];
  if (const Signature theirs{header.call(), header.extent}; theirs != signature_of(step)) [[unlikely]] {
    const Signature own = signature_of(step);
    if (!own.agrees_with(theirs) &&
        !(own.with_count(theirs.count()).agrees_with(theirs) && redirect(index, source, theirs.count()))) {
      const bool in_bytes = own.content() != own.type() || theirs.content() != theirs.type();
      disagree(fmt::format("rank {} sends {} {} to rank {}, which expects {}", source, theirs.count(),
                           in_bytes ? "bytes" : "elements", members_->self(), own.count()));
    }
    compare_contents(own.operation(), members_->self(), own.content(), source, theirs.content());
  }
  if (!state.begun) state.size = size_of(step);
  if (header.size != state.size - state.moved || (state.begun && header.size == 0) || is_skipped(step))
      [[unlikely]] {
    disagree(fmt::format("rank {} sent {} bytes where rank {} expects {}", source, header.size,
                         members_->self(), state.size - state.moved));
  }
  if (arrival.is_described() && !import(index, source, arrival)) [[unlikely]]
    return;
  if (!state.begun) begin_receive(index, arrival);

  const Workers& workers = running_->binding->workers;
  if (state.payload.capacity != 0 && state.moved < state.size) {
    state.moved += arrival.move_to(state.payload.writable() + state.moved, state.size - state.moved, workers);
  } else if (state.payload.data == nullptr) {
    const bool stream = running_->binding->stream && step.result_readers == 0;
    std::size_t before = 0;
    for (const int value : step.operands) {
      const auto [data, bytes] = places_[value];
      if (state.moved >= before && state.moved < before + bytes && arrival.size() > 0) {
        if (state.moved == before) reclaim(data, bytes);
        state.moved += arrival.move_to(data + (state.moved - before), before + bytes - state.moved, workers,
                                       stream, running_->unlocker);
      }
      before += bytes;
    }
  }
  // Again, since another thread may have flushed meanwhile.
  members_->peers().touch((*members_)[source].peer);
  if (state.moved < state.size) return;
  arrival.finish();
  if (running_->binding->arrivals != nullptr) [[unlikely]]
    running_->binding->arrivals[index] = Clock::now();
  --running_->expected[step.source];
  satisfy(index);
  run_ready();
  members_->repay(source, CreditPool::collectives, state.size);
}

bool Slice::redirect(int index, Rank source, std::uint64_t count) {
  RunningCollective& running = *running_;
  const Plan::Step& step = plan_->steps[index];
  const MpiSemantics mpi_semantics = running.call->mpi_semantics;
  const auto is_one_block = [&](const Plan::Step& one) {
    if (one.action != Flow::Action::send && one.action != Flow::Action::receive) return true;
    const Flow::Value* value = one.operands.size() == 1 ? &plan_->flow.values[one.operands.front()] : nullptr;
    return value != nullptr && value->end - value->begin == ticks_per_share;
  };
  // Later slices would have been laid out for the count that was given.
  if (!mpi_semantics.redirects(running.call->shape.operation) || running.next_slice != 1 ||
      states_[index].begun || running.call->buffers > 1 || running.binding->copied || device_ != nullptr ||
      !step.lands || step.readers + step.result_readers > 0 || is_skipped(step) ||
      !std::ranges::all_of(plan_->steps, is_one_block)) {
    return false;
  }
  auto* room = static_cast<std::byte*>(mpi_semantics.redirect(mpi_semantics.context, source, count));
  if (room == nullptr) return false;

  if (running.call != &running.redirected) running.redirected = *running.call;
  running.call = &running.redirected;
  const int value = step.operands.front();
  const int share = plan_->flow.values[value].share;
  running.redirected.pieces[share] = {nullptr, room, 0, count};
  if (running.redirected.shape.strided) running.redirected.layouts[share] = {};
  const std::uint64_t per_slice = running.binding->slice_elements;
  running.slice_count = std::max(running.slice_count, (count + per_slice - 1) / per_slice);
  places_[value] = {room, std::min(count, per_slice) * running.binding->element_size};
  private_counts_ = true;
  return true;
}

/// Decides where the message goes: straight to the output, nowhere (it is used where it is), or to a buffer.
void Slice::begin_receive(int index, Arrival& arrival) {
  State& state = states_[index];
  state.begun = true;
  if (device_ != nullptr && state.size > 0) [[unlikely]] {
    state.payload = {device_scratch_.take(device_->pinned(), state.size), state.size};
    return;
  }
  const Plan::Step& step = plan_->steps[index];
  if (state.size == 0 ||
      (step.lands && state.waits == 1 && !staging_.is_in_runs() && !has_strided_operand(step)))
    return;
  // Lent bytes would be on their way before anyone could check them.
  if (arrival.can_keep() && arrival.size() == state.size && !(arrival.is_lent() && step.forwarded)) {
    state.lent = arrival.is_lent();
    state.payload = arrival.keep();
    state.moved = state.size;
  } else {
    state.payload = Payload::from(members_->peers().pool(), state.size);
  }
}

void Slice::unpack(int index) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  std::byte* next = state.payload.writable();
  if (next == nullptr) return;
  for (const int value : step.operands) {
    Place& place = places_[value];
    if (plan_->flow.values[value].storage != Flow::Storage::output) {
      place.data = next;
    } else {
      fill(value, {next, place.bytes}, false);
    }
    next += place.bytes;
  }
  check_not_withdrawn(index);
  if (state.readers == 0)
    members_->peers().release((*members_)[step.peer].peer, std::exchange(state.payload, {}));
}

void Slice::check_not_withdrawn(int receive) const {
  if (!states_[receive].lent) [[likely]]
    return;
  const ShmLink& link = as_shared(*members_->link(plan_->steps[receive].peer));
  if (link.is_withdrawn(states_[receive].payload.loan)) throw Withdrawn(link);
}

}  // namespace tutti::core

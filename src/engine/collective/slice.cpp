#include "engine/collective/slice.hpp"

namespace tutti::core {
namespace {

using Action = Flow::Action;
using Storage = Flow::Storage;

template <class T>
void grow(std::vector<T>& items, std::size_t size) {
  if (items.size() < size) [[unlikely]]
    items.resize(size);
}

}  // namespace

void Slice::prepare(Members& members, RunningCollective& running, std::uint64_t index, std::uint64_t serial) {
  members_ = &members;
  running_ = &running;
  plan_ = running.binding->plan.get();
  index_ = index;
  serial_ = serial;
  private_counts_ = has_private_counts(running.call->shape.operation) || running.call == &running.redirected;
  skips_empty_ = private_counts_ && running.call->skips_empty_messages(index);

  const std::size_t steps = plan_->steps.size();
  if (states_.size() < steps) [[unlikely]] {
    states_.resize(steps);
    ready_.resize(steps);
    stuck_.reserve(steps);
  }
  grow(places_, plan_->flow.values.size());
  grow(postings_, plan_->posting_sends.size());
  grow(pieces_, plan_->most_operands);
  grow(inputs_, plan_->most_operands);
  for (std::size_t i = 0; i < steps; ++i) states_[i] = {plan_->steps[i].waits, plan_->steps[i].readers};
  for (std::size_t i = 0; i < plan_->posting_sends.size(); ++i)
    postings_[i] = {nullptr, plan_->posting_sends[i]};
  steps_left_ = static_cast<int>(steps);
  ready_begin_ = ready_end_ = 0;
  for (const int step : plan_->first_steps) ready_[ready_end_++] = step;
  device_ = running.call->device;
  if (device_ == nullptr) [[likely]]
    return;
  grow(outgoing_, steps);
  downloaded_ = -1;
  reached_ = 0;
  end_.reset();
  ++steps_left_;  // The wait for the stream.
}

void Slice::start(const FlatRun* begun) {
  RunningCollective& running = *running_;
  staging_.load(*running.call, *running.binding, index_ * running.binding->slice_elements,
                members_->peers().pool());
  place_values();
  for (std::size_t source = 0; source < plan_->sources.size(); ++source) {
    for (const int step : plan_->sources[source].receives) {
      is_skipped(plan_->steps[step]) ? satisfy(step) : void(++running.expected[source]);
    }
  }
  if (begun != nullptr) [[unlikely]]
    take_over(*begun);
  run_ready();
}

void Slice::take_over(const FlatRun& begun) {
  constexpr int never_ready = -1;
  const auto skip = [&](int step) {
    states_[step] = {.waits = never_ready, .begun = true, .sent = true};
    for (const int successor : plan_->steps[step].successors) --states_[successor].waits;
    --steps_left_;
  };
  for (const FlatPlan::Operation& operation : begun.operations_done()) {
    for (const FlatPlan::Receive& receive : operation.receives) {
      const Plan::Step& step = plan_->steps[receive.step];
      if (!is_skipped(step)) --running_->expected[step.source];
      skip(receive.step);
    }
    if (operation.step < 0) continue;
    skip(operation.step);
    if (operation.action == Action::send) {
      (*members_)[operation.peer].admitted_slice = serial_;
    } else if (operation.place.storage == Storage::scratch) {
      const Place& result = places_[plan_->steps[operation.step].result];
      copy_bytes(result.data, begun.address_of(operation.place), result.bytes);
    }
  }
  ready_end_ = 0;
  for (int step = 0; step < std::ssize(plan_->steps); ++step) {
    if (states_[step].waits == 0) ready_[ready_end_++] = step;
  }
}

void Slice::place_values() {
  const std::size_t element_size = running_->binding->element_size;
  const auto padded = [](std::size_t bytes) { return (bytes + cache_line - 1) / cache_line * cache_line; };
  std::size_t scratch = 0;
  Place* place = places_.data();
  for (const Flow::Value& value : plan_->flow.values) {
    const Staging::View& view = staging_.view(value.share);
    const std::size_t offset = element_at(value.begin, view.count) * element_size;
    const std::size_t bytes = element_at(value.end, view.count) * element_size - offset;
    std::byte* base = value.storage == Storage::input ? const_cast<std::byte*>(view.in) : view.out;
    *place++ = {value.storage <= Storage::output && base != nullptr ? base + offset : nullptr, bytes};
    if (value.storage == Storage::scratch) scratch += padded(bytes);
  }
  if (scratch == 0) return;
  if (device_ == nullptr) scratch_ = Payload::from(members_->peers().pool(), scratch);
  std::byte* next =
      device_ == nullptr ? scratch_.writable() : device_scratch_.take(device_->scratch(), scratch);
  for (std::size_t i = 0; i < plan_->flow.values.size(); ++i) {
    if (plan_->flow.values[i].storage == Storage::scratch)
      places_[i].data = std::exchange(next, next + padded(places_[i].bytes));
  }
}

std::uint32_t Slice::size_of(const Plan::Step& step) const {
  std::size_t bytes = 0;
  for (const int value : step.operands) bytes += places_[value].bytes;
  return static_cast<std::uint32_t>(bytes);
}

std::uint64_t Slice::first_element_of(int value) const {
  const Flow::Value& own = plan_->flow.values[value];
  return index_ * running_->binding->slice_elements + element_at(own.begin, staging_.view(own.share).count);
}

Signature Slice::signature_of(const Plan::Step& step) const {
  const Signature& signature = running_->binding->signature;
  if (!private_counts_) [[likely]]
    return signature;
  return signature.with_count(running_->call->count_of(plan_->flow.values[step.operands.front()].share));
}

void Slice::run_ready() {
  if (device_ != nullptr) [[unlikely]]
    return run_ready_on_device();
  while (ready_begin_ < ready_end_) {
    const int index = ready_[ready_begin_++];
    const Plan::Step& step = plan_->steps[index];
    if (step.action == Action::send) {
      if (!send(index)) {
        stuck_.push_back(index);
        continue;
      }
    } else if (step.action == Action::receive) {
      unpack(index);
    } else if (step.action == Action::reduce) {
      reduce(index);
    } else if (step.action == Action::copy && is_strided(step.operands.front())) {
      fill_strided(step.result, strided_of(step.operands.front()));
    } else if (step.action == Action::copy) {
      const int from = step.operands.front();
      fill(step.result, staging_.is_in_runs() ? runs_of(from) : Runs(places_[from].data, places_[from].bytes),
           running_->binding->stream);
    }
    complete(index);
  }
}

void Slice::fill(int value, Runs from, bool stream) {
  const auto [to, bytes] = places_[value];
  if (to != from.data()) reclaim(to, bytes);
  if (staging_.is_in_runs()) {
    running_->unlocker.run(bytes, [&] { copy_runs(runs_of(value), from); });
  } else if (is_strided(value)) {
    fill_strided(value, {from.data()});
  } else if (bytes > 0 && to != from.data()) {
    running_->unlocker.run(bytes, [&] { running_->binding->workers.copy(to, from.data(), bytes, stream); });
  }
}

void Slice::complete(int step) {
  const Plan::Step& done = plan_->steps[step];
  for (const int receive : done.messages) {
    check_not_withdrawn(receive);
    if (State& message = states_[receive]; --message.readers == 0) {
      reclaim(message.payload.data, message.size);
      members_->peers().release((*members_)[plan_->steps[receive].peer].peer,
                                std::exchange(message.payload, {}));
    }
  }
  for (const int successor : done.successors) satisfy(successor);
  --steps_left_;
}

bool Slice::retry() {
  if (device_ != nullptr) [[unlikely]]
    return retry_on_device();
  if (stuck_.empty()) return false;
  moved_ = false;
  std::erase_if(stuck_, [&](int index) {
    if (!send(index)) return false;
    complete(index);
    return moved_ = true;
  });
  run_ready();
  return moved_;
}

void Slice::finish() {
  reclaim(scratch_.data, scratch_.capacity);
  if (staging_.uses_scratch()) {
    members_->peers().retained().release_all_of(this);
    if (device_ == nullptr)
      staging_.store(*running_->call, *running_->binding, index_ * running_->binding->slice_elements);
    staging_.release(members_->peers().pool());
  }
  device_ == nullptr ? members_->peers().release(0, std::exchange(scratch_, {})) : device_scratch_.release();
}

void Slice::abandon() {
  members_->peers().retained().release_all_of(this);
  if (device_ != nullptr) abandon_on_device();
  for (std::size_t i = 0; i < plan_->steps.size(); ++i) {
    if (states_[i].ticket != 0) members_->link(plan_->steps[i].peer)->withdraw(states_[i].ticket);
  }
  // Only now, since those sends may have lent them.
  for (std::size_t i = 0; i < plan_->steps.size(); ++i) {
    const Plan::Step& step = plan_->steps[i];
    if (step.action == Action::receive || step.action == Action::send)
      members_->peers().release((*members_)[step.peer].peer, states_[i].payload);
  }
  for (std::size_t i = 0; i < plan_->posting_sends.size(); ++i) {
    if (postings_[i].on_board != nullptr) postings_[i].on_board->pinned = false;
  }
  stuck_.clear();
  staging_.release(members_->peers().pool());
  finish();
}

}  // namespace tutti::core

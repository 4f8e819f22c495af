#include "engine/slice.hpp"

#include "base/error.hpp"

namespace tutti::core {
namespace {

using Action = Flow::Action;
using Home = Flow::Home;

/// Below this, a copy for each reader is cheaper than keeping track of them.
constexpr std::size_t least_notice_bytes = 4 * KiB;

template <class T>
void grow(std::vector<T>& items, std::size_t size) {
  if (items.size() < size) [[unlikely]]
    items.resize(size);
}

/// The user's function overwrites its right side, so each step of the fold works on a copy.
void fold_with_function(const Call& call, const Fold& fold, Pool& pool) {
  const std::size_t size = call.shape.element_size;
  const std::size_t tile = std::max<std::size_t>(16 * KiB / size, 1);
  std::array<std::byte*, 2> tiles{pool.take(tile * size), pool.take(tile * size)};
  for (std::size_t first = 0; first < fold.count; first += tile) {
    const std::size_t count = std::min(tile, fold.count - first);
    const std::byte* left = fold.inputs.front() + first * size;
    for (const std::byte* input : fold.inputs.subspan(1)) {
      copy_bytes(tiles[0], input + first * size, count * size);
      call.function(left, tiles[0], count, call.function_context);
      left = tiles[0];
      std::swap(tiles[0], tiles[1]);
    }
    copy_bytes(fold.out + first * size, left, count * size);
    if (fold.copy != nullptr) copy_bytes(fold.copy + first * size, left, count * size);
  }
  for (std::byte* used : tiles) pool.give(used, tile * size);
}

}  // namespace

void Slice::prepare(Members& members, Running& running, std::uint64_t index, std::uint64_t serial) {
  members_ = &members;
  running_ = &running;
  plan_ = running.binding->plan.get();
  index_ = index;
  serial_ = serial;
  private_counts_ = has_private_counts(running.call->shape.operation);

  const std::size_t steps = plan_->steps.size();
  if (states_.size() < steps) [[unlikely]] {
    states_.resize(steps);
    ready_.resize(steps);
    stuck_.reserve(steps);
  }
  grow(places_, plan_->flow.values.size());
  grow(notices_, plan_->notice_sends.size());
  grow(pieces_, plan_->most_operands);
  grow(inputs_, plan_->most_operands);
  for (std::size_t i = 0; i < steps; ++i) states_[i] = {plan_->steps[i].waits, plan_->steps[i].readers};
  for (std::size_t i = 0; i < plan_->notice_sends.size(); ++i)
    notices_[i] = {nullptr, plan_->notice_sends[i]};
  while (running.sends_made > 0) states_[--running.sends_made].sent = true;
  steps_left_ = static_cast<int>(steps);
  ready_begin_ = ready_end_ = 0;
  for (const int step : plan_->first_steps) ready_[ready_end_++] = step;
}

void Slice::start() {
  Running& running = *running_;
  staging_.load(*running.call, *running.binding, index_ * running.binding->slice_elements,
                members_->peers().pool());
  place_values();
  for (std::size_t source = 0; source < plan_->sources.size(); ++source) {
    for (const int step : plan_->sources[source].receives) {
      is_skipped(plan_->steps[step]) ? satisfy(step) : void(++running.expected[source]);
    }
  }
  run_ready();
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
    std::byte* base = value.home == Home::input ? const_cast<std::byte*>(view.in) : view.out;
    *place++ = {value.home <= Home::output ? base + offset : nullptr, bytes};
    if (value.home == Home::scratch) scratch += padded(bytes);
  }
  if (scratch == 0) return;
  scratch_ = Parcel::from(members_->peers().pool(), scratch);
  std::byte* next = scratch_.writable();
  for (std::size_t i = 0; i < plan_->flow.values.size(); ++i) {
    if (plan_->flow.values[i].home == Home::scratch)
      places_[i].data = std::exchange(next, next + padded(places_[i].bytes));
  }
}

std::uint32_t Slice::size_of(const Plan::Step& step) const {
  std::size_t bytes = 0;
  for (const int value : step.operands) bytes += places_[value].bytes;
  return static_cast<std::uint32_t>(bytes);
}

Signature Slice::signature_of(const Plan::Step& step) const {
  const Signature& signature = running_->binding->signature;
  if (!private_counts_) [[likely]]
    return signature;
  return signature.with_count(running_->call->count_of(plan_->flow.values[step.operands.front()].share));
}

void Slice::run_ready() {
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
    } else if (step.action == Action::copy) {
      const Place& from = places_[step.operands.front()];
      std::byte* to = places_[step.result].data;
      if (to != from.data) {
        running_->binding->stream ? stream_copy(to, from.data, from.bytes)
                                  : copy_bytes(to, from.data, from.bytes);
      }
    }
    complete(index);
  }
}

void Slice::complete(int step) {
  const Plan::Step& done = plan_->steps[step];
  for (const int receive : done.messages) {
    if (State& message = states_[receive]; --message.readers == 0) {
      members_->peers().release((*members_)[plan_->steps[receive].peer].job_rank,
                                std::exchange(message.parcel, {}));
    }
  }
  for (const int successor : done.successors) satisfy(successor);
  --steps_left_;
}

bool Slice::retry() {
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
  if (staging_.uses_scratch()) {
    staging_.store(*running_->call, *running_->binding, index_ * running_->binding->slice_elements);
    staging_.release(members_->peers().pool());
  }
  members_->peers().release(0, std::exchange(scratch_, {}));
}

void Slice::abandon() {
  for (std::size_t i = 0; i < plan_->steps.size(); ++i) {
    const Plan::Step& step = plan_->steps[i];
    if (step.action == Action::receive)
      members_->peers().release((*members_)[step.peer].job_rank, states_[i].parcel);
  }
  for (std::size_t i = 0; i < plan_->notice_sends.size(); ++i) {
    if (notices_[i].on_board != nullptr) notices_[i].on_board->pinned = false;
  }
  stuck_.clear();
  staging_.release(members_->peers().pool());
  finish();
}

// ---- Receiving ----

void Slice::disagree(const std::string& how) const {
  fail(Status::mismatch, "call {} on {} ({}): {}", running_->sequence, members_->name(),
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
    disagree(fmt::format("rank {} sends {} elements to rank {}, which expects {}", source, theirs.count(),
                         members_->self(), signature_of(step).count()));
  }
  if (!state.begun) state.size = size_of(step);
  if (header.size != state.size - state.moved || (state.begun && header.size == 0) || is_skipped(step))
      [[unlikely]] {
    disagree(fmt::format("rank {} sent {} bytes where rank {} expects {}", source, header.size,
                         members_->self(), state.size - state.moved));
  }
  if (!state.begun) begin_receive(index, arrival);

  if (state.parcel.capacity != 0 && state.moved < state.size) {
    state.moved += arrival.move_to(state.parcel.writable() + state.moved, state.size - state.moved);
  } else if (state.parcel.data == nullptr) {
    const bool stream = running_->binding->stream && step.result_readers == 0;
    std::size_t before = 0;
    for (const int value : step.operands) {
      const auto [data, bytes] = places_[value];
      if (state.moved >= before && state.moved < before + bytes && arrival.size() > 0) {
        state.moved += arrival.move_to(data + (state.moved - before), before + bytes - state.moved, stream);
      }
      before += bytes;
    }
  }
  if (state.moved < state.size) return;
  arrival.finish();
  --running_->expected[step.source];
  satisfy(index);
  run_ready();
  members_->repay(source, Lane::collectives, state.size);
}

/// Decides where the message goes: straight to the output, nowhere (it is used where it is), or to a buffer.
void Slice::begin_receive(int index, Arrival& arrival) {
  State& state = states_[index];
  state.begun = true;
  if (state.size == 0 || (plan_->steps[index].lands && state.waits == 1)) return;
  if (arrival.can_keep() && arrival.size() == state.size) {
    state.parcel = arrival.keep();
    state.moved = state.size;
  } else {
    state.parcel = Parcel::from(members_->peers().pool(), state.size);
  }
}

void Slice::unpack(int index) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  std::byte* next = state.parcel.writable();
  if (next == nullptr) return;
  for (const int value : step.operands) {
    Place& place = places_[value];
    if (plan_->flow.values[value].home == Home::output) {
      copy_bytes(place.data, next, place.bytes);
    } else {
      place.data = next;
    }
    next += place.bytes;
  }
  if (state.readers == 0)
    members_->peers().release((*members_)[step.peer].job_rank, std::exchange(state.parcel, {}));
}

// ---- Sending ----

/// Once a slice has sent a member anything, the rest of it and all earlier slices may overdraw. So a send
/// only ever waits for credit that earlier slices hold, and they can finish without it.
bool Slice::has_credit(Member& member) const {
  return member.credit[index_of(Lane::collectives)] > 0 || serial_ <= member.admitted_slice;
}

Header Slice::begin_send(int index, Member& member) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  if (!std::exchange(state.begun, true)) {
    state.size = size_of(step);
    member.credit[index_of(Lane::collectives)] -= Members::cost(state.size);
    member.admitted_slice = std::max(member.admitted_slice, serial_);
  }
  members_->peers().touch(member.job_rank);
  const Signature signature = signature_of(step);
  return {kind_and_call(Kind::slice, signature.call),
          signature.extent,
          member.channel,
          running_->sequence,
          static_cast<std::uint32_t>(index_ << ordinal_bits) | static_cast<std::uint32_t>(step.ordinal),
          state.size - state.moved};
}

bool Slice::is_over(int send) const {
  const State& state = states_[send];
  const Rank peer = (*members_)[plan_->steps[send].peer].job_rank;
  return state.sent && (state.ticket == 0 || members_->peers().network().link(peer)->done(state.ticket));
}

bool Slice::send(int index) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  Member& member = (*members_)[step.peer];
  if (state.sent) return is_over(index);
  if (is_skipped(step)) return true;
  Link* link = members_->peers().link_for_sending(member.job_rank);
  if (link == nullptr || !has_credit(member)) return false;

  Header header = begin_send(index, member);
  const Bytes notice = step.notice < 0 ? Bytes() : post_notice(step, *link, state.size);
  do {
    std::size_t count = 0;
    std::size_t skip = state.moved;
    for (const int value : step.operands) {
      const auto [data, bytes] = places_[value];
      if (count > 0 && std::to_address(pieces_[count - 1].end()) == data) {
        pieces_[count - 1] = {pieces_[count - 1].data(), pieces_[count - 1].size() + bytes};
      } else if (skip < bytes) {
        pieces_[count++] = {data + skip, bytes - skip};
      }
      skip -= std::min(skip, bytes);
    }
    const Sent sent = !notice.empty()
                          ? link->send(header, {&notice, 1}, Lending::shared)
                          : link->send(header, std::span(pieces_).first(count),
                                       step.lendable ? running_->binding->lending : Lending::never);
    if (!sent.accepted) return false;
    moved_ = true;
    state.moved += static_cast<std::uint32_t>(sent.bytes);
    header.size = state.size - state.moved;
    if (sent.ticket != 0) state.ticket = sent.ticket;
  } while (header.size > 0);
  state.sent = true;

  if (step.notice >= 0) {
    Notice& posted = notices_[step.notice];
    if (!notice.empty() && state.ticket != 0)
      posted.on_board->readers.emplace_back(link, std::exchange(state.ticket, 0));
    if (--posted.sends_left == 0 && posted.on_board != nullptr)
      std::exchange(posted.on_board, nullptr)->pinned = false;
  }
  return state.ticket == 0;
}

/// The message's copy on the board, made on first use; empty if it is better sent as it is.
Bytes Slice::post_notice(const Plan::Step& step, Link& link, std::size_t size) {
  Notice& notice = notices_[step.notice];
  if (!link.shares_memory()) return {};
  if (!std::exchange(notice.tried, true) && size >= least_notice_bytes) {
    const Place& first = places_[step.operands.front()];
    if (step.lendable && link.lends({first.data, first.bytes}, running_->binding->lending)) return {};
    notice.on_board = members_->peers().board().take(size);
    std::byte* next = notice.on_board == nullptr ? nullptr : notice.on_board->data;
    for (const int value : next == nullptr ? std::span<const int>() : step.operands) {
      copy_bytes(next, places_[value].data, places_[value].bytes);
      next += places_[value].bytes;
    }
  }
  return notice.on_board == nullptr ? Bytes() : Bytes(notice.on_board->data, size);
}

// ---- Reducing ----

void Slice::fold(const Fold& fold) {
  const FoldKernel kernel = running_->binding->kernel;
  kernel != nullptr ? kernel(fold) : fold_with_function(*running_->call, fold, members_->peers().pool());
}

void Slice::reduce(int index) {
  const Plan::Step& step = plan_->steps[index];
  const Place& result = places_[step.result];
  if (result.bytes == 0) return;
  for (std::size_t i = 0; i < step.operands.size(); ++i) inputs_[i] = places_[step.operands[i]].data;
  const Flow::Value& value = plan_->flow.values[step.result];
  const std::size_t count = staging_.view(value.share).count;
  Fold work{std::span(inputs_).first(step.operands.size()),
            element_at(value.end, count) - element_at(value.begin, count), result.data, nullptr,
            running_->binding->stream && value.home == Home::output && step.result_readers == 0};
  if (step.feeds >= 0 && reduce_into_message(step, work)) return;
  work.stream &= step.feeds < 0;
  fold(work);
}

/// Writes the result straight into the memory that it will be sent from, if there is such.
bool Slice::reduce_into_message(const Plan::Step& step, Fold& work) {
  const Plan::Step& send = plan_->steps[step.feeds];
  const Place& result = places_[step.result];
  Member& member = (*members_)[send.peer];
  Link* link = members_->peers().link_for_sending(member.job_rank);
  if (link == nullptr || !link->shares_memory() || !has_credit(member) ||
      (send.lendable && link->lends({result.data, result.bytes}, running_->binding->lending))) {
    return false;
  }
  if (send.notice >= 0) {
    Notice& notice = notices_[send.notice];
    notice.tried = true;
    notice.on_board =
        result.bytes < least_notice_bytes ? nullptr : members_->peers().board().take(result.bytes);
    if (notice.on_board == nullptr) return false;
    work.copy = notice.on_board->data;
    fold(work);
    return true;
  }
  // Best of all is the cell in which an input came from the same peer: its lines are in this core's cache.
  Loan none = 0;
  Loan* reusable = &none;
  for (const int receive : step.messages) {
    State& message = states_[receive];
    if (plan_->steps[receive].peer == send.peer && message.readers == 1 && message.size == result.bytes) {
      reusable = &message.parcel.loan;
    }
  }
  work.copy = link->claim(result.bytes, *reusable);
  if (work.copy == nullptr) return false;
  if (step.result_readers == 0 && plan_->flow.values[step.result].home == Home::scratch) {
    work.out = std::exchange(work.copy, nullptr);
  }
  fold(work);
  link->commit(begin_send(step.feeds, member));
  states_[step.feeds].sent = true;
  return true;
}

}  // namespace tutti::core

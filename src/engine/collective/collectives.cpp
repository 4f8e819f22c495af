#include "engine/collective/collectives.hpp"

#include "engine/collective/independence.hpp"

namespace tutti::core {
namespace {

std::uint16_t slices_ahead(const Header& header, std::uint64_t of) {
  return static_cast<std::uint16_t>((header.tag >> Slice::ordinal_bits) - of);
}

}  // namespace

void Collectives::submit(Request& request, bool may_begin) {
  const bool is_first = queue_.empty();
  queue_.push(request);
  if (may_begin && is_first && !paused_ && begin()) advance_flat();
}

Attempt Collectives::advance_flat() {
  if (!flat_.is_running()) return Attempt::unusual;
  const Attempt attempt = flat_.advance(queue_.front()->progress);
  if (attempt == Attempt::waiting) return attempt;
  flat_.stop();
  if (attempt == Attempt::done) [[likely]] {
    end();
  } else {
    prepare_slices(*first_, *queue_.front());
    start_slice(*first_, &flat_);
  }
  return attempt;
}

bool Collectives::advance() {
  bool moved = false;
  while (first_->call != nullptr || (!queue_.empty() && !paused_)) {
    if (first_->call == nullptr && !begin()) {
      moved = true;
      continue;
    }
    Request& request = *queue_.front();
    const std::uint64_t before = request.progress;
    if (flat_.is_running()) {
      if (advance_flat() == Attempt::waiting) return moved || request.progress != before;
      moved = true;
      continue;
    }
    {
      const auto allowed = unlocker_.allow();
      moved |= advance_slices(*first_, slices_in_flight(request));
      if (first_->in_flight() > 0 &&
          (second_->call != nullptr || (request.next != nullptr && begin_second())))
        moved |= advance_slices(*second_, slices_in_flight(*second_->binding) - first_->in_flight());
      moved |= unlocker_.has_unlocked();
    }
    if (first_->oldest_slice < first_->slice_count) break;
    end();
    // The communicator may have failed meanwhile, and then no further call may begin.
    if (unlocker_.has_unlocked()) return true;
    moved = true;
  }
  return moved;
}

bool Collectives::advance_slices(Window& window, int most_slices) {
  std::uint64_t& progress = window.request->progress;
  const std::uint64_t before = progress;
  bool moved = has_deferred_frames_;
  if (moved) [[unlikely]]
    replay_unexpected();
  for (std::uint64_t index = window.oldest_slice; index < window.next_slice; ++index)
    progress += window.slot(index)->retry() ? 1 : 0;
  for (; window.next_slice < window.slice_count && window.in_flight() < most_slices; ++progress)
    start_slice(window);
  moved |= poll_peers(window);
  for (; window.in_flight() > 0 && window.slot(window.oldest_slice)->is_done();
       ++window.oldest_slice, ++progress) {
    window.slot(window.oldest_slice)->finish();
    spare_slices_.push_back(std::move(window.slot(window.oldest_slice)));
  }
  return moved || progress != before;
}

/// False if the call is over already.
bool Collectives::begin() {
  Request& request = *queue_.front();
  const Binding* binding = nullptr;
  try {
    binding = &request.call.binder->bind(request.call);
  } catch (const Error& refusal) {
    --issued_;
    engine_.completions.finish(*queue_.pop(), refusal);
    return false;
  }
  const Call& call = binding->internal_call != nullptr ? *binding->internal_call : request.call;
  history_.add(*binding, request.call);
  if (binding->plan == nullptr) {
    leave_to_candidate(request, *binding);
    engine_.completions.finish(*queue_.pop());
    return false;
  }
  first_->call = &call;
  first_->binding = binding;
  if (!binding->runs_flat(call)) {
    prepare_slices(*first_, request);
    return true;
  }
  flat_.start(call, *binding, history_.sequence());
  // The run sees only the frames that it expects.
  for (Rank source = 0; members_.holds_collective_frames() && source < members_.size(); ++source) {
    if (const Unexpected* first = members_[source].unexpected.front())
      is_of_running_call(source, first->header);
  }
  return true;
}

/// Each rank decides alone. To one that waits, the second call's frames are early ones like any others.
bool Collectives::begin_second() {
  Request& request = *queue_.front()->next;
  // Slices start in the order of their calls, which the rule for credit relies on.
  if (first_->next_slice < first_->slice_count || first_->in_flight() >= slices_in_flight(*first_->binding) ||
      std::exchange(has_tried_second_, true)) {
    return false;
  }
  // The tuner must time a call alone, and before it chooses for the next.
  if (first_->binding->timed || first_->binding->internal_call != nullptr ||
      !are_independent(*first_->call, request.call))
    return false;
  second_->binding = request.call.binder->bind_early(request.call);
  if (second_->binding == nullptr) return false;
  second_->call = &request.call;
  prepare_slices(*second_, request);
  return true;
}

void Collectives::prepare_slices(Window& window, Request& request) {
  const Binding& binding = *window.binding;
  const std::uint32_t ahead = &window == second_ ? 1 : 0;
  window.request = &request;
  window.sequence = history_.sequence() + ahead;
  window.number = history_.number() + ahead;
  window.oldest_slice = window.next_slice = 0;
  // A finished call leaves all of these at zero.
  if (window.expected.size() < binding.plan->sources.size()) window.expected.resize(members_.size());
  const std::uint64_t elements = window.call->longest_share;
  window.slice_count = elements <= binding.slice_elements ? 1 : (elements - 1) / binding.slice_elements + 1;
}

void Collectives::end() {
  members_.peers().retained().release_all_of(static_cast<RunningCollective*>(first_));
  for (const std::span<std::byte> zeros : first_->call->padding) {
    if (first_->call->device == nullptr) std::ranges::fill(zeros, std::byte{});
  }
  first_->call = nullptr;
  const bool was_internal_call = first_->binding->internal_call != nullptr;
  if (first_->binding->timed) queue_.front()->call.binder->finish();
  was_internal_call ? history_.discount() : engine_.completions.finish(*queue_.pop());
  has_tried_second_ = false;
  if (second_->call == nullptr) [[likely]]
    return;
  std::swap(first_, second_);
  history_.add(*first_->binding, *first_->call);
  // Those of a call that differs have not been looked at yet.
  has_deferred_frames_ = members_.holds_collective_frames();
}

int Collectives::slices_in_flight(Request& request) {
  DeviceContext* device = first_->call->device;
  if (device == nullptr) [[likely]] {
    // The first slice shows the senders' counts, by which the later ones are laid out.
    const Operation operation = first_->call->shape.operation;
    const bool learns_counts = first_->oldest_slice == 0 &&
                               first_->call->mpi_semantics.redirects(operation) &&
                               !first_->binding->plan->sources.empty();
    return learns_counts ? 1 : slices_in_flight(*first_->binding);
  }
  if (!device->may_begin(request.order)) return 0;
  if (first_->next_slice == 0 && first_->binding->timed) request.call.binder->restart_clock();
  return std::max(first_->binding->slices_on_device, std::min(slices_in_flight(*first_->binding), 16));
}

void Collectives::start_slice(Window& window, const FlatRun* begun) {
  const std::uint64_t index = window.next_slice;
  if (spare_slices_.empty()) [[unlikely]]
    spare_slices_.push_back(std::make_unique<Slice>());
  window.slot(index) = std::move(spare_slices_.back());
  spare_slices_.pop_back();
  window.slot(index)->prepare(members_, window, index, ++slices_started_);
  ++window.next_slice;
  window.slot(index)->start(begun);
  if (members_.holds_collective_frames()) [[unlikely]]
    replay_unexpected();
}

/// Only those that this call waits for: frames left in a link cost nothing, but early ones must be put aside.
bool Collectives::poll_peers(Window& window) {
  const Plan& plan = *window.binding->plan;
  bool moved = false;
  for (std::size_t source = 0; source < plan.sources.size(); ++source) {
    const Rank peer = members_[plan.sources[source].peer].peer;
    while (window.expected[source] > 0 && !has_deferred_frames_ && engine_.frames.poll(peer)) moved = true;
  }
  for (std::uint64_t index = window.oldest_slice; index < window.next_slice; ++index) {
    // Credit comes as a frame, and so do buffers. Polling may add to the list.
    const Slice& slice = *window.slot(index);
    for (std::size_t i = 0; i < slice.stuck_sends().size(); ++i) {
      const int send = slice.stuck_sends()[i];
      if (slice.is_sent(send)) continue;
      const Rank peer = plan.steps[send].peer;
      moved |= engine_.frames.poll(members_[peer].peer);
      if (members_[peer].credit[index_of(CreditPool::collectives)] <= 0) extend_credit(peer);
    }
  }
  return moved;
}

/// An MPI holds any number of small messages for a late receiver, which may be waiting for what the sender
/// does next. So the credit doubles whenever such a call has stood still for a while.
void Collectives::extend_credit(Rank rank) {
  constexpr Duration patience = std::chrono::milliseconds(50);
  constexpr std::int64_t most_windows = 64;
  Request& request = *queue_.front();
  if (!first_->call->mpi_semantics.adds_no_waits || !first_->is_small() ||
      request.stall.progress != request.progress || engine_.clock.read() - request.stall.since < patience) {
    return;
  }
  extended_credit_.resize(members_.size());
  const std::int64_t whole = members_.window() + extended_credit_[rank];
  if (whole >= most_windows * members_.window()) return;
  extended_credit_[rank] += whole;
  members_[rank].credit[index_of(CreditPool::collectives)] += whole;
}

bool Collectives::is_of_running_call(Rank source, const Header& header) {
  const std::int32_t ahead = distance(history_.sequence(), header.sequence);
  if (ahead > 0) return false;
  const Signature theirs{header.call(), header.extent};
  history_.compare(source, header.sequence, theirs);
  if (ahead < 0 || first_->call == nullptr) [[unlikely]] {
    const CallHistory::Past* own = history_.past(header.sequence);
    fail(Status::mismatch, "{} on {}: rank {} sent data for {} that rank {} had finished without",
         own == nullptr ? "a call long past" : fmt::format("call {}", own->number), members_.name(), source,
         theirs.text(), members_.self());
  }
  return true;
}

Collectives::Window* Collectives::window_for(Rank source, const Header& header) {
  Window* window = first_;
  if (!is_of_running_call(source, header)) {
    window = second_;
    if (window->call == nullptr || header.sequence != window->sequence ||
        Signature{header.call(), header.extent} != window->binding->signature)
      return nullptr;
  }
  return slices_ahead(header, window->oldest_slice) < window->in_flight() ? window : nullptr;
}

/// Outside `advance` the work would hold the lock, and perhaps the thread of another communicator.
bool Collectives::must_defer(const Window& window, const Arrival& arrival) const {
  if (has_deferred_frames_ || unlocker_.is_unlocked()) return true;
  return !unlocker_.unlocks_for(SIZE_MAX) &&
         (window.call->function != nullptr ||
          (arrival.can_keep() && arrival.size() >= Unlocker::least_bytes));
}

void Collectives::deliver_to(Window& window, Rank source, Arrival& arrival) {
  window.slot(window.oldest_slice + slices_ahead(arrival.header(), window.oldest_slice))
      ->deliver(source, arrival);
  window.request->progress += arrival.moved() ? 1 : 0;
}

void Collectives::deliver(Rank source, Arrival& arrival) {
  members_[source].heard_in = arrival.header().sequence;
  flat_.look_again();
  Window* window = window_for(source, arrival.header());
  if (window != nullptr && !must_defer(*window, arrival)) [[likely]] {
    deliver_to(*window, source, arrival);
  } else if (Unexpected* unexpected = arrival.put_aside(members_.peers().pool(), source)) {
    members_[source].unexpected.push(*unexpected);
    members_.hold(*unexpected, CreditPool::collectives);
    has_deferred_frames_ |= window != nullptr;
    if (flat_.is_running() && unexpected->header.sequence == history_.sequence()) ++queue_.front()->progress;
  }
}

void Collectives::replay_unexpected() {
  has_deferred_frames_ = false;
  const Window& latest = second_->call != nullptr ? *second_ : *first_;
  for (Rank source = 0; source < members_.size(); ++source) {
    IntrusiveQueue<Unexpected>& frames = members_[source].unexpected;
    for (Unexpected *before = nullptr, *unexpected = frames.front(); unexpected != nullptr;) {
      const Header header = unexpected->header;
      if (Window* window = window_for(source, header)) {
        Arrival arrival(*members_.link(source), *unexpected);
        deliver_to(*window, source, arrival);
        unexpected = unexpected->next;
        members_.let_go(*frames.remove_after(before), CreditPool::collectives);
      } else if (distance(latest.sequence, header.sequence) > 1 ||
                 (header.sequence == latest.sequence && second_->call == nullptr &&
                  slices_ahead(header, latest.next_slice) >= most_slices_in_flight)) {
        // The sender had finished with all slices that have started here.
        break;
      } else {
        before = std::exchange(unexpected, unexpected->next);
      }
    }
  }
}

void Collectives::add_blockers(std::vector<Rank>& ranks) const {
  if (flat_.is_running()) return flat_.add_blockers(ranks);
  const Plan& plan = *first_->binding->plan;
  for (std::size_t source = 0; source < plan.sources.size(); ++source) {
    if (first_->expected[source] > 0) ranks.push_back(plan.sources[source].peer);
  }
  for (std::uint64_t index = first_->oldest_slice; index < first_->next_slice; ++index) {
    const Slice& slice = *first_->slices[index % most_slices_in_flight];
    for (const int send : slice.stuck_sends()) {
      if (!slice.is_over(send)) ranks.push_back(plan.steps[send].peer);
    }
  }
}

void Collectives::abandon(const Error& error) {
  for (Window* window : {first_, second_}) {
    members_.peers().retained().release_all_of(static_cast<RunningCollective*>(window));
    for (; window->in_flight() > 0; ++window->oldest_slice) {
      window->slot(window->oldest_slice)->abandon();
      spare_slices_.push_back(std::move(window->slot(window->oldest_slice)));
    }
    window->call = nullptr;
  }
  has_deferred_frames_ = false;
  flat_.stop();
  while (Request* request = queue_.pop()) engine_.completions.finish(*request, error);
  for (Rank source = 0; members_.holds_collective_frames(); ++source) {
    while (Unexpected* unexpected = members_[source].unexpected.pop())
      members_.let_go(*unexpected, CreditPool::collectives);
  }
}

}  // namespace tutti::core

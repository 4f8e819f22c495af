#include "engine/collective/collectives.hpp"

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
    prepare_slices();
    start_slice(&flat_);
  }
  return attempt;
}

bool Collectives::advance() {
  bool moved = false;
  while (running_.call != nullptr || (!queue_.empty() && !paused_)) {
    if (running_.call == nullptr && !begin()) {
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
    const std::uint64_t limit = std::min(running_.slice_count, oldest_slice_ + slices_in_flight(request));
    for (std::uint64_t index = oldest_slice_; index < running_.next_slice; ++index)
      request.progress += slot(index)->retry() ? 1 : 0;
    for (; running_.next_slice < limit; ++request.progress) start_slice();
    moved |= poll_peers();
    for (; oldest_slice_ < running_.next_slice && slot(oldest_slice_)->is_done();
         ++oldest_slice_, ++request.progress) {
      slot(oldest_slice_)->finish();
      spare_slices_.push_back(std::move(slot(oldest_slice_)));
    }
    moved |= request.progress != before;
    if (oldest_slice_ < running_.slice_count) break;
    end();
  }
  return moved;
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
  running_.history.add(*binding, request.call);
  if (binding->plan == nullptr) {
    leave_to_candidate(request, *binding);
    engine_.completions.finish(*queue_.pop());
    return false;
  }
  running_.call = &call;
  running_.binding = binding;
  oldest_slice_ = running_.next_slice = 0;
  if (binding->flat == nullptr || call.device != nullptr) {
    prepare_slices();
    return true;
  }
  flat_.start(call, *binding, running_.history.sequence());
  // The run sees only the frames that it expects.
  for (Rank source = 0; members_.holds_collective_frames() && source < members_.size(); ++source) {
    if (const Unexpected* first = members_[source].unexpected.front())
      is_of_running_call(source, first->header);
  }
  return true;
}

void Collectives::prepare_slices() {
  const Binding& binding = *running_.binding;
  // A finished call leaves all of these at zero.
  if (running_.expected.size() < binding.plan->sources.size()) running_.expected.resize(members_.size());
  const std::uint64_t elements = running_.call->longest_share;
  running_.slice_count = elements <= binding.slice_elements ? 1 : (elements - 1) / binding.slice_elements + 1;
}

void Collectives::end() {
  for (const std::span<std::byte> zeros : running_.call->padding) {
    if (running_.call->device == nullptr) std::ranges::fill(zeros, std::byte{});
  }
  running_.call = nullptr;
  const bool was_internal_call = running_.binding->internal_call != nullptr;
  if (running_.binding->timed) queue_.front()->call.binder->finish();
  was_internal_call ? running_.history.discount() : engine_.completions.finish(*queue_.pop());
}

int Collectives::slices_in_flight(Request& request) {
  DeviceContext* device = running_.call->device;
  if (device == nullptr) [[likely]] {
    // The first slice shows the senders' counts, by which the later ones are laid out.
    const Operation operation = running_.call->shape.operation;
    const bool learns_counts = oldest_slice_ == 0 && running_.call->mpi_semantics.redirects(operation) &&
                               !running_.binding->plan->sources.empty();
    return learns_counts ? 1 : running_.binding->slices_in_flight;
  }
  if (!device->may_begin(request.order)) return 0;
  if (running_.next_slice == 0 && running_.binding->timed) request.call.binder->restart_clock();
  return running_.binding->slices_on_device;
}

void Collectives::start_slice(const FlatRun* begun) {
  const std::uint64_t index = running_.next_slice;
  if (spare_slices_.empty()) [[unlikely]]
    spare_slices_.push_back(std::make_unique<Slice>());
  slot(index) = std::move(spare_slices_.back());
  spare_slices_.pop_back();
  slot(index)->prepare(members_, running_, index, ++slices_started_);
  ++running_.next_slice;
  slot(index)->start(begun);
  if (members_.holds_collective_frames()) [[unlikely]]
    replay_unexpected();
}

/// Only those that this call waits for: frames left in a link cost nothing, but early ones must be put aside.
bool Collectives::poll_peers() {
  const Plan& plan = *running_.binding->plan;
  bool moved = false;
  for (std::size_t source = 0; source < plan.sources.size(); ++source) {
    const Rank peer = members_[plan.sources[source].peer].job_rank;
    while (running_.expected[source] > 0 && engine_.frames.poll(peer)) moved = true;
  }
  for (std::uint64_t index = oldest_slice_; index < running_.next_slice; ++index) {
    // Credit comes as a frame, and so do buffers. Polling may add to the list.
    const Slice& slice = *slot(index);
    for (std::size_t i = 0; i < slice.stuck_sends().size(); ++i) {
      const int send = slice.stuck_sends()[i];
      if (slice.is_sent(send)) continue;
      const Rank peer = plan.steps[send].peer;
      moved |= engine_.frames.poll(members_[peer].job_rank);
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
  if (!running_.call->mpi_semantics.adds_no_waits || !running_.is_small() ||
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
  const std::int32_t ahead = distance(running_.history.sequence(), header.sequence);
  if (ahead > 0) return false;
  const Signature theirs{header.call(), header.extent};
  running_.history.compare(source, header.sequence, theirs);
  if (ahead < 0 || running_.call == nullptr) [[unlikely]] {
    const CallHistory::Past* own = running_.history.past(header.sequence);
    fail(Status::mismatch, "{} on {}: rank {} sent data for {} that rank {} had finished without",
         own == nullptr ? "a call long past" : fmt::format("call {}", own->number), members_.name(), source,
         theirs.text(), members_.self());
  }
  return true;
}

Slice* Collectives::slice_for(Rank source, const Header& header) {
  if (!is_of_running_call(source, header)) return nullptr;
  const std::uint64_t index = oldest_slice_ + slices_ahead(header, oldest_slice_);
  return index < running_.next_slice ? slot(index).get() : nullptr;
}

void Collectives::deliver(Rank source, Arrival& arrival) {
  members_[source].heard_in = arrival.header().sequence;
  flat_.look_again();
  if (Slice* slice = slice_for(source, arrival.header())) [[likely]] {
    slice->deliver(source, arrival);
    queue_.front()->progress += arrival.moved() ? 1 : 0;
  } else if (Unexpected* unexpected = arrival.put_aside(members_.peers().pool(), source)) {
    members_[source].unexpected.push(*unexpected);
    members_.hold(*unexpected, CreditPool::collectives);
    if (flat_.is_running() && unexpected->header.sequence == running_.history.sequence())
      ++queue_.front()->progress;
  }
}

void Collectives::replay_unexpected() {
  for (Rank source = 0; source < members_.size(); ++source) {
    IntrusiveQueue<Unexpected>& frames = members_[source].unexpected;
    for (Unexpected *before = nullptr, *unexpected = frames.front(); unexpected != nullptr;) {
      if (Slice* slice = slice_for(source, unexpected->header)) {
        Arrival arrival(*members_.link(source), *unexpected);
        slice->deliver(source, arrival);
        unexpected = unexpected->next;
        members_.let_go(*frames.remove_after(before), CreditPool::collectives);
      } else if (unexpected->header.sequence != running_.history.sequence() ||
                 slices_ahead(unexpected->header, running_.next_slice) >= most_in_flight) {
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
  const Plan& plan = *running_.binding->plan;
  for (std::size_t source = 0; source < plan.sources.size(); ++source) {
    if (running_.expected[source] > 0) ranks.push_back(plan.sources[source].peer);
  }
  for (std::uint64_t index = oldest_slice_; index < running_.next_slice; ++index) {
    const Slice& slice = *slices_[index % most_in_flight];
    for (const int send : slice.stuck_sends()) {
      if (!slice.is_over(send)) ranks.push_back(plan.steps[send].peer);
    }
  }
}

void Collectives::abandon(const Error& error) {
  for (; running_.call != nullptr && oldest_slice_ < running_.next_slice; ++oldest_slice_) {
    slot(oldest_slice_)->abandon();
    spare_slices_.push_back(std::move(slot(oldest_slice_)));
  }
  running_.call = nullptr;
  flat_.stop();
  while (Request* request = queue_.pop()) engine_.completions.finish(*request, error);
  for (Rank source = 0; members_.holds_collective_frames(); ++source) {
    while (Unexpected* unexpected = members_[source].unexpected.pop())
      members_.let_go(*unexpected, CreditPool::collectives);
  }
}

}  // namespace tutti::core

// The reductions of a slice.
#include "codec/int8.hpp"
#include "engine/collective/slice.hpp"
#include "engine/collective/user_fold.hpp"

namespace tutti::core {
namespace {

void fold_with_function(const Call& call, const Fold& fold, Peers& peers, Unlocker& unlocker) {
  Pool& pool = peers.pool();
  const std::size_t size = call.shape.element_size;
  const std::size_t tile = std::max<std::size_t>(16 * KiB / size, 1);
  const std::array<std::byte*, 2> tiles{pool.take(tile * size), pool.take(tile * size)};
  // It may take any time, whatever the size.
  unlocker.run(SIZE_MAX, [&] {
    const std::scoped_lock one_at_a_time(peers.operator_lock());
    for (std::size_t first = 0; first < fold.count; first += tile)
      fold_with_operator(call, fold, first, std::min(tile, fold.count - first), tiles);
  });
  for (std::byte* used : tiles) pool.give(used, tile * size);
}

}  // namespace

void Slice::fold_contiguous(const Fold& fold) {
  const Binding& binding = *running_->binding;
  binding.kernel != nullptr
      ? binding.workers.fold(binding.kernel, fold, binding.element_size)
      : fold_with_function(*running_->call, fold, members_->peers(), running_->unlocker);
}

void Slice::fold(const Plan::Step& step, const Fold& fold) {
  // The user's function needs the pool first.
  const std::size_t bytes = running_->binding->kernel == nullptr ? 0 : places_[step.result].bytes;
  running_->unlocker.run(bytes * fold.inputs.size(),
                         [&] { staging_.is_in_runs() ? fold_runs(step, fold) : fold_contiguous(fold); });
}

void Slice::reduce(int index) {
  const Plan::Step& step = plan_->steps[index];
  const Place& result = places_[step.result];
  if (result.bytes == 0) return;
  reclaim(result.data, result.bytes);
  for (std::size_t i = 0; i < step.operands.size(); ++i) inputs_[i] = places_[step.operands[i]].data;
  const Flow::Value& value = plan_->flow.values[step.result];
  const std::size_t count = staging_.view(value.share).count;
  Fold work{std::span(inputs_).first(step.operands.size()),
            element_at(value.end, count) - element_at(value.begin, count), result.data, nullptr,
            running_->binding->stream && value.storage == Flow::Storage::output && step.result_readers == 0};
  if (step.leaves_host && running_->binding->quantizes) [[unlikely]] {
    work.stream = false;
    fold(step, work);
    // This host must keep what the others will get.
    return round_to_int8({result.data, result.bytes}, first_element_of(step.result) % int8_block);
  }
  if (step.feeds >= 0 && reduce_into_message(step, work)) return;
  work.stream &= step.feeds < 0;
  fold(step, work);
}

/// Writes the result straight into the memory that it will be sent from, if there is such.
bool Slice::reduce_into_message(const Plan::Step& step, Fold& work) {
  const Plan::Step& send = plan_->steps[step.feeds];
  const Place& result = places_[step.result];
  Member& member = (*members_)[send.peer];
  Link* link = members_->peers().link_for_sending(member.peer);
  // Even for a result that could be lent: the next call would have to take its lines back from the readers.
  if (link == nullptr || !link->shares_memory() || !has_credit(member)) return false;
  if (send.posting >= 0 && result.bytes >= running_->binding->least_posting_bytes) return false;
  // Best of all is the buffer in which an input came from the same peer: its lines are in this core's cache.
  Loan none = 0;
  Loan* reusable = &none;
  for (const int receive : step.messages) {
    State& message = states_[receive];
    if (plan_->steps[receive].peer == send.peer && !message.lent && message.readers == 1 &&
        !plan_->steps[receive].forwarded && message.size == result.bytes) {
      reusable = &message.payload.loan;
    }
  }
  const SendBuffer room = as_shared(*link).claim(result.bytes, *reusable);
  if (room.data == nullptr) return false;
  work.copy = room.data;
  if (step.result_readers == 0 && plan_->flow.values[step.result].storage == Flow::Storage::scratch) {
    work.out = std::exchange(work.copy, nullptr);
  }
  try {
    const auto claim = as_shared(*link).keep_claim();
    fold(step, work);
    for (const int receive : step.messages) check_not_withdrawn(receive);
  } catch (...) {
    link->give_back(room.loan);
    throw;
  }
  as_shared(*link).commit(begin_send(step.feeds, member), room, 0, room.size);
  states_[step.feeds].sent = true;
  return true;
}

}  // namespace tutti::core

// The steps of a slice whose shares lie in several fused buffers. They read and write those where they are.
#include "engine/collective/slice.hpp"

namespace tutti::core {

Runs Slice::runs_of(int value) const {
  const Flow::Value& own = plan_->flow.values[value];
  const Place& place = places_[value];
  if (own.storage > Flow::Storage::output || place.bytes == 0) return {place.data, place.bytes};
  return {running_->call->pieces_of(own.share), own.storage == Flow::Storage::output, first_element_of(value),
          running_->binding->element_size, place.bytes};
}

std::size_t Slice::list_runs(const Plan::Step& send, std::size_t skip) {
  std::size_t count = 0;
  for (const int value : send.operands) {
    for (Runs runs = runs_of(value); runs.left() > 0;) {
      const std::size_t bytes = skip > 0 ? std::min(skip, runs.length()) : runs.length();
      if (count == pieces_.size()) pieces_.resize(2 * count + 1);
      if (skip == 0) pieces_[count++] = {runs.data(), bytes};
      skip -= std::min(skip, bytes);
      runs.advance(bytes);
    }
  }
  return count;
}

void Slice::copy_runs(Runs to, Runs from) const {
  const Workers workers = running_->binding->workers;
  while (to.left() > 0) {
    const std::size_t bytes = std::min(to.length(), from.length());
    if (to.data() != from.data()) workers.copy(to.data(), from.data(), bytes);
    to.advance(bytes);
    from.advance(bytes);
  }
}

void Slice::fold_runs(const Plan::Step& step, const Fold& whole) {
  runs_.clear();
  for (const int value : step.operands) runs_.push_back(runs_of(value));
  const std::size_t element_size = running_->binding->element_size;
  // A result that is only sent on may have been redirected into its message.
  Runs out = whole.out == places_[step.result].data ? runs_of(step.result)
                                                    : Runs(whole.out, places_[step.result].bytes);
  const int shift = std::has_single_bit(element_size) ? std::countr_zero(element_size) : -1;
  for (Fold part = whole; out.left() > 0;) {
    std::size_t bytes = out.length();
    for (const Runs& input : runs_) bytes = std::min(bytes, input.length());
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      inputs_[i] = runs_[i].data();
      runs_[i].advance(bytes);
    }
    part.count = shift >= 0 ? bytes >> shift : bytes / element_size;
    part.out = out.data();
    out.advance(bytes);
    fold_contiguous(part);
    if (part.copy != nullptr) part.copy += bytes;
  }
}

}  // namespace tutti::core

#include "engine/collective/flat_run.hpp"

#include <cstring>

#include "engine/collective/user_fold.hpp"

namespace tutti::core {
namespace {

bool is_same(const Header& a, const Header& b) { return std::memcmp(&a, &b, sizeof a) == 0; }

}  // namespace

void FlatRun::start(const Call& call, const Binding& binding, std::uint32_t sequence) {
  const FlatPlan& plan = *binding.flat;
  count_ = call.longest_share;
  element_size_ = binding.element_size;
  if (inputs_.size() < plan.most_inputs) [[unlikely]] {
    inputs_.resize(plan.most_inputs);
    messages_.resize(plan.most_inputs);
  }
  // The program's operator needs two tiles as well.
  scratch_parts_ = plan.scratch_parts;
  const std::size_t parts = scratch_parts_ + (call.function != nullptr ? 2 : 0);
  if (const std::size_t bytes = parts * count_ * element_size_; bytes > scratch_size_) [[unlikely]] {
    scratch_.reset(new std::byte[bytes]);
    scratch_size_ = bytes;
  }
  is_running_ = true;
  direction_ =
      binding.plan->sources.empty() ? CopyStrategy::Direction::one_way : CopyStrategy::Direction::exchange;
  first_ = next_ = plan.operations.data();
  end_ = first_ + plan.operations.size();
  sends_end_ = first_ + plan.sends_end;
  messages_found_ = 0;
  has_counts_ = has_counts(call.shape.operation);
  call_ = &call;
  pieces_ = call.pieces.data();
  kernel_ = binding.kernel;
  kind_and_call_ = kind_and_call(Kind::slice, binding.signature.call);
  extent_ = binding.signature.extent;
  sequence_ = sequence;
  members_.hints().set_first_peers(plan.first_destination, plan.first_source);
}

Attempt FlatRun::advance(std::uint64_t& progress) {
  for (; next_ != end_; ++next_, ++progress) {
    const FlatPlan::Operation& operation = *next_;
    if (has_counts_ && !enter_share(operation)) [[unlikely]]
      continue;
    if (operation.action == Flow::Action::send) {
      if (!send(operation)) return Attempt::unusual;
      continue;
    }
    for (; messages_found_ < operation.receives.size(); ++messages_found_) {
      const Attempt found = find(operation.receives[messages_found_], messages_[messages_found_]);
      if (found != Attempt::done) return found;
    }
    compute(operation);
    for (const FlatPlan::Receive& receive : operation.receives) consume(receive);
    messages_found_ = 0;
  }
  return Attempt::done;
}

bool FlatRun::is_skipped(const FlatPlan::Operation& operation) const {
  return has_private_counts(call_->shape.operation) && call_->skips_empty_messages(0) &&
         pieces_[operation.place.index].count == 0;
}

bool FlatRun::enter_share(const FlatPlan::Operation& operation) {
  count_ = pieces_[operation.place.index].count;
  if (has_private_counts(call_->shape.operation)) extent_ = Signature{0, extent_}.with_count(count_).extent;
  return !is_skipped(operation);
}

inline bool FlatRun::send(const FlatPlan::Operation& send) {
  Member& member = members_[send.peer];
  Peers& peers = members_.peers();
  const std::size_t bytes = elements_of(send.place) * element_size_;
  ShmLink* link = peers.shared_link(member.peer);
  std::int64_t& credit = member.credit[index_of(CreditPool::collectives)];
  if (link == nullptr || credit <= 0 ||
      !peers.copier().send_copy(member.peer, *link, header_for(member.context_id, send.ordinal, bytes),
                                {bytes == 0 ? nullptr : address_of(send.place), bytes}, direction_))
    return false;
  credit -= Members::cost(bytes);
  peers.touch(member.peer);
  members_.hints().set_outgoing(send.peer, link->outgoing_lines(bytes));
  return true;
}

/// The peer's header must equal this rank's own, which proves that both have made the same call.
inline Attempt FlatRun::find(const FlatPlan::Receive& receive, const std::byte*& data) {
  const Member& member = members_[receive.peer];
  const std::size_t bytes = elements_of(receive) * element_size_;
  const Header expected = header_for(context_id_, receive.ordinal, bytes);
  if (const Unexpected* early = member.unexpected.front()) [[unlikely]] {
    data = early->payload.data;
    return is_same(early->header, expected) && early->size == bytes && !early->lent ? Attempt::done
                                                                                    : Attempt::unusual;
  }
  ShmLink* link = members_.peers().shared_link(member.peer);
  if (link == nullptr) [[unlikely]]
    return Attempt::unusual;
  Frame frame;
  if (!link->peek_for(bytes, frame)) return Attempt::waiting;
  if (is_same(frame.header, expected)) [[likely]] {
    data = frame.data;
    return frame.size == bytes && frame.reference == 0 ? Attempt::done : Attempt::unusual;
  }
  frames_.poll(member.peer);
  return Attempt::waiting;
}

inline void FlatRun::compute(const FlatPlan::Operation& operation) {
  const std::size_t count = elements_of(operation.place);
  if (operation.action == Flow::Action::fence || count == 0) return;
  const std::byte** input = inputs_.data();
  for (const FlatPlan::Place& place : operation.inputs)
    *input++ = place.storage == Flow::Storage::message ? messages_[place.index] : address_of(place);
  std::byte* out = address_of(operation.place);
  if (operation.action == Flow::Action::reduce) {
    const Fold fold{{inputs_.data(), input}, count, out};
    kernel_ != nullptr ? kernel_(fold) : apply_operator(fold);
  } else if (out != inputs_.front()) {
    copy_bytes(out, inputs_.front(), count * element_size_);
  }
}

[[gnu::noinline]] void FlatRun::apply_operator(const Fold& fold) {
  const std::size_t part = count_ * element_size_;
  std::byte* const tiles = scratch_.get() + scratch_parts_ * part;
  fold_with_operator(*call_, fold, 0, fold.count, {tiles, tiles + part});
}

inline void FlatRun::consume(const FlatPlan::Receive& receive) {
  Member& member = members_[receive.peer];
  const std::size_t bytes = elements_of(receive) * element_size_;
  if (member.unexpected.empty()) [[likely]] {
    ShmLink& link = as_shared(*members_.link(receive.peer));
    link.pop();
    members_.peers().touch(member.peer);
    members_.hints().set_incoming(receive.peer, link.incoming_lines(bytes));
  } else {
    members_.let_go(*member.unexpected.pop(), CreditPool::collectives);
  }
  member.heard_in = sequence_;
  members_.repay(receive.peer, CreditPool::collectives, bytes);
}

void FlatRun::add_blockers(std::vector<Rank>& ranks) const {
  for (const FlatPlan::Operation& operation : std::span(next_, end_)) {
    if (is_skipped(operation)) continue;
    for (const FlatPlan::Receive& receive : operation.receives) {
      const auto is_it = [&](const Unexpected& early) {
        return early.header.sequence == sequence_ && early.header.tag == receive.ordinal;
      };
      if (members_[receive.peer].unexpected.find(is_it) == nullptr) ranks.push_back(receive.peer);
    }
  }
}

}  // namespace tutti::core

// The sends of a slice.
#include "engine/collective/slice.hpp"

namespace tutti::core {

/// Once a slice has sent a member anything, the rest of it and all earlier slices may overdraw. So a send
/// only ever waits for credit that earlier slices hold, and they can finish without it.
bool Slice::has_credit(Member& member) const {
  return member.credit[index_of(CreditPool::collectives)] > 0 || serial_ <= member.admitted_slice;
}

Header Slice::begin_send(int index, Member& member) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  if (!std::exchange(state.begun, true)) {
    state.size = size_of(step);
    member.credit[index_of(CreditPool::collectives)] -= Members::cost(state.size);
    member.admitted_slice = std::max(member.admitted_slice, serial_);
  }
  members_->peers().touch(member.peer);
  const Signature signature = signature_of(step);
  return {kind_and_call(Kind::slice, signature.call),
          signature.extent,
          member.context_id,
          running_->sequence,
          static_cast<std::uint32_t>(index_ << ordinal_bits) | static_cast<std::uint32_t>(step.ordinal),
          state.size - state.moved};
}

bool Slice::is_over(int send) const {
  const State& state = states_[send];
  return state.sent && (state.ticket == 0 || members_->link(plan_->steps[send].peer)->done(state.ticket));
}

CopyStrategy::SendOptions Slice::options_of(const Plan::Step& send, const Link& link) const {
  const Binding& binding = *running_->binding;
  const Call& call = *running_->call;
  const bool one_way = plan_->source_of[send.peer] < 0;
  // A message that is to be reduced is best read where it arrives, and for that it must come whole.
  return {send.lendable ? binding.lending : Lending::never,
          one_way ? CopyStrategy::one_way(link, call.longest_share * binding.element_size)
                  : CopyStrategy::Direction::exchange,
          binding.workers, one_way && !reduces(call.shape.operation), &running_->unlocker};
}

std::size_t Slice::list_pieces(const Plan::Step& send, std::size_t skip) {
  if (staging_.is_in_runs()) [[unlikely]]
    return list_runs(send, skip);
  std::size_t count = 0;
  for (const int value : send.operands) {
    const auto [data, bytes] = places_[value];
    if (count > 0 && std::to_address(pieces_[count - 1].end()) == data) {
      pieces_[count - 1] = {pieces_[count - 1].data(), pieces_[count - 1].size() + bytes};
    } else if (skip < bytes) {
      pieces_[count++] = {data + skip, bytes - skip};
    }
    skip -= std::min(skip, bytes);
  }
  return count;
}

Sent Slice::send_rest(int index, Link& link, const Header& header) {
  const Plan::Step& step = plan_->steps[index];
  if (has_strided_operand(step)) return send_packed(index, link, header);
  if (step.leaves_host && running_->binding->quantizes && header.size > 0) [[unlikely]]
    return send_quantized(index, link, header);
  const std::size_t count = list_pieces(step, states_[index].moved);
  const auto pieces = std::span(pieces_).first(count);
  if (const auto sent = pieces.empty() ? std::nullopt : send_compressed(link, header, pieces.front()))
    return *sent;
  Peers& peers = members_->peers();
  StreamLink* stream = as_stream(&link);
  // Values with no address of their own could be written unnoticed.
  if (stream == nullptr || staging_.is_strided() || staging_.is_in_runs())
    return peers.copier().send((*members_)[step.peer].peer, link, header, pieces, options_of(step, link));
  // The program's buffers stay as they are until the call ends, but staged copies go with their slice.
  const void* owner = staging_.uses_scratch() ? static_cast<const void*>(this) : running_;
  return peers.retained().send(*stream, header, pieces, owner);
}

std::optional<Sent> Slice::send_compressed(Link& link, const Header& header, Bytes bytes) {
  const Binding& binding = *running_->binding;
  if (!CodingStage::may_code(link, bytes.size(), binding.compress)) return std::nullopt;
  CodingStage& coding = members_->peers().coding();
  if (binding.surveyed_rate > 0) coding.set_surveyed_rate(binding.surveyed_rate);
  const Call& call = *running_->call;
  return coding.send(link, header, bytes,
                     {binding.compress, call.longest_share * binding.element_size, device_ != nullptr});
}

/// Value by value, since each was rounded by itself.
Sent Slice::send_quantized(int index, Link& link, const Header& header) {
  std::size_t skip = states_[index].moved;
  auto value = plan_->steps[index].operands.begin();
  for (; skip >= places_[*value].bytes; ++value) skip -= places_[*value].bytes;
  const auto [data, bytes] = places_[*value];
  return members_->peers().coding().send_int8(link, header, {data + skip, bytes - skip},
                                              first_element_of(*value) + skip / sizeof(float));
}

bool Slice::send(int index) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  Member& member = (*members_)[step.peer];
  if (state.sent) return is_over(index);
  if (is_skipped(step)) return true;
  Link* link = members_->peers().link_for_sending(member.peer);
  if (link == nullptr || !has_credit(member)) return false;

  Header header = begin_send(index, member);
  const std::optional<Bytes> posted_copy = step.posting < 0 ? Bytes() : post_posting(step, *link, state.size);
  if (!posted_copy) return false;
  const Bytes posting = *posted_copy;
  do {
    const Sent sent = posting.empty() ? send_rest(index, *link, header)
                                      : link->send(header, {&posting, 1}, Lending::posting);
    // Again, since another thread may have flushed meanwhile.
    members_->peers().touch(member.peer);
    if (!sent.accepted) return false;
    moved_ = true;
    state.moved += static_cast<std::uint32_t>(sent.bytes);
    header.size = state.size - state.moved;
    if (sent.ticket != 0) state.ticket = sent.ticket;
  } while (header.size > 0);
  state.sent = true;

  if (step.posting >= 0) {
    Posting& posted = postings_[step.posting];
    if (!posting.empty() && state.ticket != 0)
      posted.on_board->readers.emplace_back(link, std::exchange(state.ticket, 0));
    if (--posted.sends_left == 0 && posted.on_board != nullptr)
      std::exchange(posted.on_board, nullptr)->pinned = false;
  }
  return state.ticket == 0;
}

/// The message's copy on the board, made on first use: empty if it is better sent as it is, and nothing if
/// it should wait for room.
std::optional<Bytes> Slice::post_posting(const Plan::Step& step, Link& link, std::size_t size) {
  Posting& posting = postings_[step.posting];
  if (!link.shares_memory() || size < running_->binding->least_posting_bytes) return Bytes();
  Board& board = as_shared(link).board();
  if (posting.board == nullptr) {
    const bool packs = has_strided_operand(step);
    const std::size_t count = packs ? 0 : list_pieces(step, 0);
    const bool is_lent =
        step.lendable && count == 1 && lends(link, pieces_.front(), running_->binding->lending);
    posting.on_board = is_lent ? nullptr : board.take(size, {members_, serial_});
    // Readers finish earlier slices without this one, but another communicator's may take for ever.
    const bool is_eager = running_->call->mpi_semantics.adds_no_waits && running_->is_small();
    if (!is_lent && !is_eager && posting.on_board == nullptr &&
        board.is_held_before(size, {members_, serial_}))
      return std::nullopt;
    posting.board = &board;
    if (posting.on_board == nullptr) return Bytes();
    std::byte* next = posting.on_board->data;
    if (packs) pack(step, 0, {next, size});
    for (const Bytes piece : std::span(pieces_).first(count)) {
      members_->peers().copier().post(next, piece, running_->binding->workers, running_->unlocker);
      next += piece.size();
    }
  }
  // Ranks that have joined at different times share different memory.
  return posting.on_board == nullptr || posting.board != &board ? Bytes()
                                                                : Bytes(posting.on_board->data, size);
}

}  // namespace tutti::core

// The express path for a small blocking send or receive.
#include "engine/message/messages.hpp"
#include "engine/message/offer.hpp"

namespace tutti::core {

bool Messages::run_express(Request& request, const WaitPolicy& patience, const Mutex& engine) {
  const Call& call = request.call;
  if (call.peer < 0 || call.buffers > 1) return false;
  Peers& peers = members_.peers();
  Member& member = members_[call.peer];
  const std::uint64_t size = call.longest_share * call.shape.element_size;
  const std::uint32_t whole_offer = kind_and_call(Kind::offer, type_and_content(call.shape) | charged);
  if (call.shape.operation == Operation::send) {
    SharedMemoryLink* link = peers.shared_link(member.job_rank);
    std::int64_t& credit = member.credit[index_of(CreditPool::messages)];
    if (link == nullptr || credit <= 0 || size > short_limit ||
        !peers.copier().send_copy(member.job_rank, *link,
                                  {whole_offer, size, member.context_id, member.messages_sent,
                                   static_cast<std::uint32_t>(call.tag), static_cast<std::uint32_t>(size)},
                                  {call.pieces.front().in, size}, CopyStrategy::Direction::one_way)) {
      return false;
    }
    ++member.messages_sent;
    ++peers.messages(member.job_rank).sent;
    credit -= Members::cost(size);
  } else {
    Frame frame;
    const Header& offer = frame.header;
    if (!offers_.empty() || !peers.await_frame(member.job_rank, size, frame, patience, engine) ||
        offer.kind_and_call != whole_offer || offer.context_id != members_[members_.self()].context_id ||
        !matches(request, call.peer, offer) || frame.size > size || frame.size != offer.extent ||
        (frame.size != size && frame.size % unit_of(call.shape) != 0)) {
      return false;
    }
    copy_bytes(call.pieces.front().out, frame.data, frame.size);
    peers.network().link(member.job_rank)->pop();
    ++peers.messages(member.job_rank).arrived;
    request.transfer = {.peer = call.peer, .tag = static_cast<int>(offer.tag), .size = frame.size};
    members_.repay(call.peer, CreditPool::messages, frame.size);
  }
  peers.touch(member.job_rank);
  peers.flush();
  return true;
}

}  // namespace tutti::core

// The express path: a short cut for small blocking calls whose plan is one exchange. It keeps no state for
// steps, and reads messages where they arrive.
//
// It takes nothing from a link until every message is there. So whenever anything is unusual or slow it can
// stop, and the general engine runs the call as if it had made those sends itself.
#include "engine/collective/collectives.hpp"

namespace tutti::core {

bool Collectives::run_express(Request& request, const WaitPolicy& patience, const Mutex& engine) {
  const Call& call = request.call;
  if (paused_) return false;
  try {
    bound_ = &call.binder->bind(call);
  } catch (const Error&) {
    return false;  // The general engine will be refused too.
  }
  const Binding* binding = bound_;
  if (!binding->express || binding->internal_call != nullptr || unexpected_count_ > 0) {
    if (binding->plan != nullptr) return false;
    running_.history.add(*std::exchange(bound_, nullptr), call);
    leave_to_candidate(request, *binding);
    return true;
  }
  const Express& express = *binding->plan->express;
  Peers& peers = members_.peers();
  const auto bytes = static_cast<std::uint32_t>(call.longest_share * binding->element_size);
  Header header{kind_and_call(Kind::slice, binding->signature.call),
                binding->signature.extent,
                0,
                running_.history.sequence() + 1,
                0,
                bytes};

  const auto direction =
      express.receives.empty() ? CopyStrategy::Direction::one_way : CopyStrategy::Direction::exchange;
  for (const Express::Message& message : express.sends) {
    Member& member = members_[message.peer];
    SharedMemoryLink* link = peers.shared_link(member.job_rank);
    std::int64_t& credit = member.credit[index_of(CreditPool::collectives)];
    const Bytes data(message.share == Express::none ? nullptr : call.pieces[message.share].in, bytes);
    header.context_id = member.context_id;
    if (link == nullptr || credit <= 0 ||
        !peers.copier().send_copy(member.job_rank, *link, header, data, direction))
      return false;
    credit -= Members::cost(bytes);
    peers.touch(member.job_rank);
    ++running_.sends_made;
  }

  // This rank's own block needs no message, and copying it again would do no harm.
  const bool copies_own = express.inputs.size() == 1 && express.inputs.front() == Express::none;
  if (copies_own && call.pieces[express.output_share].out != call.pieces[express.input_share].in)
    copy_bytes(call.pieces[express.output_share].out, call.pieces[express.input_share].in, bytes);

  header.context_id = members_[members_.self()].context_id;
  if (express_inputs_.size() < 2 * express.receives.size() + 1) [[unlikely]]
    express_inputs_.resize(2 * express.receives.size() + 1);
  const std::byte** arrived = express_inputs_.data();
  for (const Express::Message& message : express.receives) {
    Frame frame;
    if (!peers.await_frame(members_[message.peer].job_rank, bytes, frame, patience, engine) ||
        frame.size != bytes || std::memcmp(&frame.header, &header, sizeof header) != 0) {
      return false;
    }
    *arrived++ = frame.data;
  }
  const std::byte** inputs = std::exchange(arrived, express_inputs_.data());

  if (express.output_share != Express::none && !copies_own) {
    for (std::size_t i = 0; i < express.inputs.size(); ++i) {
      inputs[i] = express.inputs[i] == Express::none ? call.pieces[express.input_share].in
                                                     : arrived[express.inputs[i]];
    }
    std::byte* out = call.pieces[express.output_share].out;
    if (express.inputs.size() > 1) {
      binding->kernel({{inputs, express.inputs.size()}, call.longest_share, out});
    } else if (out != inputs[0]) {
      copy_bytes(out, inputs[0], bytes);
    }
  }
  for (const Express::Message& message : express.receives) {
    const Rank peer = members_[message.peer].job_rank;
    if (message.to_output) copy_bytes(call.pieces[message.share].out, *arrived, bytes);
    ++arrived;
    peers.network().link(peer)->pop();
    peers.touch(peer);
    members_[message.peer].heard_in = header.sequence;
    members_.repay(message.peer, CreditPool::collectives, bytes);
  }
  running_.history.add(*binding, call);
  bound_ = nullptr;
  running_.sends_made = 0;
  peers.flush();
  if (binding->timed) [[unlikely]]
    call.binder->finish();
  return true;
}

}  // namespace tutti::core

#include "engine/express.hpp"

#include <sched.h>

#include <algorithm>

#include "engine/endpoint.hpp"

namespace tutti::core {

using Action = Flow::Action;

std::optional<Express> Express::from(const Flow& flow) {
  const auto is_whole = [](const Flow::Value& value) { return value.end - value.begin == ticks_per_share; };
  if (!std::ranges::all_of(flow.values, is_whole)) return std::nullopt;
  Express express;
  for (const Flow::Step& step : flow.steps) {
    const auto operands = flow.operands_of(step);
    const Flow::Value* first = operands.empty() ? nullptr : &flow.values[operands.front()];
    if (express.output_share != none || step.action == Action::fence) return std::nullopt;
    if (step.action == Action::send || step.action == Action::receive) {
      const bool sends = step.action == Action::send;
      if (std::ssize(operands) != std::min(flow.role.shares(), 1) || step.ordinal > 0 ||
          (sends && !express.receives.empty()))
        return std::nullopt;
      (sends ? express.sends : express.receives)
          .push_back({step.peer, first == nullptr ? none : first->share,
                      first != nullptr && first->home == Flow::Home::output});
      continue;
    }
    if (flow.values[step.result].home != Flow::Home::output) return std::nullopt;
    express.output_share = flow.values[step.result].share;
    for (const int operand : operands) {
      const Flow::Value& value = flow.values[operand];
      if (value.producer < 0 && express.input_share != none) return std::nullopt;
      if (value.producer < 0) express.input_share = value.share;
      express.inputs.push_back(value.producer < 0 ? none
                                                  : value.producer - static_cast<int>(express.sends.size()));
    }
  }
  return express;
}

bool await_frame(Peers& peers, Rank peer, std::size_t bytes, Frame& frame, const Patience& patience,
                 const Mutex& engine) {
  Link* link = peers.shared_link(peer);
  bool given_up = link == nullptr;
  wait_until(
      patience, [&] { return given_up || link->peek_for(bytes, frame) ? Progress::done : Progress::none; },
      [&](Rest how) {
        // Only now, since it fences, and nearly always the peers are awake.
        peers.flush();
        given_up = how == Rest::sleep || engine.is_contended();
        if (how == Rest::yield) sched_yield();
      });
  return !given_up && frame.data != nullptr && frame.reference == 0;
}

bool Collectives::run_express(Request& request, const Patience& patience, const Mutex& engine) {
  const Call& call = request.call;
  if (paused_) return false;
  try {
    bound_ = &call.binder->bind(call);
  } catch (const Error&) {
    return false;  // The general engine will be refused too.
  }
  const Binding* binding = bound_;
  if (!binding->express || binding->errand != nullptr || early_count_ > 0) {
    if (binding->plan != nullptr) return false;
    count(*std::exchange(bound_, nullptr), call);
    leave_to_candidate(request, *binding);
    return true;
  }
  const Express& express = *binding->plan->express;
  Peers& peers = members_.peers();
  const auto bytes = static_cast<std::uint32_t>(call.longest_share * binding->element_size);
  Header header{kind_and_call(Kind::slice, binding->signature.call),
                binding->signature.extent,
                0,
                running_.sequence + 1,
                0,
                bytes};

  const auto course = express.receives.empty() ? Porter::Course::one_way : Porter::Course::exchange;
  for (const Express::Message& message : express.sends) {
    Member& member = members_[message.peer];
    Link* link = peers.shared_link(member.job_rank);
    std::int64_t& credit = member.credit[index_of(Lane::collectives)];
    const Bytes data(message.share == Express::none ? nullptr : call.pieces[message.share].in, bytes);
    header.channel = member.channel;
    if (link == nullptr || credit <= 0 ||
        !peers.porter().send_copy(member.job_rank, *link, header, data, course))
      return false;
    credit -= Members::cost(bytes);
    peers.touch(member.job_rank);
    ++running_.sends_made;
  }

  // This rank's own block needs no message, and copying it again would do no harm.
  const bool copies_own = express.inputs.size() == 1 && express.inputs.front() == Express::none;
  if (copies_own && call.pieces[express.output_share].out != call.pieces[express.input_share].in)
    copy_bytes(call.pieces[express.output_share].out, call.pieces[express.input_share].in, bytes);

  header.channel = members_[members_.self()].channel;
  if (express_inputs_.size() < 2 * express.receives.size() + 1) [[unlikely]]
    express_inputs_.resize(2 * express.receives.size() + 1);
  const std::byte** arrived = express_inputs_.data();
  for (const Express::Message& message : express.receives) {
    Frame frame;
    if (!await_frame(peers, members_[message.peer].job_rank, bytes, frame, patience, engine) ||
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
    members_.repay(message.peer, Lane::collectives, bytes);
  }
  count(*binding, call);
  bound_ = nullptr;
  running_.sends_made = 0;
  peers.flush();
  if (binding->timed) [[unlikely]]
    call.binder->finish();
  return true;
}

}  // namespace tutti::core

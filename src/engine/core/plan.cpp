#include "engine/core/plan.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tutti::core {

using Action = Flow::Action;

Plan::Plan(Flow from, const Layout& layout, Rank self)
    : flow(std::move(from)), successors(flow), source_of(layout.ranks(), -1) {
  for (int index = 0; index < std::ssize(flow.steps); ++index) {
    Step& step = steps.emplace_back(Step{flow.steps[index]});
    step.waits = successors.waits()[index];
    step.operands = flow.operands_of(step);
    step.successors = successors.of(index);
    most_operands = std::max(most_operands, step.operands.size());
    if (step.waits == 0) first_steps.push_back(index);
    if (step.ordinal > UINT16_MAX)
      fail(Status::unsupported, "the algorithm sends one peer too many messages");
    if (step.action != Action::receive) continue;
    int& source = source_of[step.peer];
    if (source < 0) {
      source = static_cast<int>(sources.size());
      sources.push_back({step.peer, {}});
    }
    std::vector<int>& receives = sources[source].receives;
    receives.resize(std::max<std::size_t>(receives.size(), step.ordinal + 1));
    receives[step.ordinal] = index;
    step.source = source;
    step.lands = std::ranges::all_of(
        step.operands, [&](int value) { return flow.values[value].storage == Flow::Storage::output; });
  }
  find_messages();
  find_postings(layout, self);
  find_feeds();
  const auto is_near = [&](const Step& step) {
    return step.peer < 0 || layout.host_of(step.peer) == layout.host_of(self);
  };
  for (Step& send : steps) {
    if (send.action != Action::send || is_near(send)) continue;
    send.leaves_host = true;
    for (const int operand : send.operands) {
      const int producer = flow.values[operand].producer;
      if (producer >= 0 && steps[producer].action == Action::reduce) steps[producer].leaves_host = true;
    }
  }
  if (std::ranges::all_of(steps, is_near)) flat = FlatPlan::from(flow, successors);
}

void Plan::find_messages() {
  // The spans below stay valid, since no step has more messages than operands.
  messages_.reserve(flow.operands.size());
  std::vector<int> last_reader(steps.size(), -1);
  for (int index = 0; index < std::ssize(steps); ++index) {
    Step& step = steps[index];
    if (step.action == Action::receive) continue;
    const std::size_t first = messages_.size();
    for (const int operand : step.operands) {
      const Flow::Value& value = flow.values[operand];
      if (value.producer < 0) continue;
      if (value.storage != Flow::Storage::message) {
        ++steps[value.producer].result_readers;
      } else if (std::exchange(last_reader[value.producer], index) != index) {
        messages_.push_back(value.producer);
        ++steps[value.producer].readers;
        steps[value.producer].forwarded |= step.action == Action::send;
      }
    }
    step.messages = std::span(messages_).subspan(first);
  }
}

void Plan::find_postings(const Layout& layout, Rank self) {
  for (auto first = steps.begin(); first != steps.end();) {
    const auto last = std::find_if_not(first + 1, steps.end(), [](const Step& step) { return step.repeats; });
    const auto is_near = [&](const Step& step) {
      return step.action == Action::send && layout.host_of(step.peer) == layout.host_of(self);
    };
    if (const auto near = std::count_if(first, last, is_near); near > 1) {
      for (Step& step : std::span(first, last)) {
        if (is_near(step)) step.posting = static_cast<int>(posting_sends.size());
      }
      posting_sends.push_back(static_cast<int>(near));
    }
    first = last;
  }
}

void Plan::find_feeds() {
  for (Step& step : steps) {
    if (step.action != Action::reduce) continue;
    const auto fed = std::ranges::find_if(step.successors, [&](int index) {
      const Step& send = steps[index];
      return send.action == Action::send && send.waits == 1 && send.operands.size() == 1 &&
             send.operands[0] == step.result;
    });
    if (fed == step.successors.end()) continue;
    step.feeds = *fed;
    --step.result_readers;
  }
}

}  // namespace tutti::core

#include "schedule/traffic.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"

namespace tutti::core {

using Action = Flow::Action;

Traffic::Traffic(std::vector<Flow> flows) : flows_(std::move(flows)) {
  // For each rank: sender, ordinal and step of what is sent to it, and of what it receives.
  using End = std::tuple<Rank, int, int>;
  std::vector<std::vector<End>> sent(flows_.size());
  std::vector<std::vector<End>> received(flows_.size());
  for (Rank rank = 0; rank < ranks(); ++rank) {
    const std::vector<Flow::Step>& steps = flows_[rank].steps;
    successors_.emplace_back(flows_[rank]);
    partners_.emplace_back(steps.size(), -1);
    for (int index = 0; index < std::ssize(steps); ++index) {
      const Flow::Step& step = steps[index];
      if (step.action > Action::receive) continue;
      if (step.peer < 0 || step.peer >= ranks() || step.peer == rank) {
        fail(Status::internal, "rank {} exchanges a message with rank {}, which cannot be", rank, step.peer);
      }
      if (step.action == Action::send) sent[step.peer].emplace_back(rank, step.ordinal, index);
      if (step.action == Action::receive) received[rank].emplace_back(step.peer, step.ordinal, index);
    }
  }
  for (Rank rank = 0; rank < ranks(); ++rank) {
    std::ranges::sort(sent[rank]);
    std::ranges::sort(received[rank]);
    sent[rank].emplace_back(ranks(), 0, 0);
    received[rank].emplace_back(ranks(), 0, 0);
    for (std::size_t i = 0; i + 1 < std::max(sent[rank].size(), received[rank].size()); ++i) {
      const auto [sender, sent_ordinal, send] = sent[rank][i];
      const auto [source, ordinal, receive] = received[rank][i];
      if (sender < source)
        fail(Status::internal, "rank {} never receives a message of rank {}", rank, sender);
      if (sender > source)
        fail(Status::internal, "rank {} never sends a message that rank {} awaits", source, rank);
      partners_[sender][send] = receive;
      partners_[rank][receive] = send;
    }
  }
}

std::vector<Traffic::Place> Traffic::in_order() const {
  std::vector<std::vector<int>> waits;
  std::vector<Place> order;
  for (Rank rank = 0; rank < ranks(); ++rank) {
    waits.push_back(successors(rank).waits());
    for (int step = 0; step < std::ssize(waits[rank]); ++step) {
      if (waits[rank][step] == 0) order.push_back({rank, step});
    }
  }
  const auto release = [&](Rank rank, int step) {
    if (--waits[rank][step] == 0) order.push_back({rank, step});
  };
  for (std::size_t next = 0; next < order.size(); ++next) {
    const auto [rank, step] = order[next];
    if (const Flow::Step& done = flow(rank).steps[step]; done.action == Action::send)
      release(done.peer, partner(rank, step));
    for (const int successor : successors(rank).of(step)) release(rank, successor);
  }
  for (Rank rank = 0; rank < ranks(); ++rank) {
    const auto stuck = std::ranges::find_if(waits[rank], [](int left) { return left > 0; });
    if (stuck != waits[rank].end()) {
      fail(Status::internal, "deadlock: step {} of rank {} can never run", stuck - waits[rank].begin(), rank);
    }
  }
  return order;
}

}  // namespace tutti::core

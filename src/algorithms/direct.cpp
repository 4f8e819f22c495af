// No rank passes another's data on. So every sum is one reduction of all inputs, in the group's order.
#include <algorithm>

#include "algorithms/algorithms.hpp"

namespace tutti::core {
namespace {

void reduce_from_all(Schedule& s, const Group& g, const Block& block) {
  std::vector<Block> inputs;
  for (const Rank rank : g) inputs.push_back(rank == g.self() ? block : s.receive_new(rank, block));
  s.reduce(block, std::move(inputs));
}

}  // namespace

/// Each block goes straight to its owner. p-1 messages, n(p-1)/p bytes.
void direct_reduce_scatter(Schedule& s, const Group& g, const Blocks& data) {
  for (const Rank peer : g.others()) s.send(peer, data.of(peer));
  reduce_from_all(s, g, data.of(g.self()));
}

/// Each rank gives its block to all. p-1 messages, n(p-1)/p bytes.
void direct_allgather(Schedule& s, const Group& g, const Blocks& data) {
  s.share(g.others(), data.of(g.self()));
  for (const Rank peer : g.others()) s.receive(peer, data.of(peer));
}

/// Every rank gets every vector and sums them itself. One wait, n(p-1) bytes.
void one_shot_allreduce(Schedule& s, const Group& g, const Block& data) {
  s.share(g.others(), data);
  reduce_from_all(s, g, data);
}

/// Every fourth rank sums one part and gives it to all. The messages are a quarter as many as if each did.
void multi_leader_allreduce(Schedule& s, const Group& g, const Block& data) {
  const Group leaders = g.range(0, leaders_among(g.size()), ranks_per_leader);
  const auto part_of = [&](Rank leader) { return data.part(leaders.index_of(leader), leaders.size()); };
  std::vector<Rank> others;
  std::ranges::copy_if(g.others(), std::back_inserter(others),
                       [&](Rank rank) { return leaders.index_of(rank) >= 0; });
  for (const Rank leader : others) s.send(leader, part_of(leader));
  if (leaders.has_self()) {
    reduce_from_all(s, g, part_of(g.self()));
    s.share(g.others(), part_of(g.self()));
  }
  for (const Rank leader : others) s.receive(leader, part_of(leader));
}

/// The root sends to each rank. p-1 messages, n(p-1) bytes.
void linear_broadcast(Schedule& s, const Group& g, const Block& data, Rank root) {
  if (g.self() == root) {
    s.share(g.others(), data);
  } else {
    s.receive(root, data);
  }
}

/// The root sums every rank's vector. p-1 messages, n(p-1) bytes.
void linear_reduce(Schedule& s, const Group& g, const Block& data, Rank root) {
  if (g.self() == root) {
    reduce_from_all(s, g, data);
  } else {
    s.send(root, data);
  }
}

/// Each rank sends its block to the root. p-1 messages, n(p-1)/p bytes.
void linear_gather(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  if (g.self() == root) {
    for (const Rank peer : g.others()) s.receive(peer, data.of(peer));
  } else {
    s.send(root, data.of(g.self()));
  }
}

/// The root calls on one rank at a time, and on the next once the head of that one's block has come, so it is
/// never flooded (Open MPI). 3(p-1) messages, n(p-1)/p bytes.
void linear_sync_gather(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  const Blocks head = data.part(0, 2);
  const Blocks tail = data.part(1, 2);
  if (g.self() != root) {
    const Schedule::Event called = s.await(root);
    s.send(root, head.of(g.self()), called);
    s.send(root, tail.of(g.self()), called);
    return;
  }
  Schedule::Event answered = Schedule::start;
  for (const Rank peer : g.others()) {
    s.signal(peer, answered);
    answered = s.receive(peer, head.of(peer));
    s.receive(peer, tail.of(peer));
  }
}

/// The root sends each rank its block. p-1 messages, n(p-1)/p bytes.
void linear_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  if (g.self() == root) {
    for (const Rank peer : g.others()) s.send(peer, data.of(peer));
  } else {
    s.receive(root, data.of(g.self()));
  }
}

/// The same, with a cap on the messages in flight.
void capped_scatter(Schedule& s, const Group& g, const Blocks& data, Rank root) {
  if (g.self() == root) {
    capped_sends(s, g.others(), data);
  } else {
    s.receive(root, data.of(g.self()));
  }
}

/// Sends each peer its block, when the send that is max_transfers before it has ended.
void capped_sends(Schedule& s, const Group& peers, const Blocks& data) {
  const int cap = s.parameters().max_transfers > 0 ? s.parameters().max_transfers : default_max_transfers;
  std::vector<Schedule::Event> sends;
  sends.reserve(peers.size());
  for (int i = 0; i < peers.size(); ++i)
    sends.push_back(s.send(peers.at(i), data.of(peers.at(i)), i < cap ? Schedule::start : sends[i - cap]));
}

}  // namespace tutti::core

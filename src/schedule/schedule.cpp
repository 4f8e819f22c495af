#include "schedule/schedule.hpp"

namespace tutti::core {

Schedule::Event Schedule::add(Step step) {
  steps_.push_back(std::move(step));
  return {static_cast<int>(steps_.size()) - 1};
}

Schedule::Event Schedule::send(Rank peer, const Block& block, Event after) {
  return add({Verb::send, peer, block, {}, after});
}

Schedule::Event Schedule::receive(Rank peer, const Block& block) { return add({Verb::receive, peer, block}); }

void Schedule::share(const Group& peers, const Block& block) {
  for (int i = 0; i < peers.size(); ++i) add({Verb::send, peers.at(i), block, {}, start, i > 0});
}

void Schedule::copy(const Block& to, const Block& from) { add({Verb::copy, -1, to, {from}}); }

void Schedule::reduce(const Block& to, std::vector<Block> inputs) {
  const Verb verb = inputs.size() == 1 ? Verb::copy : Verb::reduce;
  add({verb, -1, to, std::move(inputs)});
}

Block Schedule::receive_new(Rank peer, const Block& like) {
  Block block = temporary(like);
  receive(peer, block);
  return block;
}

}  // namespace tutti::core

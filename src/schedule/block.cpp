#include "schedule/block.hpp"

namespace tutti::core {

Block Block::part(int index, int parts) const {
  Block result = *this;
  for (Stretch& stretch : result.stretches_) {
    const std::int64_t length = stretch.end - stretch.begin;
    stretch.end = stretch.begin + static_cast<Tick>(length * (index + 1) / parts);
    stretch.begin += static_cast<Tick>(length * index / parts);
  }
  return result;
}

Block Block::in_space(int space) const {
  Block result = *this;
  for (Stretch& stretch : result.stretches_) stretch.space = space;
  return result;
}

Block& Block::operator+=(const Block& other) {
  for (const Stretch& next : other.stretches_) {
    Stretch* last = stretches_.empty() ? nullptr : &stretches_.back();
    if (last != nullptr && last->space == next.space && last->share == next.share &&
        last->end == next.begin) {
      last->end = next.end;
    } else {
      stretches_.push_back(next);
    }
  }
  return *this;
}

Block Blocks::of(const Group& ranks) const {
  Block all;
  for (const Rank rank : ranks) all += of(rank);
  return all;
}

Blocks Blocks::part(int index, int parts) const {
  return Blocks(
      [block_of = block_of_, index, parts](Rank rank) { return block_of(rank).part(index, parts); });
}

Blocks cut(const Block& block, const Group& among) {
  return Blocks([block, among](Rank rank) { return block.part(among.index_of(rank), among.size()); });
}

}  // namespace tutti::core

// Symbolic pieces of a call's data.
//
// A call's data is made of shares: the whole vector for an allreduce, one share per rank for an allgather,
// one per rank and direction for an alltoall. A block is a list of stretches of shares. Stretches are
// fractions, so one schedule serves every count.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "schedule/group.hpp"

namespace tutti::core {

/// A position within a share.
using Tick = std::uint32_t;
inline constexpr Tick ticks_per_share = Tick{1} << 31;

/// The element at `tick` of `count`, which is at most 2^32.
constexpr std::uint64_t element_at(Tick tick, std::uint64_t count) {
  return (count * tick + ticks_per_share / 2) / ticks_per_share;
}

struct Stretch {
  int space = 0;  ///< Zero is the caller's data; each temporary has a space of its own.
  int share = 0;
  Tick begin = 0;
  Tick end = ticks_per_share;
};

class Block {
 public:
  Block() = default;
  explicit Block(Stretch stretch) : stretches_{stretch} {}

  /// The `index`th of `parts` even parts, taken of each stretch.
  [[nodiscard]] Block part(int index, int parts) const;
  /// The same shape in another space.
  [[nodiscard]] Block in_space(int space) const;

  /// Appends. A message carries its stretches in order, so sender and receiver must add them alike.
  Block& operator+=(const Block& other);
  friend Block operator+(Block a, const Block& b) { return a += b; }

  [[nodiscard]] bool empty() const { return stretches_.empty(); }
  [[nodiscard]] const std::vector<Stretch>& stretches() const { return stretches_; }

 private:
  std::vector<Stretch> stretches_;
};

/// A block for each rank.
class Blocks {
 public:
  explicit Blocks(std::function<Block(Rank)> block_of) : block_of_(std::move(block_of)) {}

  [[nodiscard]] Block of(Rank rank) const { return block_of_(rank); }
  /// The members' blocks, in the group's order.
  [[nodiscard]] Block of(const Group& ranks) const;
  /// That part of each block.
  [[nodiscard]] Blocks part(int index, int parts) const;

 private:
  std::function<Block(Rank)> block_of_;
};

/// Divides `block` evenly among the members.
Blocks cut(const Block& block, const Group& among);

}  // namespace tutti::core

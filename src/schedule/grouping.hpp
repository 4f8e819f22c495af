// A division of a communicator into equal groups, which all run the same collective at once.
#pragma once

#include <vector>

#include "base/error.hpp"
#include "base/types.hpp"

namespace tutti::core {

/// Each run of size x stride ranks holds `stride` interleaved groups.
struct Grouping {
  int size = 1;
  int stride = 1;

  static Grouping checked(int size, int stride, int ranks) {
    if (size < 1 || ranks % size != 0)
      fail(Status::argument, "group_size is {}, which does not divide the {} ranks", size, ranks);
    if (stride < 1 || ranks / size % stride != 0) {
      fail(Status::argument, "group_stride is {}, which does not divide the {} groups of {} ranks", stride,
           ranks / size, size);
    }
    return {size, stride};
  }

  /// A rank's place in its group.
  [[nodiscard]] int index_of(Rank rank) const { return rank / stride % size; }
  /// The member at `index` of the group that `rank` is in.
  [[nodiscard]] Rank member(Rank rank, int index) const { return rank + (index - index_of(rank)) * stride; }

  [[nodiscard]] std::vector<Rank> members(Rank rank) const {
    std::vector<Rank> ranks(size);
    for (int index = 0; index < size; ++index) ranks[index] = member(rank, index);
    return ranks;
  }

  bool operator==(const Grouping&) const = default;
};

}  // namespace tutti::core

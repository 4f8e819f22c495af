// An ordered view of ranks, as seen by the rank whose schedule is being written.
#pragma once

#include <memory>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

/// Cheap to copy.
class Group {
 public:
  /// `self` need not be a member.
  Group(std::vector<Rank> members, Rank self);
  /// Ranks 0 to size - 1.
  static Group all(int size, Rank self);

  [[nodiscard]] int size() const { return static_cast<int>(table_->members.size()); }
  [[nodiscard]] Rank self() const { return self_; }
  /// Negative for a rank that is no member.
  [[nodiscard]] int index_of(Rank rank) const;
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] bool has_self() const { return index_ >= 0; }

  /// Indices wrap round, in both directions.
  [[nodiscard]] Rank at(int index) const {
    return table_->members[static_cast<std::size_t>((index % size() + size()) % size())];
  }
  [[nodiscard]] Rank peer(int offset) const { return at(index_ + offset); }

  /// `count` members, `step` apart, from index `first` on.
  [[nodiscard]] Group range(int first, int count, int step = 1) const;
  [[nodiscard]] Group reversed() const { return range(-1, size(), -1); }
  [[nodiscard]] Group starting_at(Rank rank) const { return range(index_of(rank), size()); }
  /// All but `self`, from the next one on: when every member talks to these in turn, no two pick the same.
  [[nodiscard]] Group others() const { return range(index_ + 1, size() - 1); }

  [[nodiscard]] std::vector<Rank>::const_iterator begin() const { return table_->members.begin(); }
  [[nodiscard]] std::vector<Rank>::const_iterator end() const { return table_->members.end(); }

 private:
  struct Table {
    std::vector<Rank> members;
    mutable std::vector<int> indices;  ///< By rank; filled on first use.
  };

  std::shared_ptr<const Table> table_;
  Rank self_;
  int index_;
};

}  // namespace tutti::core

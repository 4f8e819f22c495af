#include "schedule/group.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core {

Group::Group(std::vector<Rank> members, Rank self) : self_(self) {
  const auto found = std::ranges::find(members, self);
  index_ = found == members.end() ? -1 : static_cast<int>(found - members.begin());
  table_ = std::make_shared<const Table>(Table{std::move(members), {}});
}

Group Group::all(int size, Rank self) {
  std::vector<Rank> members(static_cast<std::size_t>(size));
  std::iota(members.begin(), members.end(), 0);
  return {std::move(members), self};
}

int Group::index_of(Rank rank) const {
  std::vector<int>& indices = table_->indices;
  if (indices.empty() && size() > 0) {
    indices.assign(static_cast<std::size_t>(std::ranges::max(table_->members)) + 1, -1);
    for (int index = 0; index < size(); ++index) indices[static_cast<std::size_t>(at(index))] = index;
  }
  return rank >= 0 && rank < static_cast<Rank>(indices.size()) ? indices[static_cast<std::size_t>(rank)] : -1;
}

Group Group::range(int first, int count, int step) const {
  std::vector<Rank> members(static_cast<std::size_t>(std::max(count, 0)));
  for (int i = 0; i < count; ++i) members[static_cast<std::size_t>(i)] = at(first + i * step);
  return {std::move(members), self_};
}

}  // namespace tutti::core

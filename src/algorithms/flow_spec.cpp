#include "algorithms/flow_spec.hpp"

#include "schedule/placement.hpp"

namespace tutti::core {

Flow FlowSpec::flow(const Layout& layout, Rank rank) const {
  const Grouping groups = grouping_of(layout);
  const auto schedule_of = [&](Rank member) {
    const Role role{algorithm->pattern, groups.size, groups.index_of(member), root};
    const Layout group = groups.size == layout.ranks() ? layout : layout.of(groups.members(member));
    return write_schedule(*algorithm, role, rank_map ? rank_map->layout : group, parameters,
                          rank_map ? rank_map->order : std::span<const Rank>(),
                          algorithm->is(nested) ? std::make_shared<const SumOrder>(group, nesting) : nullptr);
  };
  return {place(schedule_of, groups, rank, reach), in_place};
}

Traffic FlowSpec::traffic(const Layout& layout) const {
  std::vector<Flow> flows;
  flows.reserve(layout.ranks());
  for (Rank rank = 0; rank < layout.ranks(); ++rank) flows.push_back(flow(layout, rank));
  return Traffic(std::move(flows));
}

}  // namespace tutti::core

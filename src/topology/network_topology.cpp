#include "topology/network_topology.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core {

NetworkTopology NetworkTopology::of(std::span<const int> hosts) const {
  NetworkTopology part = without_racks();
  std::vector<int> numbers(uplinks.size(), -1);
  for (const int host : racks.empty() ? std::span<const int>() : hosts) {
    int& number = numbers[racks[host]];
    if (number < 0) {
      number = static_cast<int>(part.uplinks.size());
      part.uplinks.push_back(uplinks[racks[host]]);
    }
    part.racks.push_back(number);
  }
  part.site_latency = site_latency;
  return part.uplinks.size() > 1 ? part : without_racks();
}

RankMap::RankMap(const Layout& actual, const NetworkTopology& topology, bool by_racks)
    : order(actual.ranks()), layout(actual) {
  const auto place = [&](Rank rank) {
    return Layout::Labels{topology.rack_of(actual.host_of(rank)), actual.host_of(rank),
                          actual.domain_of(rank, Level::socket), actual.domain_of(rank, Level::numa)};
  };
  std::iota(order.begin(), order.end(), 0);
  if (by_racks) {
    std::vector<Layout::Labels> labels(order.size());
    std::ranges::transform(order, labels.begin(), place);
    layout = Layout(labels);
  }
  std::ranges::stable_sort(order, {}, place);
}

}  // namespace tutti::core

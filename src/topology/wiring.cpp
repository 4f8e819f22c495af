#include "topology/wiring.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core {

Wiring Wiring::of(std::span<const int> hosts) const {
  Wiring part = without_racks();
  std::vector<int> numbers(uplinks.size(), -1);
  for (const int host : racks.empty() ? std::span<const int>() : hosts) {
    int& number = numbers[racks[host]];
    if (number < 0) {
      number = static_cast<int>(part.uplinks.size());
      part.uplinks.push_back(uplinks[racks[host]]);
    }
    part.racks.push_back(number);
  }
  return part.uplinks.size() > 1 ? part : without_racks();
}

Seating::Seating(const Layout& actual, const Wiring& wiring, bool by_racks)
    : order(actual.ranks()), layout(actual) {
  const auto place = [&](Rank rank) {
    return Layout::Labels{wiring.rack_of(actual.host_of(rank)), actual.host_of(rank),
                          actual.domain_of(rank, Level::numa)};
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

#include "tuning/sites.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tutti::core {

SiteFinder::SiteFinder(int hosts) : sites_(hosts) { std::iota(sites_.begin(), sites_.end(), 0); }

std::vector<int> SiteFinder::next_targets() {
  const auto hosts = static_cast<int>(sites_.size());
  // Only very many sites need more, and then some stay divided.
  if (++probes_ > 3 * static_cast<int>(std::bit_width(sites_.size()))) return {};
  std::set<std::pair<int, int>> settled;
  for (const auto& [a, b] : far_hosts_) settled.insert(std::minmax(sites_[a], sites_[b]));
  std::vector<int> targets(hosts, -1);
  std::vector<bool> is_taken(hosts);
  for (int from = 0; from < hosts; ++from) {
    for (int step = 1; step < hosts && targets[from] < 0; ++step) {
      const int to = (from + step) % hosts;
      if (is_taken[to] || sites_[from] == sites_[to] ||
          !settled.insert(std::minmax(sites_[from], sites_[to])).second)
        continue;
      targets[from] = to;
      is_taken[to] = true;
    }
  }
  return std::ranges::max(targets) < 0 ? std::vector<int>() : targets;
}

void SiteFinder::take(int from, int to, double round_trip) {
  // About 700 km of fibre. No network within a building comes near it.
  constexpr double least_between_sites = 10e-3;
  if (round_trip >= least_between_sites) {
    far_hosts_.emplace_back(from, to);
    longest_round_trip_ = std::max(longest_round_trip_, round_trip);
    return;
  }
  const int kept = std::min(sites_[from], sites_[to]);
  const int joined = std::max(sites_[from], sites_[to]);
  std::ranges::replace(sites_, joined, kept);
}

}  // namespace tutti::core

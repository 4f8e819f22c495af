// Groups hosts into sites by their round trips, with few probes: hosts that are near a third are near each
// other.
#pragma once

#include <set>
#include <vector>

namespace tutti::core {

class SiteFinder {
 public:
  explicit SiteFinder(int hosts);

  /// For each host, the one to measure against, or a negative number. Each is measured against at most once.
  /// Empty when no probe could tell more.
  [[nodiscard]] std::vector<int> next_targets();
  void take(int from, int to, double round_trip);

  /// By host: the first host of its site.
  [[nodiscard]] const std::vector<int>& sites() const { return sites_; }
  /// Between sites. Zero if there is only one.
  [[nodiscard]] double longest_round_trip() const { return longest_round_trip_; }

 private:
  std::vector<int> sites_;
  std::vector<std::pair<int, int>> far_hosts_;
  double longest_round_trip_ = 0;
  int probes_ = 0;
};

}  // namespace tutti::core

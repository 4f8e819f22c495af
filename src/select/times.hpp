// The latest few timings of something, and estimates that an outlier does not move.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>

namespace tutti::core {

class Times {
 public:
  static constexpr int most = 8;

  void add(double seconds) { values_[added_++ % most] = seconds; }
  void clear() { added_ = 0; }

  [[nodiscard]] int count() const { return static_cast<int>(std::min<std::size_t>(added_, most)); }
  [[nodiscard]] std::span<const double> values() const { return std::span(values_).first(count()); }

  /// The mean without the largest, and of five or more also without the smallest. A second stall counts for
  /// little. Zero if there are none.
  [[nodiscard]] double typical() const {
    if (count() < 2) return count() == 0 ? 0 : values_[0];
    const auto order = sorted();
    const double cap = 2.5 * order.at((count() - 1) / 2);
    const int first = count() >= 5 ? 1 : 0;
    double sum = 0;
    for (int i = first; i < count() - 1; ++i) sum += std::min(order.at(i), cap);
    return sum / (count() - 1 - first);
  }

  /// Half the distance between the quartiles, as a share of the typical time.
  [[nodiscard]] double spread() const {
    if (count() < 3) return 0;
    const auto order = sorted();
    return (order[(3 * count() - 2) / 4] - order[count() / 4]) / 2 / typical();
  }

 private:
  [[nodiscard]] std::array<double, most> sorted() const {
    std::array<double, most> order = values_;
    std::fill(order.begin() + count(), order.end(), std::numeric_limits<double>::infinity());
    std::ranges::sort(order);
    return order;
  }

  std::array<double, most> values_{};
  std::size_t added_ = 0;
};

}  // namespace tutti::core

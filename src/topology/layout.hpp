// Which ranks share a host, as all ranks have agreed.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

class Layout {
 public:
  Layout() = default;
  /// Ranks with equal labels share a host. Hosts are numbered in the order of their lowest ranks.
  explicit Layout(std::span<const int> labels);
  /// Consecutive ranks fill a host before the next.
  static Layout even(int ranks, int ranks_per_host);

  [[nodiscard]] int ranks() const { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] int hosts() const { return host_count_; }
  [[nodiscard]] int host_of(Rank rank) const { return hosts_[static_cast<std::size_t>(rank)]; }
  /// The layout of a communicator made of `members`, in that order.
  [[nodiscard]] Layout of(std::span<const Rank> members) const;

 private:
  std::vector<int> hosts_;
  int host_count_ = 0;
};

/// Equal for two processes exactly when they share a kernel and a network namespace, and so can reach each
/// other's local sockets and loopback.
std::string machine_identity();

std::string host_name();

}  // namespace tutti::core

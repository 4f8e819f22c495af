// Which ranks are near each other, as all ranks have agreed.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

/// Each domain lies within one of the level before.
enum class Level : std::uint8_t { host, socket, numa, cache };
inline constexpr std::array all_levels{Level::host, Level::socket, Level::numa, Level::cache};

/// Cheap to copy.
class Layout {
 public:
  /// By level. Ranks share a domain if their labels are equal on that level and on those before it.
  using Labels = std::array<int, all_levels.size()>;

  explicit Layout(std::span<const Labels> ranks);
  /// With nothing known of the insides of hosts.
  explicit Layout(std::span<const int> hosts);
  /// Consecutive ranks fill a host before the next.
  static Layout even(int ranks, int ranks_per_host);

  [[nodiscard]] int ranks() const { return static_cast<int>(table_->domains.size()); }
  /// A level's domains are numbered through the whole layout, in the order of their lowest ranks.
  [[nodiscard]] int domain_of(Rank rank, Level level) const { return table_->domains[rank][index_of(level)]; }
  [[nodiscard]] int domains(Level level) const { return table_->counts[index_of(level)]; }
  [[nodiscard]] int host_of(Rank rank) const { return domain_of(rank, Level::host); }
  [[nodiscard]] int hosts() const { return domains(Level::host); }
  /// The first level on which there are several domains, unless each rank is alone in its own.
  [[nodiscard]] std::optional<Level> outermost_division() const {
    for (const Level level : all_levels) {
      if (domains(level) > 1) return domains(level) < ranks() ? std::optional(level) : std::nullopt;
    }
    return std::nullopt;
  }

  /// The layout of a communicator made of `members`, in that order.
  [[nodiscard]] Layout of(std::span<const Rank> members) const;

 private:
  struct Table {
    std::vector<Labels> domains;
    Labels counts{};
  };
  std::shared_ptr<const Table> table_;
};

/// Equal for two processes exactly when they share a kernel and a network namespace, and so can reach each
/// other's local sockets and loopback.
std::string machine_identity();

std::string host_name();

}  // namespace tutti::core

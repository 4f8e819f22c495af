// Which calls keep one order of adding while the tuner changes algorithms, and what that order depends on.
#pragma once

#include <optional>

#include "select/problem.hpp"
#include "topology/network_topology.hpp"

namespace tutti::core {

/// Up to here no sum waits for a survey, so none depends on one.
inline constexpr std::uint64_t largest_small_sum = 4 * KiB;

/// Whether the order of its inputs can show in a result. Nothing is known of the program's own operators.
bool has_rounding(const Problem& problem);
inline bool has_rounding_between_hosts(const Problem& problem) {
  return has_rounding(problem) && problem.where.layout.hosts() > 1;
}

/// Whether the settings let the bits of sums between hosts change from call to call.
bool may_reorder(const Settings& settings);

/// Whether only nested algorithms may serve the call, unless one is named. Elsewhere sums repeat for other
/// reasons: two inputs have one sum, an undivided host uses flat algorithms, and what is never tuned never
/// changes.
bool needs_nested(const Problem& problem, const Settings& settings);

/// Whether a nested algorithm adds by racks, which must then be known first.
bool follows_racks(const Problem& problem, const Settings& settings);

/// The same throughout a size class.
Nesting nesting_of(const Problem& problem);

/// Whether all inputs meet in one reduction, so that 16-bit floats can travel as they are.
bool sums_at_once(const Algorithm& algorithm, const Layout& layout, const Nesting& nesting);

/// The racks by which a communicator's large sums are added. They are fixed once, and only if surveys agree.
class RackVote {
 public:
  void add(const NetworkTopology& surveyed);
  /// Nothing if it takes another survey.
  [[nodiscard]] std::optional<NetworkTopology> result() const;

 private:
  std::vector<NetworkTopology> surveys_;
};

/// Equal for two communicators if the settings give the same bits on both. `racks` are those of large sums.
std::uint64_t sum_fingerprint(const Layout& layout, std::span<const int> racks, const Settings& settings,
                              bool left_to_candidate);

}  // namespace tutti::core

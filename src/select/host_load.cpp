// The constants are round figures for a server of today. Only the switch was measured, on a Zen 4.
#include "select/host_load.hpp"

#include <cmath>
#include <set>

#include "schedule/simulator.hpp"

namespace tutti::core {
namespace {

constexpr double context_switch = 2e-6;
constexpr double planning_a_step = 0.5e-6;
constexpr double making_a_link = 10e-6;
/// In ranks that copy at full speed.
constexpr double memory_bandwidth = 12;
constexpr double crossing_bandwidth = 6;
constexpr std::uint64_t usual_cache = 32 * MiB;

int waits_in(const Flow& flow) {
  // By step: how many waits it comes after. A step's edges come after those of the steps that it needs.
  std::vector<int> waits(flow.steps.size());
  int most = 0;
  for (const auto [before, after] : flow.edges) {
    const bool is_wait = flow.steps[before].action == Flow::Action::receive;
    waits[after] = std::max(waits[after], waits[before] + (is_wait ? 1 : 0));
    if (flow.steps[after].action == Flow::Action::send) most = std::max(most, waits[after]);
  }
  return most + 1;
}

}  // namespace

void HostLoad::add(const Flow& flow, Rank rank, double ranks) {
  std::set<Rank> peers;
  for (const Flow::Step& step : flow.steps) {
    if (step.action != Flow::Action::send) continue;
    peers.insert(step.peer);
    messages_ += ranks;
    length_ += ranks * flow.length_of(step);
  }
  steps_ += ranks * static_cast<double>(flow.steps.size());
  peers_ += ranks * static_cast<double>(peers.size());
  if (const std::optional<Level> level = where_.layout.outermost_division())
    crossing_ += ranks * length_across(flow, rank, where_.layout, *level);
  waits_ = std::max(waits_, waits_in(flow));
}

double HostLoad::seconds(const LinkCost& link, double share_bytes, const Choice& sliced) const {
  const Layout& layout = where_.layout;
  const double slices = std::max(std::ceil(share_bytes / static_cast<double>(sliced.slice_bytes)), 1.0);
  // A message is copied in and out.
  const double copying = 2 * length_ * share_bytes / link.bandwidth;
  double seconds = crossing_ * share_bytes / (crossing_bandwidth * link.bandwidth);
  if (2 * bytes_ * layout.ranks() > usual_cache * layout.domains(Level::cache))
    seconds = std::max(seconds, copying / (memory_bandwidth * layout.domains(Level::socket)));
  if (where_.ranks_per_core == 1) return seconds;
  // Each wait takes a turn of all ranks on the core.
  const double turns = waits_ * std::ceil(slices / sliced.slices_in_flight);
  const double work = (copying + 2 * messages_ * slices * link.overhead) / layout.ranks();
  return std::max(seconds, where_.ranks_per_core * (work + turns * context_switch));
}

double HostLoad::setup_seconds() const {
  return where_.ranks_per_core * (steps_ * planning_a_step + peers_ * making_a_link) / where_.layout.ranks();
}

}  // namespace tutti::core

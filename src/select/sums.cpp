#include "select/sums.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/record.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_votes = 8;
/// In doubtful surveys, of which a clear one is worth two. Busy hosts invent racks more often than they hide
/// them.
constexpr int votes_for_racks = 4;
constexpr int votes_for_none = 3;

/// The most vectors that enter one domain if each rank sums a block of all inputs.
double most_crossing(const Layout& layout, auto domain_of) {
  std::vector<int> sizes(layout.hosts());
  for (Rank rank = 0; rank < layout.ranks(); ++rank) ++sizes[domain_of(layout.host_of(rank))];
  double most = 0;
  for (const int size : sizes) most = std::max(most, 1.0 * size * (layout.ranks() - size) / layout.ranks());
  return most;
}

/// A partial sum of 16-bit floats has twice their bytes, so it pays only where it stands for over two inputs,
/// or saves many small messages.
bool is_cheaper_flat(const Problem& problem) {
  const Layout& layout = problem.where.layout;
  const auto ranks = static_cast<std::uint64_t>(layout.ranks());
  // Within a host, only a large call gains more from a hierarchy than converting costs.
  if (layout.hosts() == 1) return problem.bytes <= 64 * KiB || !problem.where.is_divided_host();
  const auto rack_of = [&](int host) { return problem.racks.empty() ? host : problem.racks[host]; };
  return (ranks <= 8 || std::bit_ceil(problem.bytes) / ranks >= 4 * KiB) &&
         most_crossing(layout, std::identity()) <= 2 && most_crossing(layout, rack_of) <= 2;
}

}  // namespace

bool has_rounding(const Problem& problem) {
  return reduces(problem.operation) &&
         (problem.op == Operator::user ||
          (is_float(problem.type) && !is_one_of(problem.op, Operator::min, Operator::max)));
}

bool may_reorder(const Settings& settings) {
  if (settings.deterministic) return false;
  if (settings.reorder != Switch::automatic) return settings.reorder == Switch::on;
  return is_one_of(settings.tuner, TunerChoice::star, TunerChoice::star_pruned);
}

bool needs_nested(const Problem& problem, const Settings& settings) {
  const bool keeps_order = problem.where.is_divided_host()
                               ? reduces(problem.operation)
                               : has_rounding_between_hosts(problem) && !may_reorder(settings);
  return keeps_order && !is_scan(problem.operation) && problem.where.layout.ranks() > 2 && !problem.grouped &&
         reach_of(settings) == 0 && !settings.deterministic;
}

bool follows_racks(const Problem& problem, const Settings& settings) {
  const bool can_survey =
      !problem.adds_no_waits || is_one_of(problem.operation, Operation::allreduce, Operation::reduce_scatter);
  return problem.bytes > largest_small_sum && problem.commutative && problem.where.layout.hosts() > 2 &&
         settings.tuner != TunerChoice::off && can_survey;
}

Nesting nesting_of(const Problem& problem) {
  if (!problem.commutative) return {Nesting::Kind::by_rank};
  if (is_float16(problem.type) && is_cheaper_flat(problem)) return {Nesting::Kind::flat};
  return {Nesting::Kind::by_place, {problem.racks.begin(), problem.racks.end()}};
}

bool sums_at_once(const Algorithm& algorithm, const Layout& layout, const Nesting& nesting) {
  return algorithm.is(flat) || layout.ranks() == 2 ||
         (algorithm.is(nested) && nesting.kind == Nesting::Kind::flat);
}

void RackVote::add(const NetworkTopology& surveyed) {
  if (surveys_.size() == most_votes) surveys_.erase(surveys_.begin());
  surveys_.push_back(surveyed);
}

std::optional<NetworkTopology> RackVote::result() const {
  if (surveys_.empty()) return std::nullopt;
  const NetworkTopology& latest = surveys_.back();
  // The kernels' round trips, which show sites, do not depend on how busy the hosts are.
  if (latest.site_latency > 0) return latest;
  std::map<std::vector<int>, int> tally;
  for (const NetworkTopology& survey : surveys_) tally[survey.racks] += survey.doubtful ? 1 : 2;
  const int votes = tally[latest.racks];
  const bool leads =
      std::ranges::count_if(tally, [&](const auto& entry) { return entry.second >= votes; }) == 1;
  if (leads && votes >= (latest.racks.empty() ? votes_for_none : votes_for_racks)) return latest;
  return surveys_.size() < most_votes ? std::nullopt : std::optional(latest.without_racks());
}

std::uint64_t sum_fingerprint(const Layout& layout, std::span<const int> racks, const Settings& settings,
                              bool left_to_candidate) {
  std::uint64_t hash = hash_number(layout.ranks(), settings.deterministic ? 1 : 2);
  const auto names_algorithms = [](const Rules& rules) {
    return std::ranges::any_of(rules, [](const std::vector<Rule>& own) { return !own.empty(); });
  };
  // Then slices and parameters matter too.
  if (names_algorithms(settings.rules) || names_algorithms(settings.scale_out_rules) ||
      settings.one_shot_limit || reach_of(settings) > 0)
    hash = hash_number(settings.agreed_hash(), hash);
  if (settings.deterministic || (layout.hosts() == 1 && !Locality{layout}.is_divided_host())) return hash;
  hash = hash_number(fingerprint_of(SumOrder(layout)), hash_number(left_to_candidate ? 1 : 0, hash));
  for (Rank rank = 0; rank < layout.ranks(); ++rank) hash = hash_number(layout.host_of(rank), hash);
  for (const int rack : racks) hash = hash_number(rack, hash);
  return hash;
}

}  // namespace tutti::core

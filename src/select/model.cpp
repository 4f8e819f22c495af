#include "select/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "base/message_sizes.hpp"
#include "schedule/simulator.hpp"
#include "select/sums.hpp"

namespace tutti::core {
namespace {

constexpr int most_simulated_ranks = 16;
/// The simulator's links queue without loss. Real streams on one link get in each other's way, by about this
/// much for each on the test network, once a call is too large for the queues to swallow.
constexpr double cost_of_a_stream = 0.02;
constexpr double most_streams = 8;
constexpr double queue_bytes = 256 * KiB;
/// Unlike a ring's, the streams of a nested algorithm meet at receivers, where long messages overflow the
/// queues. On the test network that costs more than this for each doubling, which only breaks ties.
constexpr double cost_of_a_longer_message = 0.01;
constexpr double harmless_message = 16 * KiB;

/// Counts the streams that share a link at one time. A fence ends a rank's streams.
class Streams {
 public:
  Streams(const Layout& layout, const NetworkTopology& topology) : layout_(layout), topology_(topology) {}

  void add(const Flow& flow, Rank rank) {
    const int here = layout_.host_of(rank);
    int phase = 0;
    bool has_data = false;
    bool is_paced = false;
    for (const Flow::Step& step : flow.steps) {
      if (step.action == Flow::Action::fence && std::exchange(has_data, false)) ++phase;
      if (step.action != Flow::Action::receive) continue;
      is_paced |= step.operand_count == 0 && phase > 0;
      const int there = layout_.host_of(step.peer);
      if (step.operand_count == 0 || there == here) continue;
      has_data = true;
      pairs_[{phase, here}].emplace(step.peer, rank);
      if (topology_.rack_of(here) != topology_.rack_of(there))
        pairs_[{phase, -1 - topology_.rack_of(here)}].emplace(step.peer, rank);
    }
    // Without signals, a rank that is ahead sends into the phase of one that is not.
    drifts_ |= phase > 0 && !is_paced;
  }

  [[nodiscard]] double most() const {
    std::size_t count = 1;
    for (const auto& [link, pairs] : pairs_) count = std::max(count, pairs.size());
    return static_cast<double>(count) + (drifts_ ? 1 : 0);
  }

 private:
  const Layout& layout_;
  const NetworkTopology& topology_;
  /// By phase and link: a host's, or below zero a rack's.
  std::map<std::pair<int, int>, std::set<std::pair<Rank, Rank>>> pairs_;
  bool drifts_ = false;
};

/// Each with the share of all ranks that it stands for. Only behind bottlenecks does the root matter, and
/// there a lone slow host matters most: it must be tried, however rarely it is the root.
std::map<Rank, double> roots_to_try(const Problem& problem, const Layout& layout,
                                    const NetworkTopology& topology) {
  if (!has_root(problem.operation) || topology.racks.empty()) return {{0, 1}};
  std::vector<std::vector<Rank>> racks(topology.uplinks.size());
  for (Rank rank = 0; rank < layout.ranks(); ++rank)
    racks[topology.rack_of(layout.host_of(rank))].push_back(rank);
  std::map<Rank, double> roots;
  for (const std::vector<Rank>& rack : racks) {
    for (const Rank root : {rack.front(), rack[rack.size() / 2]})
      roots[root] += static_cast<double>(rack.size()) / (2 * layout.ranks());
  }
  return roots;
}

}  // namespace

Model::Model(Layout layout, NetworkTopology topology)
    : layout_(std::move(layout)), topology_(std::move(topology)) {
  // On one host another order would change the bits of sums, which must repeat there.
  if (layout_.hosts() == 1) return;
  if (auto fitted = std::make_shared<const RankMap>(layout_, topology_, false);
      !std::ranges::is_sorted(fitted->order))
    rank_maps_[index_of(Arrangement::fitted)] = std::move(fitted);
  rank_maps_[index_of(Arrangement::racks)] = topology_.racks.empty()
                                                 ? rank_map(Arrangement::fitted)
                                                 : std::make_shared<const RankMap>(layout_, topology_, true);
}

Model::Estimator::Estimator(const Model& model, const Problem& problem, const Choice& choice)
    : model_(model),
      shares_(has_blocks(choice.algorithm->pattern) ? model.layout_.ranks() : 1),
      share_bytes_(static_cast<double>(problem.bytes) / shares_) {
  const Layout& layout = model.layout_;
  FlowSpec spec{.algorithm = choice.algorithm,
                .parameters = choice.parameters,
                .rank_map = model.rank_map(choice.arrangement),
                .nesting = nesting_of(problem)};
  // Partial sums travel as float32.
  if (reduces(problem.operation) && is_float16(problem.type) &&
      !sums_at_once(*choice.algorithm, problem.where.layout, spec.nesting))
    share_bytes_ *= 2;
  if (problem.where.shared_memory && layout.hosts() == 1) host_load_.emplace(problem);
  if (layout.ranks() > most_simulated_ranks) {
    declared_ = choice.algorithm->cost(model.layout(choice.arrangement), choice.parameters);
    count_link_load(spec);
    return;
  }
  for (const auto& [root, weight] : roots_to_try(problem, layout, model.topology_)) {
    spec.root = root;
    traffics_.emplace_back(spec.traffic(layout), weight);
  }
  Streams streams(layout, model.topology_);
  for (Rank rank = 0; rank < layout.ranks(); ++rank) {
    streams.add(traffics_.front().first.flow(rank), rank);
    if (host_load_) host_load_->add(traffics_.front().first.flow(rank), rank, 1);
  }
  streams_ = streams.most();
}

/// Of the root and its first child, where trees are busiest, and of a few ranks that stand for the rest.
void Model::Estimator::count_link_load(const FlowSpec& spec) {
  const Layout& layout = model_.layout_;
  const int ranks = layout.ranks();
  const std::array sample{0, 1, ranks / 3, ranks / 2 + 1, ranks - 2};
  std::vector<double> off_rack;
  for (const Rank rank : sample) {
    off_rack.push_back(0);
    const Flow flow = spec.flow(layout, rank);
    Streams streams(layout, model_.topology_);
    streams.add(flow, rank);
    streams_ = std::max(streams_, streams.most());
    if (host_load_) host_load_->add(flow, rank, rank < 2 ? 1 : (ranks - 2.0) / (sample.size() - 2));
    for (const Flow::Action action : {Flow::Action::send, Flow::Action::receive}) {
      LinkLoad own;
      for (const Flow::Step& step : flow.steps) {
        if (step.action != action) continue;
        const int here = layout.host_of(rank);
        const int there = layout.host_of(step.peer);
        if (here != there || layout.hosts() == 1) own.busiest += flow.length_of(step);
        if (here != there) own.off_host += flow.length_of(step);
        if (model_.topology_.rack_of(here) != model_.topology_.rack_of(there))
          own.off_rack += flow.length_of(step);
      }
      link_load_.busiest = std::max(link_load_.busiest, own.busiest);
      link_load_.off_host += own.off_host / (2 * sample.size());
      off_rack.back() += own.off_rack / 2;
    }
  }
  // Not the mean: one that happens to sit at the edge of its rack would count for many.
  std::ranges::sort(off_rack);
  link_load_.off_rack = off_rack[off_rack.size() / 2];
}

int round_trips_to_cover(const Choice& choice, const NetworkTopology& topology) {
  // Twice what a nested sum needs. With more, new slices queue ahead of the later steps of old ones.
  const auto sites = static_cast<int>(topology.uplinks.size());
  return choice.algorithm != nullptr && choice.algorithm->is(nested)
             ? std::clamp(2 * (sites - 1), 2, most_round_trips)
             : most_round_trips;
}

double Model::Estimator::on(const NetworkTopology& topology, const Choice& choice) const {
  Choice sliced = choice;
  if (topology.site_latency > 0) {
    sliced.slices_in_flight =
        slices_to_cover(round_trips_to_cover(choice, topology), topology.bandwidth_delay(),
                        static_cast<std::uint64_t>(shares_) * choice.slice_bytes, choice.slices_in_flight);
  }
  const Load load{share_bytes_, static_cast<double>(sliced.slice_bytes), sliced.slices_in_flight, 1};
  double seconds = traffics_.empty() ? from_link_load(topology, sliced) : 0;
  for (const auto& [traffic, weight] : traffics_)
    seconds += weight * simulate(traffic, model_.layout_, topology, load);
  if (host_load_)
    seconds = std::max(seconds, host_load_->seconds(topology.within_host, share_bytes_, sliced));
  if (sliced.algorithm->is(nested)) {
    const double message = std::min(share_bytes_, load.slice_bytes) * shares_ / model_.layout_.ranks();
    const auto doublings = std::bit_width(static_cast<std::uint64_t>(message / (2 * harmless_message)));
    seconds *= 1 + cost_of_a_longer_message * static_cast<double>(doublings);
  }
  return seconds * (1 + cost_of_a_stream * std::min(streams_ - 1, most_streams) *
                            std::min(share_bytes_ * shares_ / queue_bytes, 1.0));
}

/// The first slice takes its declared steps and bytes. The others follow at the pace of the busiest link.
double Model::Estimator::from_link_load(const NetworkTopology& topology, const Choice& sliced) const {
  const Layout& layout = model_.layout_;
  const LinkCost& link = layout.hosts() == 1 ? topology.within_host : topology.network;
  const double slices = std::max(std::ceil(share_bytes_ / static_cast<double>(sliced.slice_bytes)), 1.0);
  const double bytes = share_bytes_ / slices;
  const double ranks_per_host = static_cast<double>(layout.ranks()) / layout.hosts();
  double busiest =
      std::max(link_load_.busiest, link_load_.off_host * ranks_per_host) * bytes / link.bandwidth;
  for (int rack = 0; rack < std::ssize(topology.uplinks); ++rack) {
    const double ranks = static_cast<double>(std::ranges::count(topology.racks, rack)) * ranks_per_host;
    // A small rack must take in all that any host does, whichever ranks were counted.
    const double crossing = std::max(link_load_.off_rack * ranks, std::min(link_load_.off_host, shares_));
    busiest = std::max(busiest, crossing * bytes / topology.uplinks[rack]);
  }
  // A hierarchy's declared bytes are mostly within hosts.
  const double chain =
      sliced.algorithm->is(hierarchical) ? 0 : declared_.bytes * shares_ * bytes / link.bandwidth;
  const double waits =
      std::max(declared_.steps - streams_ + 1, 1.0) * link.latency + declared_.steps * link.overhead;
  // Others may cross between sites at every step.
  const bool follows_sites = sliced.algorithm->is(nested) || sliced.arrangement != Arrangement::given;
  const double crossings = follows_sites
                               ? std::min(declared_.steps, 2.0 * static_cast<double>(topology.uplinks.size()))
                               : declared_.steps;
  const double first = waits + crossings * topology.site_latency + std::max(chain, busiest);
  const double windows =
      flows_one_way(sliced.algorithm->pattern) ? 0 : std::floor((slices - 1) / sliced.slices_in_flight);
  return first + std::max((slices - 1) * std::max(busiest, streams_ * link.overhead), windows * first);
}

}  // namespace tutti::core

#include "tuning/survey.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace tutti::core {
namespace {

constexpr int echoes = 5;
constexpr int burst_messages = 16;
/// A stream's first message opens its window and uses up what a shaper allows as a burst. The second is
/// timed.
constexpr std::uint64_t least_stream_bytes = 48 * KiB;
constexpr std::uint64_t most_stream_bytes = 2 * MiB;
constexpr double least_stream_seconds = 0.5e-3;
/// Two streams on one link take twice as long.
constexpr double held_back = 1.35;
/// The round trips that a new connection may lose to one whose window is open.
constexpr double slow_start = 2.5;
constexpr double shortest_reading = 1e-9;
constexpr int firm_weight = 8;
/// A link may be slow one way only, so this outweighs a clear stream the other way.
constexpr int slow_weight = 12;

using Pair = std::pair<int, int>;
/// Above zero: the two seem to be in one rack.
using Weights = std::map<Pair, int>;

Pair unordered(int a, int b) { return std::minmax(a, b); }

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

Weights between_clusters(const Weights& weights, const std::vector<int>& clusters) {
  Weights sums;
  for (const auto& [ends, weight] : weights) {
    if (clusters[ends.first] != clusters[ends.second])
      sums[unordered(clusters[ends.first], clusters[ends.second])] += weight;
  }
  return sums;
}

/// An end may have joined early, on evidence that the rest of its cluster then outweighed.
std::vector<int> without_misfits(std::vector<int> clusters, const Weights& weights) {
  std::vector<int> belonging(clusters.size());
  for (const auto& [ends, weight] : weights) {
    if (clusters[ends.first] != clusters[ends.second]) continue;
    belonging[ends.first] += weight;
    belonging[ends.second] += weight;
  }
  // Against the same others, both ends of a slow stream may look bad. Only the worst leaves.
  const auto worst = std::ranges::min_element(belonging);
  if (*worst >= 0) return clusters;
  int unused = 0;
  while (std::ranges::count(clusters, unused) > 0) ++unused;
  clusters[worst - belonging.begin()] = unused;
  return without_misfits(std::move(clusters), weights);
}

/// Joins clusters while the evidence between two is in favour, the strongest first.
std::vector<int> cluster(int ends, const Weights& weights) {
  std::vector<int> clusters(ends);
  std::iota(clusters.begin(), clusters.end(), 0);
  for (;;) {
    const Weights sums = between_clusters(weights, clusters);
    int strongest = 0;
    for (const auto& [pair, weight] : sums) strongest = std::max(strongest, weight);
    if (strongest == 0) return without_misfits(clusters, weights);
    // Each joins once in a pass, since joining changes the evidence on its other pairs.
    std::vector<int> joined(ends, -1);
    for (const auto& [pair, weight] : sums) {
      if (2 * weight > strongest && joined[pair.first] < 0 && joined[pair.second] < 0)
        joined[pair.first] = joined[pair.second] = pair.first;
    }
    for (int& name : clusters) name = joined[name] < 0 ? name : joined[name];
  }
}

std::size_t count_of(const std::vector<int>& clusters) {
  return std::set(clusters.begin(), clusters.end()).size();
}

}  // namespace

struct Survey::Evidence {
  Weights all;
  /// From probes in which some stream was held back. In the others, one stream may have crossed unhindered.
  Weights firm;
  std::vector<bool> slow;  ///< By stream.
};

Survey::Survey(int ends, bool one_host, bool crowded)
    : ends_(ends), one_host_(one_host), crowded_(crowded), site_finder_(ends) {
  begin(one_host || ends < 3 ? Stage::latency : Stage::sites);
}

void Survey::plan_sites() {
  probe_ = {site_finder_.next_targets()};
  if (!probe_.targets.empty()) return;
  for (int end = ends_ - 1; end > 0; --end) {
    if (site_finder_.sites()[end] == end) continue;
    lone_sender_ = site_finder_.sites()[end];
    lone_receiver_ = end;
  }
  begin(Stage::latency);
}

std::vector<int> Survey::shifted(int by) const {
  std::vector<int> targets(ends_);
  for (int end = 0; end < ends_; ++end) targets[end] = (end + by) % ends_;
  return targets;
}

void Survey::begin(Stage stage) {
  stage_ = stage;
  std::vector<int> lone(ends_, -1);
  lone[lone_sender_] = lone_receiver_;
  if (stage == Stage::sites) return plan_sites();
  if (stage == Stage::latency) probe_ = {lone, echoes, 0, true};
  if (stage == Stage::overhead) probe_ = {lone, burst_messages};
  if (stage == Stage::crowding) probe_ = {shifted(1), echoes, 0, true};
  if (stage == Stage::bandwidth) probe_ = {lone, 2, least_stream_bytes};
  if (stage == Stage::racks) plan_racks();
  if (spans_sites()) probe_.together = {lone_sender_, lone_receiver_};
}

void Survey::take(std::span<const Reading> readings) {
  switch (stage_) {
    case Stage::sites:
      for (int from = 0; from < ends_; ++from) {
        if (const int to = probe_.targets[from]; to >= 0)
          site_finder_.take(from, to, readings[to].round_trip);
      }
      return plan_sites();
    case Stage::latency:
      round_trip_ = std::max(readings[lone_receiver_].gap, shortest_reading);
      jitter_ = readings[lone_receiver_].whole - echoes * round_trip_;
      return begin(Stage::overhead);
    case Stage::overhead:
      overhead_ = std::min(readings[lone_sender_].whole / burst_messages, round_trip_ / 4);
      return begin(crowded_ && ends_ > 2 && !spans_sites() ? Stage::crowding : Stage::bandwidth);
    case Stage::crowding: {
      const double loaded = std::ranges::max(readings, {}, &Reading::whole).whole;
      const double alone = (echoes - 0.5) * round_trip_;
      const double excess = std::sqrt(std::max(loaded * loaded - alone * alone, 0.0));
      // Over long links the ends' starts lie far apart, which must not pass for work.
      crowding_ = std::min(excess / ((2 * echoes - 1) * ends_), 2 * overhead_);
      return begin(Stage::bandwidth);
    }
    case Stage::bandwidth:
      return take_lone_stream(readings[lone_receiver_]);
    default:
      for (int from = 0; from < ends_; ++from) {
        if (const int to = probe_.targets[from]; to >= 0)
          streams_.push_back({from, to, rack_probes_, readings[to]});
      }
      ++rack_probes_;
      plan_racks();
  }
}

void Survey::take_lone_stream(const Reading& reading) {
  lone_ = reading;
  const double needed = one_host_ ? 20 * round_trip_ : std::max(least_stream_seconds, 3 * round_trip_);
  const double taken = std::max({reading.gap, reading.whole / 2, shortest_reading});
  if (taken >= needed || probe_.bytes >= most_stream_bytes)
    return begin(one_host_ || ends_ < 3 || spans_sites() ? Stage::over : Stage::racks);
  const double growth = std::clamp(1.25 * needed / taken, 2.0, 16.0);
  probe_.bytes = std::min(probe_.bytes * static_cast<std::uint64_t>(growth), most_stream_bytes);
}

double Survey::clear_time() const {
  // A burst shortens the whole, and a receiver that comes late to the first message sees a short gap.
  const auto time_of = [&](const Reading& reading) {
    return std::max({reading.gap, (reading.whole - round_trip_ / 2) / 2, shortest_reading});
  };
  std::vector<double> times{time_of(lone_)};
  std::vector<std::vector<double>> by_probe(rack_probes_);
  for (const Stream& stream : streams_)
    times.push_back(by_probe[stream.probe].emplace_back(time_of(stream.reading)));
  // Not the quickest of all, which may have been read only when it was over.
  double quick = times.front();
  for (const std::vector<double>& probe : by_probe) quick = std::min(quick, quantile(probe, 0.3));
  std::erase_if(times, [&](double time) { return time > 1.7 * quick; });
  return quantile(times, 0.67);
}

Survey::Evidence Survey::weigh() const {
  Evidence evidence;
  const double clear = clear_time();
  std::vector<bool> telling(rack_probes_);
  for (const auto& [from, to, probe, reading] : streams_) {
    const bool slow = reading.whole > held_back * 2 * clear + slow_start * round_trip_;
    evidence.slow.push_back(slow);
    if (slow) telling[probe] = true;
  }
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    const Pair pair = unordered(streams_[i].from, streams_[i].to);
    const int weight = evidence.slow[i] ? -slow_weight : telling[streams_[i].probe] ? firm_weight : 1;
    evidence.all[pair] += weight;
    if (telling[streams_[i].probe]) evidence.firm[pair] += weight;
  }
  return evidence;
}

void Survey::plan_racks() {
  // Racks of scattered hosts hold back the first of these, and racks of neighbours the second.
  if (rack_probes_ < 2) {
    probe_.targets = shifted(rack_probes_ == 0 ? 1 : (ends_ + 1) / 2);
    return;
  }
  const Evidence evidence = weigh();
  const std::vector<int> clusters = cluster(ends_, evidence.all);
  const std::size_t count = count_of(clusters);
  const bool all_told_apart = between_clusters(evidence.all, clusters).size() == count * (count - 1) / 2;
  std::set<int> vouched_for;
  for (const auto& [ends, weight] : evidence.firm) vouched_for.insert({ends.first, ends.second});
  const bool certain = all_told_apart && std::ssize(vouched_for) == ends_ && rack_probes_ > 2;
  const bool clear = std::ranges::find(evidence.slow, true) == evidence.slow.end();
  const int most_probes = 3 * static_cast<int>(std::bit_width(static_cast<unsigned>(ends_ - 1)));
  if (clear || certain || rack_probes_ >= most_probes) return begin(Stage::over);
  probe_.targets = targets_that_tell(evidence);
}

/// Each end tries a cluster whose relation to its own is open. Ends with none left load the shared links.
std::vector<int> Survey::targets_that_tell(const Evidence& evidence) const {
  const std::vector<int> clusters = cluster(ends_, evidence.firm);
  Weights settled = between_clusters(evidence.firm, clusters);
  std::vector<int> targets(ends_, -1);
  std::vector<bool> taken(ends_);
  const auto assign = [&](auto&& suits) {
    for (int from = 0; from < ends_; ++from) {
      for (int step = 0; step < ends_ && targets[from] < 0; ++step) {
        const int to = (from + rack_probes_ + step) % ends_;
        if (taken[to] || to == from || !suits(from, to)) continue;
        targets[from] = to;
        taken[to] = true;
      }
    }
  };
  const auto is_across = [&](int from, int to) { return clusters[from] != clusters[to]; };
  const auto is_open = [&](int from, int to) {
    return is_across(from, to) && settled.emplace(unordered(clusters[from], clusters[to]), 0).second;
  };
  assign([&](int from, int to) { return !evidence.all.contains(unordered(from, to)) && is_open(from, to); });
  assign(is_open);
  assign(is_across);
  // When all take part, as many streams enter a rack as leave it, so none crosses alone against several.
  assign([](int, int) { return true; });
  return targets;
}

NetworkTopology Survey::result() const {
  const auto bytes = static_cast<double>(probe_.bytes);
  const LinkCost link{round_trip_ / 2 - overhead_, bytes / clear_time(), overhead_};
  NetworkTopology topology{.crowding = crowding_, .doubtful = !one_host_ && jitter_ > clear_time() / 2};
  (one_host_ ? topology.within_host : topology.network) = link;
  const Evidence evidence = weigh();
  // Up to the first common probe, links have had a rest.
  std::vector<double> head_starts{2 * bytes - lone_.whole * link.bandwidth};
  for (std::size_t i = 0; i < streams_.size() && streams_[i].probe == 0; ++i) {
    if (!evidence.slow[i]) head_starts.push_back(2 * bytes - streams_[i].reading.whole * link.bandwidth);
  }
  if (const double burst = quantile(head_starts, 0.5); !one_host_ && burst > bytes / 4)
    topology.burst = std::min(burst, bytes);
  std::vector<int> all(ends_);
  std::iota(all.begin(), all.end(), 0);
  if (spans_sites()) {
    if (site_finder_.sites() == all) return topology;
    topology.racks = site_finder_.sites();
    topology.uplinks.assign(ends_, link.bandwidth);
    topology.site_latency = site_finder_.longest_round_trip() / 2;
    return topology.of(all);
  }
  if (std::ranges::find(evidence.slow, true) == evidence.slow.end()) return topology;

  topology.racks = cluster(ends_, evidence.all);
  topology.uplinks = find_uplinks(topology);
  topology = topology.of(all);
  if (std::ssize(topology.uplinks) < ends_) return topology;
  // Every stream was held back, whoever it joined: the hosts share their processors, or one link.
  topology.network.bandwidth = std::min(topology.network.bandwidth, quantile(topology.uplinks, 0.5));
  topology.doubtful = true;
  return topology.without_racks();
}

/// The most that crossed each rack's link in any probe, in the worse direction.
std::vector<double> Survey::find_uplinks(const NetworkTopology& topology) const {
  std::map<std::tuple<int, int, bool>, std::vector<double>> crossings;
  for (const auto& [from, to, probe, reading] : streams_) {
    if (topology.racks[from] == topology.racks[to]) continue;
    for (const int end : {from, to})
      crossings[{topology.racks[end], probe, end == to}].push_back(reading.whole - round_trip_ / 2);
  }
  std::vector<std::array<double, 2>> most(ends_);
  for (const auto& [where, times] : crossings) {
    const auto streams = static_cast<double>(times.size());
    const double bytes = streams * 2 * static_cast<double>(probe_.bytes) - topology.burst;
    // Not the last to finish, which may have lost a packet.
    const double rate = std::min(bytes / std::max(quantile(times, 0.5), shortest_reading),
                                 streams * topology.network.bandwidth);
    double& best = most[std::get<0>(where)].at(std::get<2>(where) ? 1 : 0);
    best = std::max(best, rate);
  }
  std::vector<double> uplinks;
  uplinks.reserve(most.size());
  for (const auto [out, in] : most) uplinks.push_back(std::min(out > 0 ? out : in, in > 0 ? in : out));
  return uplinks;
}

bool differs(const NetworkTopology& a, const NetworkTopology& b) {
  const auto apart = [](double x, double y, double factor) { return x > factor * y || y > factor * x; };
  const auto links_differ = [&](const LinkCost& x, const LinkCost& y) {
    return apart(x.bandwidth, y.bandwidth, 1.5) || apart(x.latency, y.latency, 4);
  };
  return links_differ(a.network, b.network) || links_differ(a.within_host, b.within_host) ||
         a.racks != b.racks || apart(a.site_latency, b.site_latency, 2) ||
         !std::ranges::equal(a.uplinks, b.uplinks, [&](double x, double y) { return !apart(x, y, 1.5); });
}

}  // namespace tutti::core

// Finds a network's latency, its bandwidth and which hosts share a bottleneck, from timed probes.
//
// In a probe each end sends to at most one other and hears from at most one, all at once. Streams that are
// slower together than one is alone have crossed a shared link. Two such probes show that there is none;
// otherwise their number grows with the logarithm of the ends.
//
// Sites are found first, by round trips. A stream between them would need seconds to reach its speed, so if
// there are several, they are the racks, and each is taken to have a link as fast as a host's.
#pragma once

#include <span>
#include <vector>

#include "topology/network_topology.hpp"
#include "tuning/sites.hpp"

namespace tutti::core {

struct Probe {
  std::vector<int> targets;  ///< By end; negative for one that sends nothing.
  int messages = 2;
  std::uint64_t bytes = 0;  ///< Of each.
  bool echoed = false;      ///< Each message waits for an answer to the one before.
  /// The ends that start together, if that is not all. Ends in other sites would make them start far apart.
  std::vector<int> together{};
};

/// What an end saw, in seconds. For one that only sent, `whole` is how long that kept it busy.
struct Reading {
  double whole = 0;       ///< From the common start to the last message.
  double gap = 0;         ///< The least between two messages.
  double round_trip = 0;  ///< The least that the kernel has seen to the sender; zero unless that is over TCP.
};

class Survey {
 public:
  /// The ends are the hosts, or with `one_host` its ranks.
  Survey(int ends, bool one_host, bool crowded);

  /// Null at the end.
  [[nodiscard]] const Probe* next() const { return stage_ == Stage::over ? nullptr : &probe_; }
  /// By receiving end.
  void take(std::span<const Reading> readings);
  [[nodiscard]] NetworkTopology result() const;

 private:
  enum class Stage : std::uint8_t { sites, latency, overhead, crowding, bandwidth, racks, over };

  struct Stream {
    int from;
    int to;
    int probe;
    Reading reading;
  };
  struct Evidence;

  void begin(Stage stage);
  void plan_sites();
  [[nodiscard]] bool spans_sites() const { return site_finder_.longest_round_trip() > 0; }
  void take_lone_stream(const Reading& reading);
  void plan_racks();
  [[nodiscard]] std::vector<int> shifted(int by) const;
  [[nodiscard]] std::vector<int> targets_that_tell(const Evidence& evidence) const;
  /// The time of one message of a stream that nothing holds back.
  [[nodiscard]] double clear_time() const;
  [[nodiscard]] Evidence weigh() const;
  [[nodiscard]] std::vector<double> find_uplinks(const NetworkTopology& topology) const;

  int ends_;
  bool one_host_;
  bool crowded_;
  Stage stage_ = Stage::latency;
  Probe probe_;
  SiteFinder site_finder_;
  int lone_sender_ = 0;
  int lone_receiver_ = 1;  ///< In the same site, if any has two ends.
  double round_trip_ = 0;
  double jitter_ = 0;  ///< What the echoes took beyond their round trips.
  double overhead_ = 0;
  double crowding_ = 0;
  Reading lone_;
  int rack_probes_ = 0;
  std::vector<Stream> streams_;
};

/// Whether the difference could change a choice.
bool differs(const NetworkTopology& a, const NetworkTopology& b);

}  // namespace tutti::core

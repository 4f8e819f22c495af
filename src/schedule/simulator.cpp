#include "schedule/simulator.hpp"

#include <cmath>

#include "schedule/simulator_loop.hpp"

namespace tutti::core {
namespace {

/// A message flows through all wires on its way at once, and is through when the slowest has carried it.
class ClusterModel {
 public:
  ClusterModel(const Traffic& traffic, const Layout& layout, const NetworkTopology& topology,
               double share_bytes)
      : traffic_(traffic),
        layout_(layout),
        topology_(topology),
        share_bytes_(share_bytes),
        ports_(ports()),
        hosts_(layout.hosts()),
        racks_(topology.uplinks.size()) {
    for (Duplex& host : hosts_) host.out.rest = host.in.rest = topology.burst / topology.network.bandwidth;
    for (std::size_t rack = 0; rack < racks_.size(); ++rack)
      racks_[rack].out.rest = racks_[rack].in.rest = topology.burst / topology.uplinks[rack];
    // Summed here in order, since in the loop each would cost several cache misses.
    for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
      const std::vector<Flow::Step>& steps = traffic.flow(rank).steps;
      std::vector<float>& lengths = lengths_.emplace_back(steps.size());
      for (int step = 0; step < std::ssize(steps); ++step) {
        if (steps[step].action == Flow::Action::send)
          lengths[step] = static_cast<float>(traffic.length(rank, step));
      }
    }
  }

  /// A rank copies to its neighbours while the network carries its other messages.
  [[nodiscard]] int ports() const { return 2 * traffic_.ranks(); }
  [[nodiscard]] int port_of(Rank rank, Rank peer) const { return 2 * rank + (is_local(rank, peer) ? 0 : 1); }
  static double tolerance() { return 1e-10; }
  [[nodiscard]] double free_at(int port) const { return ports_[port].out.free; }

  double leave(Rank rank, int index, double now) {
    const Flow::Step& step = traffic_.flow(rank).steps[index];
    Wire& port = ports_[port_of(rank, step.peer)].out;
    ++messages_;
    // What is shared within a host is written only once.
    if (is_local(rank, step.peer)) return port.carry(now, copy_time(step.repeats ? 0 : bytes(rank, index)));
    const double left =
        hosts_[layout_.host_of(rank)].out.carry(now, bytes(rank, index) / topology_.network.bandwidth);
    return port.free = std::max(left, port.carry(now, topology_.network.overhead));
  }

  MessageTimes enter(Rank rank, int index, double now, double left) {
    const Rank peer = traffic_.flow(rank).steps[index].peer;
    const double length = bytes(rank, index);
    Wire& port = ports_[port_of(peer, rank)].in;
    if (is_local(rank, peer)) {
      // Readers follow the writer, who began with the first of a shared block's messages.
      const double begun =
          traffic_.flow(rank).steps[index].repeats ? std::max(now - copy_time(length), 0.0) : now;
      return {left, std::max(left, port.carry(begun, copy_time(length))) + topology_.within_host.latency};
    }
    double through =
        std::max({left, port.carry(now, topology_.network.overhead),
                  hosts_[layout_.host_of(peer)].in.carry(now, length / topology_.network.bandwidth)});
    const int from = topology_.rack_of(layout_.host_of(rank));
    if (const int to = topology_.rack_of(layout_.host_of(peer)); from != to) {
      through = std::max({through, racks_[from].out.carry(now, length / topology_.uplinks[from]),
                          racks_[to].in.carry(now, length / topology_.uplinks[to])});
      return {through, through + topology_.latency_between_racks()};
    }
    return {through, through + topology_.network.latency};
  }

  [[nodiscard]] double messages() const { return messages_; }

  /// How much longer the busiest wire would take to carry what it has `times` times more.
  [[nodiscard]] double busiest(double times) const {
    double most = 0;
    for (const auto* links : {&ports_, &hosts_, &racks_}) {
      for (const Duplex& link : *links) {
        for (const Wire& wire : {link.out, link.in})
          most = std::max(most, times * wire.busy - std::max(wire.rest - wire.busy, 0.0));
      }
    }
    return most;
  }

  /// A bucket refills only at its wire's rate, so calls that follow each other can be no quicker than this.
  /// Where there are roots they may take turns, so there the hosts' links count by their mean.
  [[nodiscard]] double sustained() const {
    const bool rooted = has_root(plain_operation(traffic_.flow(0).role.pattern));
    double most = 0;
    for (const Duplex& host : hosts_) {
      most = rooted ? most + host.out.busy / static_cast<double>(hosts_.size())
                    : std::max({most, host.out.busy, host.in.busy});
    }
    for (const Duplex& rack : racks_) most = std::max(most, (rack.out.busy + rack.in.busy) / 2);
    return most;
  }

 private:
  struct Duplex {
    Wire out;
    Wire in;
  };

  [[nodiscard]] bool is_local(Rank a, Rank b) const { return layout_.host_of(a) == layout_.host_of(b); }
  [[nodiscard]] double bytes(Rank rank, int step) const { return lengths_[rank][step] * share_bytes_; }
  [[nodiscard]] double copy_time(double length) const {
    return std::max(topology_.within_host.overhead, length / topology_.within_host.bandwidth);
  }

  const Traffic& traffic_;
  const Layout& layout_;
  const NetworkTopology& topology_;
  double share_bytes_;
  double messages_ = 0;
  std::vector<Duplex> ports_;
  std::vector<Duplex> hosts_;
  std::vector<Duplex> racks_;
  std::vector<std::vector<float>> lengths_;
};

bool leaves_domain(const Flow::Step& step, Rank rank, const Layout& layout, Level level) {
  return step.action == Flow::Action::send &&
         layout.domain_of(step.peer, level) != layout.domain_of(rank, level);
}

/// As many as take some tens of milliseconds to run.
int affordable_slices(const Traffic& traffic, std::size_t most) {
  constexpr std::size_t step_budget = 1 << 20;
  std::size_t steps = 1;
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) steps += traffic.flow(rank).steps.size();
  return static_cast<int>(std::clamp<std::size_t>(step_budget / steps, 1, most));
}

}  // namespace

double length_across(const Flow& flow, Rank rank, const Layout& layout, Level level) {
  double length = 0;
  for (const Flow::Step& step : flow.steps)
    length += leaves_domain(step, rank, layout, level) ? flow.length_of(step) : 0;
  return length;
}

std::uint64_t lines_across(const Traffic& traffic, const Layout& layout, Level level, double share_bytes) {
  std::uint64_t lines = 0;
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
    const Flow& flow = traffic.flow(rank);
    for (const Flow::Step& step : flow.steps) {
      if (!leaves_domain(step, rank, layout, level)) continue;
      const auto bytes = static_cast<std::uint64_t>(std::llround(flow.length_of(step) * share_bytes));
      lines += std::max<std::uint64_t>((bytes + cache_line - 1) / cache_line, 1);
    }
  }
  return lines;
}

double simulate(const Traffic& traffic, const Layout& layout, const NetworkTopology& topology,
                const Load& load) {
  if (traffic.ranks() != layout.ranks())
    fail(Status::internal, "{} ranks cannot run on a network of {}", traffic.ranks(), layout.ranks());
  const double slices =
      load.slice_bytes > 0 ? std::max(std::ceil(load.share_bytes / load.slice_bytes), 1.0) : 1;
  const int window = load.slices_in_flight;
  int run = affordable_slices(traffic, load.most_slices);
  // The pace shows only between whole windows.
  run = slices <= run ? static_cast<int>(slices) : run < 2 * window ? 1 : run / window * window;

  ClusterModel model(traffic, layout, topology, load.share_bytes / slices);
  std::vector<double> ends = EventLoop(traffic, model, run, window).run();
  std::ranges::sort(ends);
  const auto all_told = [&](double seconds) {
    seconds = std::max(seconds, model.sustained() * slices / run);
    // Cores work while wires do, so the shorter of the two is partly hidden.
    const double turns = topology.crowding * model.messages() * slices / run;
    return topology.crowding > 0 ? std::sqrt(seconds * seconds + turns * turns) : seconds;
  };
  if (run == slices) return all_told(ends.back());
  const double busiest = model.busiest((slices - run) / run);
  if (run > 1) {
    const int later = std::max(run / window / 2, 1) * window;
    return all_told(ends.back() +
                    std::max((slices - run) * (ends.back() - ends[run - 1 - later]) / later, busiest));
  }
  // Each window waits for the one before, unless ranks are done with a slice as soon as they have passed it
  // on.
  const double windows = flows_one_way(traffic.flow(0).role.pattern) ? 0 : std::floor((slices - 1) / window);
  return all_told(ends.back() +
                  std::max(windows * ends.back() + model.busiest(std::fmod(slices - 1, window)), busiest));
}

}  // namespace tutti::core

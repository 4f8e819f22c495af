#include "dispatch/internal_collectives.hpp"

#include "algorithms/algorithms.hpp"
#include "base/record.hpp"
#include "select/table.hpp"

namespace tutti::core {
namespace {

const Settings& standard_settings() {
  static const Settings& standard = *new Settings;
  return standard;
}

/// Connections are made, and all ends are ready, before anything is timed.
void write_probe(Schedule& s, const Group& ends, const Probe& probe, Rank target, Rank source) {
  if (target >= 0) s.signal(target);
  if (source >= 0) s.await(source);
  s.fence();
  std::vector<Rank> together;
  together.reserve(probe.together.size());
  for (const int end : probe.together) together.push_back(ends.at(end));
  const Group starting = together.empty() ? ends : Group(std::move(together), ends.at(ends.index()));
  if (starting.has_self()) dissemination_barrier(s, starting);
  s.fence();
  const Block data({0, 0});
  for (int message = 0; message < probe.messages; ++message) {
    Schedule::Event turn = Schedule::start;
    if (target >= 0 && probe.echoed && message > 0) turn = s.await(target);
    if (target >= 0) s.send(target, data, turn);
    if (source < 0) continue;
    const Schedule::Event arrival = s.receive(source, s.temporary(data));
    if (probe.echoed && message + 1 < probe.messages) s.signal(source, arrival);
  }
}

}  // namespace

const Group& InternalCollectives::ends() {
  if (ends_) return *ends_;
  const Layout& layout = planner_.layout();
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < layout.ranks(); ++rank) {
    if (layout.hosts() == 1 || layout.host_of(rank) == std::ssize(ranks)) ranks.push_back(rank);
  }
  return ends_.emplace(std::move(ranks), planner_.rank());
}

const Binding& InternalCollectives::sign(Signature cause, std::uint64_t what) {
  // A rank that makes another call, or no internal collective, finds the mismatch and can name both calls.
  binding_.signature = {
      cause.call, cause.extent ^ ((hash_number(what, 1) | std::uint64_t{1} << 63) & ~Signature::max_count)};
  binding_.internal_call = &call_;
  binding_.timed = true;
  return binding_;
}

const Binding& InternalCollectives::agree(std::span<std::uint64_t> words, Signature cause,
                                          const Model* model) {
  const Settings& standard = standard_settings();
  auto* data = reinterpret_cast<std::byte*>(words.data());
  call_.shape = {.operation = Operation::allreduce,
                 .type = Type::uint64,
                 .op = Operator::max,
                 .in_place = true,
                 .element_size = sizeof words[0],
                 .count = words.size()};
  call_.pieces = {{data, data, 0, words.size()}};
  call_.longest_share = words.size();
  const Problem problem = planner_.problem_of(call_.shape, standard);
  // By sites, the words cross the long links once or twice, and not at every step.
  const bool has_sites = model != nullptr && model->topology().site_latency > 0;
  Choice choice = tune(has_sites ? *find_algorithm(Pattern::allreduce, "topo")
                                 : *look_up(problem, order_for(problem, standard)).algorithm,
                       problem, standard);
  if (has_sites) {
    choice.arrangement = Arrangement::racks;
    choice.parameters.scale_out = "recursive_doubling";
  }
  binding_ = planner_.bind(call_.shape, problem, choice,
                           has_sites ? model->rank_map(choice.arrangement) : nullptr, standard);
  binding_.compress = Switch::off;
  return sign(cause, words.size());
}

const Binding& InternalCollectives::broadcast(std::span<std::byte> bytes, Rank root, const Settings& settings,
                                              Signature cause) {
  call_.shape = {.operation = Operation::broadcast,
                 .in_place = true,
                 .root = static_cast<std::uint16_t>(root),
                 .count = bytes.size()};
  call_.pieces = {{bytes.data(), bytes.data(), 0, bytes.size()}};
  call_.longest_share = bytes.size();
  const Problem problem = planner_.problem_of(call_.shape, settings);
  const Choice choice = tune(*look_up(problem, Order::any).algorithm, problem, settings);
  binding_ = planner_.bind(call_.shape, problem, choice, nullptr, settings);
  return sign(cause, ~bytes.size());
}

const Binding& InternalCollectives::probe(const Probe& probe, Signature cause) {
  const Layout& layout = planner_.layout();
  const Group& ends = this->ends();
  Schedule s({Pattern::allreduce, layout.ranks(), planner_.rank()}, layout);
  Rank source = -1;
  Rank target = -1;
  if (ends.has_self()) {
    const auto from = std::ranges::find(probe.targets, ends.index());
    if (from != probe.targets.end()) source = ends.at(static_cast<int>(from - probe.targets.begin()));
    if (probe.targets[ends.index()] >= 0) target = ends.at(probe.targets[ends.index()]);
    write_probe(s, ends, probe, target, source);
  }
  const std::uint64_t bytes = source >= 0 || target >= 0 ? probe.bytes : 0;
  buffer_.assign(bytes + 1, std::byte{1});
  call_.shape = {.operation = Operation::allreduce, .in_place = true, .count = bytes};
  call_.pieces = {{buffer_.data(), buffer_.data(), 0, bytes}};
  call_.longest_share = bytes;
  binding_ = {.plan = std::make_shared<const Plan>(Flow(s, true), layout, planner_.rank()),
              .slice_elements = bytes + 1};
  arrivals_.assign(binding_.plan->steps.size(), {});
  binding_.arrivals = arrivals_.data();
  return sign(cause, ~(probe.bytes + probe.messages));
}

Reading InternalCollectives::take_reading() {
  const Clock::time_point ended = Clock::now();
  buffer_ = std::vector<std::byte>();
  if (!ends().has_self()) return {};
  const std::vector<Plan::Step>& steps = binding_.plan->steps;
  Clock::time_point start;
  std::vector<Clock::time_point> times;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].action != Flow::Action::receive) continue;
    // Only the timed messages carry a block. The signals before them are the barrier's.
    if (!steps[index].operands.empty()) times.push_back(arrivals_[index]);
    if (times.empty()) start = std::max(start, arrivals_[index]);
  }
  const auto seconds = [](Duration duration) { return std::chrono::duration<double>(duration).count(); };
  if (times.empty()) return {seconds(ended - start)};
  std::vector<Duration> gaps;
  for (std::size_t i = 1; i < times.size(); ++i) gaps.push_back(times[i] - times[i - 1]);
  return {seconds(times.back() - std::min(start, times.front())), seconds(std::ranges::min(gaps))};
}

}  // namespace tutti::core

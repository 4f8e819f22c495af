#include "select/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/message_sizes.hpp"
#include "base/text.hpp"
#include "select/sums.hpp"
#include "select/table.hpp"

namespace tutti::core {
namespace {

/// Only this many schedules are also listed with other slices.
constexpr std::size_t resliced_schedules = 3;
constexpr std::uint64_t smallest_slice = 2 * KiB;
constexpr int most_listed_in_flight = 8;

/// Whether it would only repeat another candidate.
bool is_redundant(const Algorithm& algorithm, const Layout& layout) {
  if (algorithm.is(nested)) return false;
  if (algorithm.is(hierarchical) && layout.hosts() == 1)
    return !Locality{layout}.is_divided_host() || algorithm.pattern == Pattern::alltoall;
  if (algorithm.is(hierarchical)) return layout.hosts() == layout.ranks();
  return algorithm.is(redundant);
}

std::vector<std::string_view> scale_outs(Pattern pattern) {
  switch (pattern) {
    case Pattern::allreduce:
      return {"recursive_doubling", "circulant"};
    case Pattern::broadcast:
    case Pattern::reduce:
      return {"pipeline", "binomial"};
    case Pattern::allgather:
      return {"circulant"};
    case Pattern::reduce_scatter:
      return {"ring", "circulant"};
    case Pattern::alltoall:
      return {"pairwise", "bruck"};
    default:
      return {};
  }
}

/// The algorithm as the settings have it, and with each other value of a parameter that they leave open.
std::vector<Choice> variants_of(const Choice& plain, const Layout& layout) {
  const Algorithm& algorithm = *plain.algorithm;
  std::vector<Choice> variants{plain};
  for (const int radix : {4, 8}) {
    if (algorithm.is(nested) && algorithm.is(takes_radix) && plain.parameters.radix == 0 &&
        radix < 2 * layout.hosts())
      variants.emplace_back(plain).parameters.radix = radix;
  }
  if (algorithm.is(takes_scale_out) && plain.parameters.scale_out.empty() && layout.hosts() > 2) {
    for (const std::string_view name : scale_outs(algorithm.pattern))
      variants.emplace_back(plain).parameters.scale_out = name;
  }
  if (algorithm.is(hierarchical)) return variants;
  for (const int radix : {3, 8}) {
    if (algorithm.is(takes_radix) && plain.parameters.radix == 0 && radix < layout.ranks())
      variants.emplace_back(plain).parameters.radix = algorithm.is(radix_counts_chains) ? radix - 1 : radix;
  }
  if (algorithm.is(takes_max_transfers) && plain.parameters.max_transfers == 0 && layout.ranks() > 3)
    variants.emplace_back(plain).parameters.max_transfers = 2;
  return variants;
}

/// Ever smaller slices, with more of them in flight.
std::vector<Choice> slicings_of(const Choice& choice, const Problem& problem, const Settings& settings,
                                const Model& model) {
  std::vector<Choice> choices{choice};
  if (settings.slice_size != 0 || settings.slice_count > 1) return choices;
  const std::uint64_t share =
      problem.bytes / (has_blocks(choice.algorithm->pattern) ? problem.where.layout.ranks() : 1);
  const bool in_memory = problem.where.shared_memory;
  const NetworkTopology& topology = model.topology();
  const bool has_sites = topology.site_latency > 0;
  // With smaller slices too little would be in flight, and any pause of one connection would stop the others.
  const std::uint64_t covering =
      has_sites && choice.algorithm->is(nested) && !has_blocks(choice.algorithm->pattern)
          ? round_trips_to_cover(choice, topology) * topology.bandwidth_delay() / most_slices_in_flight
          : 0;
  const std::uint64_t whole = std::bit_ceil(std::min(choice.slice_bytes, share));
  const std::uint64_t smallest = std::max({in_memory ? 16 * KiB : smallest_slice, whole / 256, covering});
  const std::uint64_t step = has_sites ? 2 : 4;
  for (std::uint64_t bytes = whole / step; bytes >= smallest; bytes /= step) {
    Choice& finer = choices.emplace_back(choices.back());
    finer.slice_bytes = bytes;
    if (!in_memory) finer.slices_in_flight = std::min(2 * finer.slices_in_flight, most_listed_in_flight);
  }
  return choices;
}

/// One schedule with each of its slicings.
struct SlicedSchedule {
  std::vector<Candidate> slicings;
  std::size_t best = 0;

  [[nodiscard]] double seconds() const { return slicings[best].predicted; }
};

SlicedSchedule predict(const std::vector<Choice>& slicings, const Problem& problem, const Model& model) {
  const Model::Estimator estimator(model, problem, slicings.front());
  SlicedSchedule schedule;
  for (const Choice& sliced : slicings) {
    const double seconds = estimator.seconds(sliced);
    schedule.slicings.push_back(
        {sliced, seconds,
         model.topology().racks.empty() ? seconds : estimator.on(model.topology().without_racks(), sliced),
         seconds, estimator.setup_seconds()});
    if (seconds < schedule.seconds()) schedule.best = schedule.slicings.size() - 1;
  }
  return schedule;
}

std::vector<Arrangement> arrangements_for(const Algorithm& algorithm, const Choice& plain,
                                          const Settings& settings, const Model& model) {
  if (settings.arrangement != Arrangement::automatic) return {plain.arrangement};
  std::vector arrangements{Arrangement::given};
  // The others follow the order of their sums.
  if (algorithm.is(nested) && !algorithm.is(takes_rank_map)) return arrangements;
  if (model.rank_map(Arrangement::fitted)) arrangements.insert(arrangements.begin(), Arrangement::fitted);
  if (algorithm.is(hierarchical) && !algorithm.is(nested) && !model.topology().racks.empty())
    arrangements.push_back(Arrangement::racks);
  return arrangements;
}

/// The model cannot tell which way is better, so only the last choice, the table's, is listed with both.
std::vector<Choice> with_other_boards(std::span<const Choice> choices, const Problem& problem,
                                      const Settings& settings) {
  std::vector all(choices.begin(), choices.end());
  const bool shares =
      is_one_of(pattern_of(problem.operation), Pattern::allreduce, Pattern::allgather, Pattern::broadcast);
  if (choices.empty() || !shares) return all;
  const bool sends_blocks =
      has_blocks(pattern_of(problem.operation)) || choices.back().algorithm->is(shares_parts);
  const std::uint64_t message = problem.bytes / (sends_blocks ? problem.where.layout.ranks() : 1);
  if (settings.board != Switch::automatic || !problem.where.shared_memory ||
      problem.where.layout.ranks() < 3 || message < least_posting_bytes(problem.operation)) {
    return all;
  }
  all.emplace_back(choices.back()).board = uses_board(choices.back(), problem) ? Switch::off : Switch::on;
  return all;
}

/// On one host, every reduction keeps its order.
bool is_free_to_reorder(const Problem& problem, const Settings& settings) {
  return has_rounding_between_hosts(problem) ? may_reorder(settings) : problem.where.layout.hosts() > 1;
}

}  // namespace

bool is_eligible(const Choice& choice, const Problem& problem, const Settings& settings, const Model& model) {
  Problem seen = problem;
  seen.where.layout = model.layout(choice.arrangement);
  if (!objection(*choice.algorithm, choice.parameters, seen, settings).empty()) return false;
  if (choice.arrangement != Arrangement::given && !need_for_rank_order(problem, settings).empty())
    return false;
  const Algorithm& algorithm = *choice.algorithm;
  if (algorithm.is(sends_whole_vectors) && !admits_one_shot(problem, settings)) return false;
  if (must_be_linear(problem) && !algorithm.is(root_only)) return false;
  if (!reduces(problem.operation)) return true;
  if (is_free_to_reorder(problem, settings)) return true;
  // Results must repeat bit for bit.
  if (is_scan(problem.operation))
    return &algorithm == look_up(problem, order_for(problem, settings)).algorithm;
  if (needs_nested(problem, settings)) return algorithm.is(nested);
  return problem.where.layout.hosts() > 1 || algorithm.is(flat);
}

bool admits_candidate(const Problem& problem, const Settings& settings) {
  if (problem.candidate.empty() || !reduces(problem.operation)) return !problem.candidate.empty();
  // Two inputs have one sum in any order.
  return !settings.deterministic && !problem.disputed &&
         (problem.where.layout.ranks() == 2 || is_free_to_reorder(problem, settings));
}

std::vector<Candidate> list_candidates(const Problem& problem, const Settings& settings, const Model& model,
                                       std::span<const Choice> also) {
  std::vector<SlicedSchedule> schedules;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.pattern != pattern_of(problem.operation) ||
        (algorithm.needs != nullptr && !algorithm.needs(problem.where.layout.ranks()).empty()))
      continue;
    // Where any order will do, they only repeat the others.
    if (algorithm.is(nested) != needs_nested(problem, settings)) continue;
    Choice plain = unsliced(algorithm, problem, settings);
    plain.forced = false;
    const std::size_t first = schedules.size();
    for (const Arrangement arrangement : arrangements_for(algorithm, plain, settings, model)) {
      plain.arrangement = arrangement;
      if (is_redundant(algorithm, model.layout(arrangement))) continue;
      for (Choice& variant : variants_of(plain, model.layout(arrangement))) {
        if (!is_eligible(variant, problem, settings, model)) continue;
        set_slices(problem, settings, model.layout(arrangement), variant);
        SlicedSchedule schedule = predict(slicings_of(variant, problem, settings, model), problem, model);
        const auto alike = std::find_if(
            schedules.begin() + std::ptrdiff_t(first), schedules.end(), [&](const SlicedSchedule& other) {
              const Choice& theirs = other.slicings.front().choice;
              return theirs.parameters == variant.parameters && theirs.arrangement == Arrangement::fitted &&
                     arrangement == Arrangement::given;
            });
        if (alike == schedules.end()) {
          schedules.push_back(std::move(schedule));
        } else if (schedule.seconds() < 0.97 * alike->seconds()) {
          *alike = std::move(schedule);
        }
      }
    }
  }
  std::ranges::stable_sort(schedules, {}, &SlicedSchedule::seconds);

  std::vector<Candidate> candidates;
  for (std::size_t i = 0; i < schedules.size(); ++i) {
    const auto& [slicings, best] = schedules[i];
    candidates.push_back(slicings[best]);
    if (i >= resliced_schedules) continue;
    if (best > 0) candidates.push_back(slicings[best - 1]);
    if (best + 1 < slicings.size()) candidates.push_back(slicings[best + 1]);
  }
  for (const Choice& choice : with_other_boards(also, problem, settings)) {
    const auto is_it = [&](const Candidate& listed) { return same_choice(listed.choice, choice); };
    if (std::ranges::none_of(candidates, is_it) && is_eligible(choice, problem, settings, model))
      candidates.push_back(predict({choice}, problem, model).slicings.front());
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::predicted);
  // No model knows it, so it counts as level with the best until it has run.
  if (const double best = candidates.front().predicted; admits_candidate(problem, settings))
    candidates.insert(candidates.begin() + 1, {Choice(), best, 0, best});
  return candidates;
}

bool same_schedule(const Choice& a, const Choice& b) {
  return a.algorithm == b.algorithm && a.parameters == b.parameters && a.arrangement == b.arrangement;
}

bool same_choice(const Choice& a, const Choice& b) {
  return same_schedule(a, b) && a.slice_bytes == b.slice_bytes && a.board == b.board;
}

const char* algorithm_name(const Choice& choice, const Problem& problem) {
  return choice.algorithm == nullptr ? problem.candidate.data() : choice.algorithm->name.data();
}

std::string name_of(const Choice& choice, const Problem& problem) {
  std::string name(algorithm_name(choice, problem));
  if (choice.algorithm == nullptr) return name;
  const Parameters& parameters = choice.parameters;
  if (!parameters.scale_out.empty()) name += fmt::format(" over {}", parameters.scale_out);
  if (parameters.radix != 0) name += fmt::format(", radix {}", parameters.radix);
  if (parameters.max_transfers != 0) name += fmt::format(", {} transfers", parameters.max_transfers);
  if (choice.arrangement != Arrangement::given)
    name += choice.arrangement == Arrangement::fitted ? ", fitted" : ", by racks";
  if (choice.board != Switch::automatic)
    name += choice.board == Switch::on ? ", with the board" : ", no board";
  if (choice.slice_bytes * (has_blocks(choice.algorithm->pattern) ? problem.where.layout.ranks() : 1) <
      problem.bytes)
    name += fmt::format(", {} slices", size_text(choice.slice_bytes));
  return name;
}

}  // namespace tutti::core

#include "dispatch/planner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/record.hpp"
#include "schedule/graph.hpp"
#include "select/sums.hpp"
#include "select/table.hpp"
#include "topology/cores.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_plans = 128;

/// Whether inputs must be prepared and results finished, because one kernel cannot do it all.
bool needs_stages(const Shape& shape, const Layout& layout, const FlowSpec& spec) {
  if (!reduces(shape.operation) || shape.op == Operator::user) return false;
  if (is_one_of(shape.op, Operator::scaled_sum, Operator::square_add)) return true;
  // Here some result is made of one input, which no kernel would touch.
  const bool lone_inputs = layout.ranks() == 1 || is_scan(shape.operation);
  if (lone_inputs)
    return is_float(shape.type) || shape.type == Type::boolean || shape.op == Operator::mean ||
           is_logical(shape.op);
  const bool needs_care =
      shape.op == Operator::mean || (is_float16(shape.type) && shape.op <= Operator::product);
  return needs_care && !sums_at_once(*spec.algorithm, layout, spec.nesting);
}

}  // namespace

Grouping Planner::grouping_of(const Shape& shape) const {
  return shape.group_size == 0 ? Grouping{layout_.ranks(), 1}
                               : Grouping{shape.group_size, static_cast<int>(shape.group_stride)};
}

Problem Planner::problem_of(const Shape& shape, const Settings& settings) const {
  const Grouping grouping = grouping_of(shape);
  const bool forwards = reach_of(settings) > 0;
  Layout group = grouping.size == layout_.ranks() ? layout_ : layout_.of(grouping.members(rank_));
  // Groups that forward for each other must choose alike, so all go by the first that is most spread out.
  for (Rank rank = layout_.ranks() - 1, most = 0; forwards && rank >= 0; --rank) {
    if (grouping.index_of(rank) != 0) continue;
    if (Layout other = layout_.of(grouping.members(rank)); other.hosts() >= most) {
      most = other.hosts();
      group = std::move(other);
    }
  }
  const bool counts_blocks = has_blocks(pattern_of(shape.operation)) && !has_counts(shape.operation) &&
                             shape.operation != Operation::reduce_scatter_padded;
  return {shape.operation,
          shape.type,
          shape.commutative,
          shape.count * shape.element_size * (counts_blocks ? grouping.size : 1),
          info_.locality_of(group),
          {},
          false,
          grouping.stride > 1,
          shape.group_size != 0,
          shape.op};
}

Binding Planner::bind(const Shape& shape, const Problem& problem, const Choice& choice,
                      std::shared_ptr<const RankMap> rank_map, const Settings& settings) {
  Binding binding;
  std::uint64_t rest = hash_text(choice.parameters.scale_out,
                                 hash_number(rank_map ? index_of(choice.arrangement) : 0, shape.counts_hash));
  if (choice.algorithm != nullptr) {
    const FlowSpec spec{choice.algorithm,    choice.parameters,
                        grouping_of(shape),  shape.root,
                        choice.reach,        shape.in_place,
                        std::move(rank_map), choice.algorithm->is(nested) ? nesting_of(problem) : Nesting()};
    binding.plan = plan_for(spec);
    if (rank_ == 0 && !settings.graph_folder.empty()) write_graph(spec, settings.graph_folder);
    binding.compress = settings.compress;
    binding.quantizes = quantizes(problem, settings);
    // Only sums of fp32 are quantized as they are.
    binding.staged = needs_stages(shape, problem.where.layout, spec) ||
                     (binding.quantizes && (shape.type != Type::float32 || shape.op != Operator::sum));
    bind_data(shape, problem, choice, settings, binding);
    rest = hash_text(choice.algorithm->name, binding.quantizes ? ~rest : rest);
  }
  for (const std::uint64_t number :
       {binding.slice_elements, std::uint64_t{binding.element_size}, std::uint64_t{shape.element_size},
        std::uint64_t{shape.group_size}, std::uint64_t{shape.group_stride},
        std::uint64_t(choice.parameters.radix), std::uint64_t(choice.parameters.max_transfers),
        std::uint64_t(choice.reach)}) {
    rest = hash_number(number, rest);
  }
  binding.signature = Signature::of(shape.operation, shape.type, shape.op, shape.root, shape.count, rest);
  return binding;
}

void Planner::bind_data(const Shape& shape, const Problem& problem, const Choice& choice,
                        const Settings& settings, Binding& binding) const {
  binding.copied = binding.staged || settings.staging;
  // Shared memory takes a message in any pieces at no cost, where a socket would take a system call for each.
  binding.reads_runs = shape.fused && !binding.copied && problem.where.shared_memory;
  const Type type = binding.staged ? wide_type(shape.type) : shape.type;
  binding.element_size = binding.staged ? size_of(type) : shape.element_size;
  binding.fold_type = type;
  binding.fold_op = binding.staged ? combining_operator(shape.op) : shape.op;
  if (reduces(shape.operation) && shape.op != Operator::user)
    binding.kernel = fold_kernel(type, binding.fold_op);
  // A message may carry a slice of every share, and its length has 32 bits.
  const std::uint64_t shares = has_blocks(pattern_of(shape.operation)) ? problem.where.layout.ranks() : 1;
  binding.slice_elements =
      std::max<std::uint64_t>(std::min(choice.slice_bytes, GiB / shares) / binding.element_size, 1);
  binding.slices_in_flight = choice.slices_in_flight;
  if (settings.slices_in_flight == 0 && !problem.where.shared_memory)
    binding.slice_bytes = binding.slice_elements * binding.element_size * shares;
  // A device answers late, so more must be under way.
  binding.slices_on_device =
      settings.slices_in_flight != 0
          ? settings.slices_in_flight
          : static_cast<int>(std::clamp<std::uint64_t>(
                16 * MiB / shares / binding.element_size / binding.slice_elements, 4, 16));
  // Ranks that share a last-level cache are rarely more than eight.
  const std::uint64_t neighbours =
      std::clamp(problem.where.layout.ranks() / problem.where.layout.hosts(), 1, 8);
  const Pattern pattern = pattern_of(shape.operation);
  const bool has_two_vectors =
      !shape.in_place && (pattern == Pattern::alltoall || (reduces(shape.operation) && !has_blocks(pattern)));
  // A sum in place has just read its output, so the lines are in the cache already. A strided one writes to
  // scratch.
  binding.stream = !binding.copied && !shape.fused &&
                   !((shape.in_place || shape.strided) && reduces(shape.operation)) &&
                   overflows_cache((has_two_vectors ? 2 : 1) * problem.bytes * neighbours);
  if (uses_board(choice, problem)) binding.least_posting_bytes = least_posting_bytes(shape.operation);
  bind_flat(shape, choice, binding);
  const bool copies_once = settings.single_copy == Switch::automatic ? prefers_single_copy(problem)
                                                                     : settings.single_copy == Switch::on;
  binding.lending = copies_once ? Lending::any : Lending::shared;
  binding.workers =
      info_.workers.for_call_of(has_private_counts(shape.operation) ? UINT64_MAX : problem.bytes);
}

void Planner::bind_flat(const Shape& shape, const Choice& choice, Binding& binding) const {
  const Plan& plan = *binding.plan;
  // Larger messages are worth writing once for all readers, or pipelining.
  const std::uint64_t largest =
      std::min({short_limit, info_.buffer_size,
                plan.posting_sends.empty() ? SIZE_MAX : binding.least_posting_bytes - 1});
  if (!plan.flat || !info_.shared_memory || choice.reach != 0 || binding.copied || shape.fused ||
      shape.strided || shape.operation == Operation::reduce_scatter_padded)
    return;
  binding.longest_flat_share = std::min(binding.slice_elements, largest / shape.element_size);
  if (has_counts(shape.operation) ? plan.flat->moves_whole_shares : shape.count <= binding.longest_flat_share)
    binding.flat = &*plan.flat;
}

void Planner::write_graph(const FlowSpec& spec, const std::string& folder) {
  std::string name = fmt::format("{}-{}-{}ranks", name_of(plain_operation(spec.algorithm->pattern)),
                                 spec.algorithm->name, layout_.ranks());
  const bool grouped = spec.grouping.size < layout_.ranks();
  for (const auto& [label, value] : {std::pair{"root", spec.root},
                                     {"radix", spec.parameters.radix},
                                     {"transfers", spec.parameters.max_transfers},
                                     {"group", grouped ? spec.grouping.size : 0},
                                     {"stride", grouped ? spec.grouping.stride : 0},
                                     {"reach", spec.reach}}) {
    if (value != 0) name += fmt::format("-{}{}", label, value);
  }
  if (!spec.parameters.scale_out.empty()) name += fmt::format("-over-{}", spec.parameters.scale_out);
  if (spec.rank_map) name += spec.rank_map->layout.hosts() == layout_.hosts() ? "-fitted" : "-racks";
  // Communicators of one size may lie differently on the hosts.
  std::uint64_t placement = 0;
  for (Rank rank = 0; rank < layout_.ranks(); ++rank)
    placement =
        hash_number(layout_.domain_of(rank, Level::cache) * max_ranks + layout_.host_of(rank), placement + 1);
  if (spec.algorithm->is(nested)) placement ^= fingerprint_of(SumOrder(layout_, spec.nesting));
  const std::string path = fmt::format("{}/{}-{:04x}.dot", folder, name, placement & 0xffff);
  if (!graphs_.insert(path).second) return;
  try {
    replace_file(path, draw(spec.traffic(layout_), layout_, name, 0));
  } catch (const Error& error) {
    warn_once("graph_folder", fmt::format("graph_folder: {}", error.what()));
  }
}

std::shared_ptr<const Plan> Planner::plan_for(const FlowSpec& spec) {
  auto entry = std::ranges::find(plans_, spec, &Entry::spec);
  if (entry == plans_.end()) {
    auto plan = std::make_shared<const Plan>(spec.flow(layout_, rank_), layout_, rank_);
    entry = plans_.size() < most_plans ? plans_.emplace(plans_.end())
                                       : std::ranges::min_element(plans_, {}, &Entry::last_use);
    *entry = {spec, std::move(plan), 0};
  }
  entry->last_use = ++uses_;
  return entry->plan;
}

}  // namespace tutti::core

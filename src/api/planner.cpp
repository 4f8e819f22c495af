#include "api/planner.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/record.hpp"
#include "schedule/graph.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_plans = 128;

std::size_t last_level_cache() {
  static const long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
  return bytes > 0 ? static_cast<std::size_t>(bytes) : 32 * MiB;
}

/// Whether inputs must be prepared and results finished, because one kernel cannot do it all.
bool needs_stages(const Shape& shape, const Choice& choice, int ranks) {
  if (!reduces(shape.operation) || shape.op == Operator::user) return false;
  if (is_one_of(shape.op, Operator::scaled_sum, Operator::square_add)) return true;
  // Here some result is made of one input, which no kernel would touch.
  const bool lone_inputs = ranks == 1 || is_scan(shape.operation);
  if (lone_inputs)
    return is_float(shape.type) || shape.type == Type::boolean || shape.op == Operator::mean ||
           is_logical(shape.op);
  if (choice.algorithm->is(flat)) return false;
  return shape.op == Operator::mean ||
         (is_float16(shape.type) && !choice.forced && shape.op <= Operator::product);
}

}  // namespace

Planner::Planner(Layout layout, Rank rank, Site site, std::string candidate,
                 std::uint32_t candidate_operations)
    : layout_(std::move(layout)),
      rank_(rank),
      site_(site),
      candidate_(std::move(candidate)),
      candidate_operations_(candidate_operations) {}

Problem Planner::problem_of(const Shape& shape, Grouping grouping, bool forwards) const {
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
          {group, site_.shared_memory && group.hosts() == 1, site_.crowded, site_.cell_size}};
}

Planner::Decision Planner::decide(const Shape& shape, const Settings& settings) {
  const Grouping grouping = shape.group_size == 0
                                ? Grouping{layout_.ranks(), 1}
                                : Grouping{shape.group_size, static_cast<int>(shape.group_stride)};
  const Problem problem = problem_of(shape, grouping, reach_of(settings) > 0);
  const Choice choice = choose(problem, settings, candidate_);
  Decision decision{{},
                    choice.algorithm == nullptr ? candidate_.c_str() : choice.algorithm->name.data(),
                    choice.reason.data()};
  if (choice.forced) decision.reason = reasons_.insert(explain(choice, problem, settings)).first->c_str();
  Binding& binding = decision.binding;
  if (choice.algorithm != nullptr) {
    const Recipe recipe{choice.algorithm, choice.parameters, grouping,
                        shape.root,       choice.reach,      shape.in_place};
    binding.plan = plan_for(recipe);
    if (rank_ == 0 && !settings.graph_folder.empty()) write_graph(recipe, settings.graph_folder);
    bind_data(shape, problem, choice, settings, binding);
  } else if ((candidate_operations_ >> index_of(shape.operation) & 1) == 0 || !shape.blocking ||
             shape.fused) {
    fail(Status::setting,
         "the candidate {} cannot serve this {}: it takes blocking, unfused calls of the operations that it "
         "lists",
         candidate_, name_of(shape.operation));
  }

  std::uint64_t rest =
      hash_text(choice.parameters.scale_out, hash_text(decision.algorithm, shape.counts_hash));
  for (const std::uint64_t number :
       {binding.slice_elements, std::uint64_t{binding.element_size}, std::uint64_t{shape.element_size},
        std::uint64_t{shape.group_size}, std::uint64_t{shape.group_stride},
        std::uint64_t(choice.parameters.radix), std::uint64_t(choice.parameters.max_transfers),
        std::uint64_t(choice.reach)}) {
    rest = hash_number(number, rest);
  }
  binding.signature = Signature::of(shape.operation, shape.type, shape.op, shape.root, shape.count, rest);
  if (rank_ == 0 && logs(LogLevel::info)) {
    log(LogLevel::info, "{} on {} ranks runs {} ({})", binding.signature.text(), grouping.size,
        decision.algorithm, decision.reason);
  }
  return decision;
}

void Planner::bind_data(const Shape& shape, const Problem& problem, const Choice& choice,
                        const Settings& settings, Binding& binding) const {
  binding.staged = needs_stages(shape, choice, problem.where.layout.ranks());
  const Type type = binding.staged ? wide_type(shape.type) : shape.type;
  binding.element_size = binding.staged ? size_of(type) : shape.element_size;
  if (reduces(shape.operation) && shape.op != Operator::user) {
    binding.kernel = fold_kernel(type, binding.staged ? combining_operator(shape.op) : shape.op);
  }
  // A message may carry a slice of every share, and its length has 32 bits.
  const std::uint64_t shares = has_blocks(pattern_of(shape.operation)) ? problem.where.layout.ranks() : 1;
  binding.slice_elements =
      std::max<std::uint64_t>(std::min(choice.slice_bytes, GiB / shares) / binding.element_size, 1);
  binding.slices_in_flight = choice.slices_in_flight;
  // Ranks that share a last-level cache are rarely more than eight.
  const std::uint64_t neighbours =
      std::clamp(problem.where.layout.ranks() / problem.where.layout.hosts(), 1, 8);
  binding.stream = !binding.staged && !shape.fused && 2 * problem.bytes * neighbours > last_level_cache();
  // Larger messages are worth writing once for all readers, or pipelining.
  const std::uint64_t largest = binding.plan->notice_sends.empty() ? 32 * KiB : 4 * KiB - 1;
  binding.express = binding.plan->express && site_.shared_memory && choice.reach == 0 && !binding.staged &&
                    !shape.fused && shape.op != Operator::user && !has_counts(shape.operation) &&
                    shape.operation != Operation::reduce_scatter_padded &&
                    shape.count <= binding.slice_elements && shape.count * shape.element_size <= largest;
  binding.lending = settings.single_copy == Switch::on ? Lending::any : Lending::shared;
}

void Planner::write_graph(const Recipe& recipe, const std::string& folder) {
  std::string name = fmt::format("{}-{}-{}ranks", name_of(plain_operation(recipe.algorithm->pattern)),
                                 recipe.algorithm->name, layout_.ranks());
  const bool grouped = recipe.grouping.size < layout_.ranks();
  for (const auto& [label, value] : {std::pair{"root", recipe.root},
                                     {"radix", recipe.parameters.radix},
                                     {"transfers", recipe.parameters.max_transfers},
                                     {"group", grouped ? recipe.grouping.size : 0},
                                     {"stride", grouped ? recipe.grouping.stride : 0},
                                     {"reach", recipe.reach}}) {
    if (value != 0) name += fmt::format("-{}{}", label, value);
  }
  if (!recipe.parameters.scale_out.empty()) name += fmt::format("-over-{}", recipe.parameters.scale_out);
  // Communicators of one size may lie differently on the hosts.
  std::uint64_t placement = 0;
  for (Rank rank = 0; rank < layout_.ranks(); ++rank)
    placement =
        hash_number(layout_.domain_of(rank, Level::cache) * max_ranks + layout_.host_of(rank), placement + 1);
  const std::string path = fmt::format("{}/{}-{:04x}.dot", folder, name, placement & 0xffff);
  if (!graphs_.insert(path).second) return;
  try {
    replace_file(path, draw(recipe.traffic(layout_), layout_, name, 0));
  } catch (const Error& error) {
    warn_once("graph_folder", fmt::format("graph_folder: {}", error.what()));
  }
}

std::shared_ptr<const Plan> Planner::plan_for(const Recipe& recipe) {
  auto entry = std::ranges::find(plans_, recipe, &Entry::recipe);
  if (entry == plans_.end()) {
    auto plan = std::make_shared<const Plan>(recipe.flow(layout_, rank_), layout_, rank_);
    entry = plans_.size() < most_plans ? plans_.emplace(plans_.end())
                                       : std::ranges::min_element(plans_, {}, &Entry::last_use);
    *entry = {recipe, std::move(plan), 0};
  }
  entry->last_use = ++uses_;
  return entry->plan;
}

Profile::Profile(Planner& planner, Settings settings) : Binder(std::move(settings)), planner_(planner) {
  check_rules(this->settings(), planner.candidate());
}

std::size_t Profile::index_for(const Shape& shape) {
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), &shape, sizeof words);
  return hash_number(hash_number(words[0], words[1] << 32), shape.count ^ shape.counts_hash) >>
         (64 - memo_bits);
}

const Binding* Profile::bind_if_known(const Shape& shape) noexcept {
  if (memos_.empty()) return nullptr;
  const auto holds = [&](std::size_t index) {
    return std::memcmp(&memos_[index].shape, &shape, sizeof shape) == 0;
  };
  std::size_t index = index_for(shape);
  if (!holds(index) && !holds(index ^= 1)) [[unlikely]]
    return nullptr;
  const Memo* memo = &memos_[index];
  planner_.last_algorithm.store(memo->decision.algorithm, std::memory_order_release);
  planner_.last_reason.store(memo->decision.reason, std::memory_order_release);
  return &memo->decision.binding;
}

const Binding& Profile::bind(const Shape& shape) {
  if (const Binding* known = bind_if_known(shape)) [[likely]]
    return *known;
  memos_.resize(1 << memo_bits);
  Memo fresh{shape, planner_.decide(shape, settings())};
  const std::size_t index = index_for(shape);
  memos_[index ^ 1] = std::exchange(memos_[index], std::move(fresh));
  return *bind_if_known(shape);
}

}  // namespace tutti::core

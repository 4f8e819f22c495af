#include "api/planner.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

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

Problem Planner::problem_of(const Shape& shape, const Grouping& grouping) const {
  const int hosts =
      grouping.size == layout_.ranks() ? layout_.hosts() : layout_.of(grouping.members(rank_)).hosts();
  const bool counts_blocks = has_blocks(pattern_of(shape.operation)) && !has_counts(shape.operation) &&
                             shape.operation != Operation::reduce_scatter_padded;
  return {shape.operation,
          shape.type,
          shape.commutative,
          shape.count * shape.element_size * (counts_blocks ? grouping.size : 1),
          {grouping.size, hosts, site_.shared_memory && hosts == 1, site_.crowded, site_.cell_size}};
}

Planner::Decision Planner::decide(const Shape& shape, const Settings& settings) {
  const Grouping grouping = shape.group_size == 0
                                ? Grouping{layout_.ranks(), 1}
                                : Grouping{shape.group_size, static_cast<int>(shape.group_stride)};
  const Problem problem = problem_of(shape, grouping);
  const Choice choice = choose(problem, settings, candidate_);
  Decision decision{{},
                    choice.algorithm == nullptr ? candidate_.c_str() : choice.algorithm->name.data(),
                    choice.reason.data()};
  if (choice.forced) {
    decision.reason =
        reasons_
            .insert("forced by " + settings.as_given(name_of(ruling_operation(shape.operation, settings))))
            .first->c_str();
  }
  Binding& binding = decision.binding;
  if (choice.algorithm != nullptr) {
    binding.plan = plan_for({choice.algorithm, choice.parameters, grouping, shape.root, shape.in_place});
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
        std::uint64_t(choice.parameters.radix), std::uint64_t(choice.parameters.max_transfers)}) {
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
  binding.staged = needs_stages(shape, choice, problem.where.ranks);
  const Type type = binding.staged ? wide_type(shape.type) : shape.type;
  binding.element_size = binding.staged ? size_of(type) : shape.element_size;
  if (reduces(shape.operation) && shape.op != Operator::user) {
    binding.kernel = fold_kernel(type, binding.staged ? combining_operator(shape.op) : shape.op);
  }
  // A message may carry a slice of every share, and its length has 32 bits.
  const std::uint64_t shares = has_blocks(pattern_of(shape.operation)) ? problem.where.ranks : 1;
  binding.slice_elements =
      std::max<std::uint64_t>(std::min(choice.slice_bytes, GiB / shares) / binding.element_size, 1);
  binding.slices_in_flight = choice.slices_in_flight;
  // Ranks that share a last-level cache are rarely more than eight.
  const std::uint64_t neighbours = std::clamp(problem.where.ranks / problem.where.hosts, 1, 8);
  binding.stream = !binding.staged && !shape.fused && 2 * problem.bytes * neighbours > last_level_cache();
  // Larger messages are worth writing once for all readers, or pipelining.
  const std::uint64_t largest = binding.plan->notice_sends.empty() ? 32 * KiB : 4 * KiB - 1;
  binding.express = binding.plan->express && problem.where.shared_memory && !binding.staged && !shape.fused &&
                    shape.op != Operator::user && !has_counts(shape.operation) &&
                    shape.operation != Operation::reduce_scatter_padded &&
                    shape.count <= binding.slice_elements && shape.count * shape.element_size <= largest;
  // A read through the kernel cannot reduce, so it saves a copy only where data just moves.
  binding.lending =
      settings.single_copy == Switch::on || !reduces(shape.operation) ? Lending::any : Lending::shared;
}

std::shared_ptr<const Plan> Planner::plan_for(const Key& key) {
  auto entry = std::ranges::find(plans_, key, &Entry::key);
  if (entry == plans_.end()) {
    const Grouping& grouping = key.grouping;
    const Layout group_layout = layout_.of(grouping.members(rank_));
    const Role role{key.algorithm->pattern, grouping.size, grouping.index_of(rank_), key.root};
    Flow flow(write_schedule(*key.algorithm, role, group_layout, key.parameters), key.in_place);
    for (Flow::Step& step : flow.steps) {
      if (step.peer >= 0) step.peer = grouping.member(rank_, step.peer);
    }
    auto plan = std::make_shared<const Plan>(std::move(flow), layout_, rank_);
    entry = plans_.size() < most_plans ? plans_.emplace(plans_.end())
                                       : std::ranges::min_element(plans_, {}, &Entry::last_use);
    *entry = {key, std::move(plan), 0};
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
  const Memo* memo = memos_.empty() ? nullptr : &memos_[index_for(shape)];
  if (memo == nullptr || std::memcmp(&memo->shape, &shape, sizeof shape) != 0) [[unlikely]]
    return nullptr;
  planner_.last_algorithm.store(memo->decision.algorithm, std::memory_order_release);
  planner_.last_reason.store(memo->decision.reason, std::memory_order_release);
  return &memo->decision.binding;
}

const Binding& Profile::bind(const Shape& shape) {
  if (const Binding* known = bind_if_known(shape)) [[likely]]
    return *known;
  memos_.resize(1 << memo_bits);
  memos_[index_for(shape)] = {shape, planner_.decide(shape, settings())};
  return *bind_if_known(shape);
}

}  // namespace tutti::core

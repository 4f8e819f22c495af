#include "dispatch/selector.hpp"

#include <cstring>

#include "base/log.hpp"
#include "base/record.hpp"

namespace tutti::core {
namespace {

/// Of the whole vector, or for private counts the more of what this rank sends and receives.
std::uint64_t bytes_of(const Call& call, const Problem& problem) {
  if (!has_private_counts(call.shape.operation)) return problem.bytes;
  std::array<std::uint64_t, 2> counts{};
  for (const Piece& piece : call.pieces) {
    counts[0] += piece.in != nullptr ? piece.count : 0;
    counts[1] += piece.out != nullptr ? piece.count : 0;
  }
  return std::ranges::max(counts) * call.shape.element_size;
}

/// A NaN may win or lose, narrow integers may wrap or saturate, and a lone truth value may keep its bits.
bool is_disputed(const Shape& shape) {
  if (!reduces(shape.operation)) return false;
  if (is_float(shape.type)) return is_one_of(shape.op, Operator::min, Operator::max);
  return is_logical(shape.op) ? is_scan(shape.operation)
                              : shape.element_size < 4 && shape.op <= Operator::product;
}

}  // namespace

Selector::Selector(Dispatcher& dispatcher, Settings settings, bool internal)
    : Binder(std::move(settings)),
      dispatcher_(dispatcher),
      internal_(internal),
      watched_(dispatcher.tuning.watches() && !internal),
      settings_hash_(this->settings().agreed_hash()) {
  check_rules(this->settings(), dispatcher.candidate_name);
}

std::size_t Selector::index_for(const Shape& shape) {
  std::array<std::uint64_t, 2> words{};
  std::memcpy(words.data(), &shape, sizeof words);
  return hash_number(hash_number(words[0], words[1] << 32), shape.count ^ shape.counts_hash) >>
         (64 - memo_bits);
}

Selector::Memo* Selector::find(const Shape& shape) {
  const auto holds = [&](std::size_t index) {
    return memos_[index] && std::memcmp(&memos_[index]->shape, &shape, sizeof shape) == 0;
  };
  std::size_t index = index_for(shape);
  return holds(index) || holds(index ^= 1) ? memos_[index].get() : nullptr;
}

void Selector::announce(const char* algorithm, const char* reason) {
  dispatcher_.last_algorithm.store(algorithm, std::memory_order_release);
  dispatcher_.last_reason.store(reason, std::memory_order_release);
}

inline const Selector::Memo* Selector::find_quiet(const Shape& shape) {
  const Memo* memo = find(shape);
  const bool is_quiet = memo != nullptr && memo->version == memo->size_class->version &&
                        memo->size_class->calls < memo->size_class->quiet_until && !memo->is_seen_each_time;
  return is_quiet ? memo : nullptr;
}

inline const Binding& Selector::repeat(const Memo& memo) {
  ++memo.size_class->calls;
  announce(memo.algorithm, memo.reason);
  return memo.binding;
}

const Binding& Selector::bind(const Call& call) {
  const Memo* memo = find_quiet(call.shape);
  if (memo == nullptr) [[unlikely]]
    return bind_slowly(call);
  return repeat(*memo);
}

const Binding* Selector::bind_early(const Call& call) {
  const Memo* memo = find_quiet(call.shape);
  // A flat plan is quicker, even though it must wait.
  return memo == nullptr || !memo->binding.plan || memo->binding.runs_flat(call) ? nullptr : &repeat(*memo);
}

bool Selector::can_candidate_serve(const Shape& shape) const {
  return (dispatcher_.candidate.operations >> index_of(shape.operation) & 1) != 0 && shape.blocking &&
         !shape.fused;
}

std::string_view Selector::candidate_for(const Shape& shape) const {
  // oneCCL's rule for a candidate that cannot serve leaves the choice to tutti.
  const bool is_left =
      !can_candidate_serve(shape) && settings().entry(name_of(shape.operation)).source == Source::inherited;
  return is_left ? std::string_view() : dispatcher_.candidate_name;
}

Choice Selector::first_choice(const Shape& shape, const Problem& problem) const {
  const Choice choice = choose(problem, settings(), candidate_for(shape));
  if (choice.algorithm == nullptr && !can_candidate_serve(shape)) {
    fail(Status::setting,
         "the candidate {} cannot serve this {}: it takes blocking, unfused calls of the operations that it "
         "lists",
         dispatcher_.candidate_name, name_of(shape.operation));
  }
  return choice;
}

void Selector::check_rule(const Shape& shape) {
  if (!is_collective(shape.operation) || !has_rule(shape.operation, settings())) [[likely]]
    return;
  const std::uint64_t hash = hash_text({reinterpret_cast<const char*>(&shape), sizeof shape}, 1);
  if (last_checked_.load(std::memory_order_relaxed) == hash) return;
  static_cast<void>(first_choice(shape, problem_of(shape)));
  last_checked_.store(hash, std::memory_order_relaxed);
}

Problem Selector::problem_of(const Shape& shape) const {
  Problem problem = dispatcher_.planner.problem_of(shape, settings());
  problem.adds_no_waits = dispatcher_.candidate.adds_no_waits != 0;
  return problem;
}

Selector::Memo& Selector::add(const Shape& shape) {
  Memo fresh{.shape = shape, .problem = problem_of(shape)};
  fresh.first = first_choice(shape, fresh.problem);
  // Another library may give the program's operator its operands in another order, even on two ranks.
  const bool competes =
      dispatcher_.candidate.competes != 0 && !(reduces(shape.operation) && shape.op == Operator::user);
  if (can_candidate_serve(shape) && (fresh.first.algorithm == nullptr || competes)) {
    fresh.problem.candidate = dispatcher_.candidate_name;
    fresh.problem.disputed = is_disputed(shape);
  }
  const bool leaves_sum = !fresh.problem.candidate.empty() && !fresh.first.forced && !internal_ &&
                          dispatcher_.candidate.takes_sums_between_hosts != 0 &&
                          has_rounding_between_hosts(fresh.problem) && !settings().deterministic &&
                          !may_reorder(settings());
  if (leaves_sum) fresh.first = {.reason = "it takes all sums of floats between hosts, so that they repeat"};
  fresh.first_reason =
      fresh.first.forced
          ? dispatcher_.reasons.insert(explain(fresh.problem, settings(), candidate_for(shape)))
                .first->c_str()
          : fresh.first.reason.data();
  fresh.is_delta = settings().delta && !internal_ && dispatcher_.delta.serves(shape);
  if (fresh.is_delta && (fresh.first.forced || fresh.first.reach != 0)) {
    fail(Status::setting, "{} has an algorithm of its own, but this broadcast {}",
         settings().as_given("delta"),
         fresh.first.forced ? fmt::format("is {}", fresh.first_reason) : "is to be forwarded");
  }
  fresh.is_seen_each_time = fresh.is_delta || watched_ || settings().log_calls;
  find_size_class(fresh);
  const std::size_t index = index_for(shape);
  memos_[index ^ 1] = std::exchange(memos_[index], std::make_unique<Memo>(std::move(fresh)));
  return *memos_[index];
}

void Selector::find_size_class(Memo& memo) {
  Tuner& tuner = dispatcher_.tuning.tuner();
  // Groups may differ in their counts, and a tuning round's messages would not be forwarded.
  const bool shared =
      !internal_ && memo.shape.group_size == 0 && memo.first.reach == 0 && memo.first.algorithm != nullptr;
  Problem problem = memo.problem;
  if (shared && has_private_counts(problem.operation)) problem.bytes = tuner.agreed_bytes(problem.operation);
  // Calls with other candidates belong in other size classes.
  const int competition = problem.candidate.empty() ? 0 : problem.disputed ? 1 : 2;
  SizeClass& size_class = tuner.size_class_for(problem, memo.first, settings(), settings_hash_ + competition,
                                               internal_ ? Tuner::Sharing::internal
                                               : shared  ? Tuner::Sharing::shared
                                                         : Tuner::Sharing::local);
  if (*size_class.reason == '\0') size_class.reason = memo.first_reason;
  if (std::exchange(memo.size_class, &size_class) != &size_class) memo.version = 0;
}

[[gnu::noinline]] const Binding& Selector::bind_slowly(const Call& call) {
  const Shape& shape = call.shape;
  Memo* memo = find(shape);
  if (memo == nullptr) memo = &add(shape);
  try {
    if (has_private_counts(shape.operation)) find_size_class(*memo);
    const Signature cause = Signature::of(shape.operation, shape.type, shape.op, shape.root, shape.count,
                                          hash_number(settings_hash_, shape.counts_hash));
    if (memo->is_delta) {
      if (const Binding* step =
              dispatcher_.delta.next(call, settings(), cause, dispatcher_.tuning.tuner().model())) {
        announce("delta", "forced by delta=on");
        if (step->internal_call == nullptr) log_call(*step, *memo, "delta");
        return *step;
      }
    }
    const bool may_wait = !memo->problem.adds_no_waits || needs_everyone(shape);
    if (const Binding* internal_call =
            dispatcher_.tuning.internal_call_before(*memo->size_class, settings(), cause, may_wait))
      return *internal_call;
  } catch (const Error& error) {
    // The tuner has moved on, so this cannot be a refusal that leaves the communicator as it was.
    throw std::runtime_error(error.what());
  }
  dispatcher_.delta.reset();
  return bind_turn(call, *memo);
}

const Binding& Selector::bind_turn(const Call& call, Memo& memo) {
  SizeClass& size_class = *memo.size_class;
  if (memo.version != size_class.version) {
    const bool tuned = size_class.leader != SizeClass::untuned;
    const Choice& choice = tuned ? size_class.leading() : memo.first;
    memo.binding = bind_choice(memo, choice);
    memo.algorithm = algorithm_name(choice, memo.problem);
    memo.reason = tuned ? size_class.reason : memo.first_reason;
    memo.version = size_class.version;
    if (dispatcher_.planner.rank() == 0 && logs(LogLevel::info)) {
      log(LogLevel::info, "{} on {} ranks runs {} ({})", memo.binding.signature.text(),
          memo.problem.where.layout.ranks(), memo.algorithm, memo.reason);
    }
  }
  if (watched_ && (size_class.admits_candidate || dispatcher_.candidate.shadow != nullptr) &&
      Tuner::take_shadow(size_class)) {
    dispatcher_.trial = bind_choice(memo, {});
    dispatcher_.trial.shadow = !size_class.admits_candidate;
    announce(dispatcher_.candidate_name.c_str(), "timed for the report");
    return dispatcher_.tuning.timed(dispatcher_.trial, size_class, {SizeClass::shadow, true},
                                    bytes_of(call, memo.problem), false, dispatcher_.candidate_name.c_str());
  }
  const Tuner::Turn turn = Tuner::take_turn(size_class);
  const bool is_trial = turn.candidate != size_class.leader;
  if (is_trial) dispatcher_.trial = bind_choice(memo, size_class.candidates[turn.candidate].choice);
  const char* algorithm =
      is_trial ? algorithm_name(size_class.candidates[turn.candidate].choice, memo.problem) : memo.algorithm;
  announce(algorithm, is_trial ? "on trial" : memo.reason);
  const Binding& binding = is_trial ? dispatcher_.trial : memo.binding;
  log_call(binding, memo, algorithm);
  if (binding.quantizes && call.device != nullptr)
    warn_once("quantize", "quantize=int8: sending exact numbers, since this rank's buffers are on a device");
  if (turn.timed || watched_)
    return dispatcher_.tuning.timed(binding, size_class, turn, bytes_of(call, memo.problem),
                                    call.device != nullptr, algorithm);
  dispatcher_.tuning.skip_timing();
  return binding;
}

void Selector::log_call(const Binding& binding, const Memo& memo, const char* algorithm) const {
  if (!settings().log_calls) return;
  write_log(LogLevel::info,
            fmt::format("rank {} calls {} on {} ranks: {}", dispatcher_.planner.rank(),
                        binding.signature.text(), memo.problem.where.layout.ranks(), algorithm));
}

Binding Selector::bind_choice(const Memo& memo, Choice choice) {
  if (settings().slices_in_flight != 0) choice.slices_in_flight = settings().slices_in_flight;
  if (memo.size_class->on_devices) widen_for_devices(memo.problem, settings(), choice);
  const Model* model = memo.size_class->shared ? dispatcher_.tuning.tuner().model() : nullptr;
  std::shared_ptr<const RankMap> rank_map = model == nullptr ? nullptr : model->rank_map(choice.arrangement);
  Problem problem = memo.problem;
  problem.racks = memo.size_class->problem.racks;
  Binding binding = dispatcher_.planner.bind(memo.shape, problem, choice, std::move(rank_map), settings());
  if (model != nullptr && problem.where.layout.hosts() > 1) {
    const NetworkTopology& topology = model->topology();
    binding.surveyed_rate = topology.network.bandwidth;
    for (const double uplink : topology.uplinks)
      binding.surveyed_rate = std::min(binding.surveyed_rate, uplink);
  }
  // The engine would find this out only by and by, and with small slices never.
  if (model != nullptr && model->topology().site_latency > 0) {
    binding.round_trips = round_trips_to_cover(choice, model->topology());
    binding.slices_in_flight = slices_to_cover(binding.round_trips, model->topology().bandwidth_delay(),
                                               binding.slice_bytes, binding.slices_in_flight);
  }
  return binding;
}

}  // namespace tutti::core

#include "tuning/tuner.hpp"

#include <fmt/core.h>

#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "select/table.hpp"
#include "tuning/survey.hpp"

namespace tutti::core {
namespace {

/// Sizes come in classes, so only a program that keeps inventing settings can reach this.
constexpr std::size_t most_size_classes = 1024;

/// The first tuning round comes when a size class has moved this much, counting a call as 2 KiB more than its
/// bytes.
constexpr std::uint64_t first_work = 128 * KiB;
constexpr std::uint64_t work_of_a_call = 2 * KiB;
constexpr std::uint64_t warm_up_samples = 3;
/// About what a survey of a few hosts takes, and what listing a size class's candidates does. Neither is done
/// before the size class's calls have taken as long, so a job that ends early has lost at most what it had
/// spent.
constexpr double usual_survey = 20e-3;
constexpr double usual_listing = 3e-3;
/// Surveys after the first take at most one part in this many, and fewer while they find nothing new.
constexpr double least_patience = 8;
/// In tuning rounds, each of which gives every rank a turn on a core.
constexpr double turns_allowed = 4;
constexpr int most_second_looks = 4;
constexpr int furthest_lesson = 2;
constexpr int shadows = 6;
constexpr double hopeless_seconds = 1e3;

/// Whether the settings fix a part of the choice. What is learnt under them holds nowhere else.
bool restricts_choice(const Settings& settings, Operation operation) {
  return settings.slice_size != 0 || settings.slice_count > 1 ||
         (settings.one_shot_limit && operation == Operation::allreduce) || settings.radix != 0 ||
         settings.max_transfers != 0 || settings.board != Switch::automatic ||
         settings.arrangement != Arrangement::automatic ||
         !settings.scale_out_rules.at(index_of(plain_operation(pattern_of(operation)))).empty();
}

/// The program would have had its own candidate without tutti, so that one wins a near tie; besides, another
/// library is cold in a short trial. Not so for the briefest calls, to which the way through tutti adds much.
double with_head_start(double seconds) { return std::min(seconds, 0.85 * seconds + 0.3e-6); }

int find_choice(const SizeClass& size_class, const Choice& choice) {
  const auto found = std::ranges::find_if(
      size_class.candidates, [&](const Candidate& one) { return same_choice(one.choice, choice); });
  return found == size_class.candidates.end() ? SizeClass::untuned
                                              : static_cast<int>(found - size_class.candidates.begin());
}

/// The lesson's choice, and its counterpart in the other order of ranks: today's hosts may lie otherwise.
std::vector<Choice> choices_in(const Lesson& lesson, const Model& model) {
  Choice choice = choice_in(lesson);
  if (choice.arrangement == Arrangement::racks && !model.topology().racks.empty()) return {choice};
  choice.arrangement = Arrangement::given;
  std::vector choices{choice};
  if (model.rank_map(Arrangement::fitted))
    choices.insert(choices.begin(), choice)->arrangement = Arrangement::fitted;
  return choices;
}

/// The one that is predicted to be fastest, of those that are listed.
int find_best(const SizeClass& size_class, std::span<const Choice> choices) {
  int best = SizeClass::untuned;
  for (const Choice& choice : choices) {
    const int index = find_choice(size_class, choice);
    if (index != SizeClass::untuned &&
        (best == SizeClass::untuned ||
         size_class.candidates[index].predicted < size_class.candidates[best].predicted))
      best = index;
  }
  return best;
}

/// Whatever the model got wrong about an algorithm at one size, it gets wrong at the next.
void correct_by(const SizeClass& neighbour, SizeClass& size_class) {
  const auto error_of = [](const Candidate& one) { return one.times.typical() / one.predicted; };
  for (Candidate& candidate : size_class.candidates) {
    double error = 0;
    for (const Candidate& other : neighbour.candidates) {
      if (other.times.count() > 0 && same_schedule(other.choice, candidate.choice))
        error = error == 0 ? error_of(other) : std::min(error, error_of(other));
    }
    candidate.expected *= error != 0 ? error : error_of(neighbour.candidates[neighbour.leader]);
  }
}

}  // namespace

Choice choice_in(const Lesson& lesson) {
  const Settings settings = Settings().with(lesson.settings);
  check_rules(settings, {});
  const std::vector<Rule>& rules = settings.rules.at(index_of(lesson.operation));
  const Algorithm* algorithm =
      rules.size() == 1 ? find_algorithm(pattern_of(lesson.operation), rules[0].algorithm) : nullptr;
  if (algorithm == nullptr || settings.slice_size == 0)
    fail(Status::setting, "expected one algorithm for {} and a slice_size", name_of(lesson.operation));
  Choice choice = unsliced(*algorithm, {.operation = lesson.operation, .bytes = lesson.bytes}, settings);
  choice.slice_bytes = settings.slice_size;
  choice.slices_in_flight = std::max(settings.slices_in_flight, 1);
  choice.forced = false;
  return choice;
}

Tuner::Key Tuner::key_of(const Problem& problem, Arithmetic arithmetic, std::uint64_t settings_hash) {
  return {settings_hash,
          problem.operation,
          arithmetic,
          log2_size_of(problem.bytes),
          nullptr,
          Sharing::shared,
          has_rounding_between_hosts(problem),
          arithmetic == Arithmetic::float16 && problem.type == Type::bfloat16};
}

SizeClass& Tuner::size_class_for(const Problem& problem, const Choice& first, const Settings& settings,
                                 std::uint64_t settings_hash, Sharing sharing) {
  const Arithmetic arithmetic = arithmetic_of(problem, settings);
  Key key = key_of(problem, arithmetic, settings_hash);
  key.forced = first.forced ? first.algorithm : nullptr;
  const bool awaits_racks =
      sharing == Sharing::shared && first.algorithm->is(nested) && follows_racks(problem, settings);
  if (sharing == Sharing::shared && shared_size_classes_ >= most_size_classes && !index_.contains(key))
    sharing = Sharing::local;
  const bool shared = sharing == Sharing::shared;
  if (!shared) {
    key.settings_hash = (first.forced ? 1 : 0) + (awaits_racks ? 2 : 0);
    key.forced = first.algorithm;
    key.sharing = sharing;
  }
  SizeClass*& slot = index_[key];
  if (slot != nullptr) return *slot;
  shared_size_classes_ += shared ? 1 : 0;
  SizeClass& size_class = size_classes_.emplace_back();
  size_class.problem = problem;
  size_class.arithmetic = arithmetic;
  size_class.log2_size = key.log2_size;
  size_class.settings_hash = settings_hash;
  size_class.shared = shared;
  size_class.internal = sharing == Sharing::internal;
  size_class.restricted = restricts_choice(settings, problem.operation);
  size_class.tuner = shared && !first.forced && layout_.ranks() > 1 ? settings.tuner : TunerChoice::off;
  size_class.first = first;
  size_class.keeps_order = needs_nested(problem, settings);
  size_class.awaits_racks = awaits_racks;
  size_class.leader_name = name_of(first, problem);
  size_class.admits_candidate = admits_candidate(problem, settings);
  if (!problem.candidate.empty() && size_class.tuner != TunerChoice::off && !frozen_)
    size_class.shadows_due = shadows;
  return *(slot = &size_class);
}

bool Tuner::needs_survey(const SizeClass& size_class) const {
  if (layout_.hosts() > 1)
    return size_class.tuner != TunerChoice::off || size_class.first.arrangement != Arrangement::given;
  // On one host the table was measured, and is a better start than the model.
  return is_one_of(size_class.tuner, TunerChoice::model, TunerChoice::star_pruned);
}

Tuner::Need Tuner::prepare(SizeClass& size_class, const Settings& settings, bool may_wait) {
  if (may_wait)
    return postponed_ != Need::nothing && size_class.first.reach == 0 ? postponed_
                                                                      : need_of(size_class, settings);
  const Need need = need_of(size_class, settings);
  if (need == Need::nothing) return need;
  // New versions make every rank ask before its next call of each kind, whatever its memo holds.
  for (SizeClass& other : size_classes_) other.version += postponed_ == Need::nothing ? 1 : 0;
  postponed_ = std::max(postponed_, need);
  size_class.is_held = true;
  size_class.quiet_until = SizeClass::never;
  return Need::nothing;
}

void Tuner::release_size_classes() {
  for (SizeClass& size_class : size_classes_) {
    if (std::exchange(size_class.is_held, false)) size_class.quiet_until = 0;
  }
}

Tuner::Need Tuner::fix_racks(SizeClass& size_class) {
  // One rank has the last word on a vote, since another communicator may have finished its own meanwhile.
  if (!sum_topology_ && (!std::exchange(has_asked_for_racks_, true) || vote_.result()))
    return Need::cache_update;
  size_class.wants_survey = !sum_topology_;
  if (!sum_topology_) return Need::survey;
  size_class.problem.racks = sum_topology_->racks;
  size_class.awaits_racks = false;
  return Need::nothing;
}

void Tuner::adopt_sum_topology(NetworkTopology topology) {
  if (!sum_topology_) sum_topology_ = std::move(topology);
}

Tuner::Need Tuner::need_of(SizeClass& size_class, const Settings& settings) {
  if (const Need need = size_class.awaits_racks ? fix_racks(size_class) : Need::nothing;
      need != Need::nothing)
    return need;
  const bool is_current =
      size_class.topology_version == topology_version_ || size_class.leader == SizeClass::untuned;
  if (is_current &&
      (size_class.calls < size_class.quiet_until || size_class.position < size_class.script.size()))
    return Need::nothing;
  if (size_class.unrecorded > 0) return Need::tuning_round;
  if (size_class.leader == SizeClass::untuned) return warm_up(size_class, settings);
  if (!is_current) list(size_class, settings);
  const bool wants_survey = size_class.wants_survey ||
                            (second_looks_ > 0 && size_class.tuner == TunerChoice::automatic && !frozen_);
  if (wants_survey && layout_.hosts() > 1 && spent_ >= survey_price_) return Need::survey;
  plan(size_class);
  return Need::nothing;
}

Tuner::Need Tuner::warm_up(SizeClass& size_class, const Settings& settings) {
  const bool surveys = size_class.shared && needs_survey(size_class) && !surveyed_;
  if (size_class.tuner == TunerChoice::automatic && !has_file_) {
    const double seconds = size_class.untuned_times.typical();
    const double ranks = layout_.ranks();
    const double price =
        usual_listing * std::max(ranks / 8, 1.0) *
            (layout_.hosts() == 1 ? size_class.problem.where.ranks_per_core : 1) +
        (surveys
             ? usual_survey * static_cast<double>(std::bit_width(static_cast<unsigned>(layout_.hosts()))) / 3
             : 0);
    const auto calls = static_cast<double>(size_class.calls);
    // Private counts are not known until the first tuning round.
    const std::uint64_t first_calls = has_private_counts(size_class.problem.operation)
                                          ? 2
                                          : first_work / (size_class.problem.bytes + work_of_a_call) + 1;
    if (seconds * calls < price) {
      const auto wait = seconds == 0
                            ? first_calls
                            : static_cast<std::uint64_t>(std::min(price / seconds - calls, 3 * calls)) + 1;
      const std::uint64_t timed = std::min(wait, warm_up_samples);
      size_class.start_cycle(wait - timed);
      size_class.time(SizeClass::untuned, timed);
      return Need::nothing;
    }
  }
  if ((surveys || size_class.tuner != TunerChoice::off) && !has_held_round_) return Need::tuning_round;
  if (surveys) return Need::survey;
  if (size_class.tuner == TunerChoice::off) {
    size_class.start_cycle(SizeClass::never);
    return Need::nothing;
  }
  list(size_class, settings);
  plan(size_class);
  return Need::nothing;
}

const SizeClass* Tuner::neighbour_of(const SizeClass& size_class) const {
  for (const int distance : {-1, +1, -2, +2}) {
    Key key = key_of(size_class.problem, size_class.arithmetic, size_class.settings_hash);
    key.log2_size += distance;
    const auto found = index_.find(key);
    if (found != index_.end() && found->second->is_measured() &&
        found->second->topology_version == topology_version_)
      return found->second;
  }
  return nullptr;
}

const Lesson* Tuner::lesson_for(const SizeClass& size_class) const {
  const Lesson* nearest = nullptr;
  int least = 2 * (furthest_lesson + 1);
  for (const Lesson& lesson : lessons_) {
    // A nested algorithm can serve any sum, but there may be a faster one.
    const int distance = 2 * std::abs(log2_size_of(lesson.bytes) - size_class.log2_size) +
                         (lesson.nested != size_class.keeps_order ? 1 : 0);
    if (lesson.operation == size_class.problem.operation && lesson.arithmetic == size_class.arithmetic &&
        (lesson.nested || !size_class.keeps_order) && distance < least) {
      nearest = &lesson;
      least = distance;
    }
  }
  return nearest;
}

void Tuner::list(SizeClass& size_class, const Settings& settings) {
  if (!model_) model_.emplace(layout_, NetworkTopology());
  const bool explores = size_class.tuner == TunerChoice::automatic;
  const bool again = size_class.leader != SizeClass::untuned;
  const Lesson* lesson = explores && !again && !size_class.restricted ? lesson_for(size_class) : nullptr;
  Choice table = size_class.first;
  Settings agreed = settings;
  agreed.slices_in_flight = 0;  // It may differ between ranks.
  set_slices(size_class.problem, agreed, layout_, table);
  std::vector<Choice> also = lesson != nullptr ? choices_in(*lesson, *model_) : std::vector<Choice>();
  also.push_back(table);
  size_class.candidates = list_candidates(size_class.problem, agreed, *model_, also);
  size_class.topology_version = topology_version_;
  size_class.wants_survey = false;
  size_class.settled = size_class.tuner == TunerChoice::model || (explores && frozen_);
  size_class.start_cycle(0);

  const SizeClass* neighbour = explores ? neighbour_of(size_class) : nullptr;
  if (neighbour != nullptr) correct_by(*neighbour, size_class);
  const int taught = find_best(size_class, std::span(also).first(also.size() - 1));
  const auto best =
      static_cast<int>(std::ranges::min_element(size_class.candidates, {}, &Candidate::expected) -
                       size_class.candidates.begin());
  const std::string prediction = seconds_text(size_class.candidates[best].expected);
  if (taught != SizeClass::untuned &&
      (log2_size_of(lesson->bytes) == size_class.log2_size || (frozen_ && layout_.hosts() == 1) ||
       size_class.candidates[taught].expected < 1.2 * size_class.candidates[best].expected)) {
    const char* reason = "the fastest before, in the tuning file or on another communicator";
    size_class.lead_with(taught, reason, reason);
  } else if (const int listed = find_choice(size_class, table);
             explores && layout_.hosts() == 1 && listed != SizeClass::untuned) {
    size_class.lead_with(listed, size_class.first.reason.data(), {});
  } else if (neighbour != nullptr) {
    size_class.lead_with(best, "predicted to be fastest, given the trials at nearby sizes",
                         fmt::format("trials at nearby sizes suggest {}", prediction));
  } else {
    size_class.lead_with(
        best, "predicted to be fastest on the measured network",
        fmt::format("{}the model predicts {}", again ? "the network has changed, and now " : "", prediction));
  }

  const double factor =
      size_class.tuner == TunerChoice::star ? std::numeric_limits<double>::infinity() : settings.tuner_factor;
  size_class.method = size_class.settled ? nullptr
                      : explores         ? make_explorer(size_class, settings.tuner_budget / 100.0)
                                         : make_star(size_class, settings.tuner_trials, factor);
}

void Tuner::plan(SizeClass& size_class) {
  spent_ += size_class.leaders_times().typical() *
            static_cast<double>(size_class.calls - std::exchange(size_class.counted_calls, size_class.calls));
  if (size_class.method) {
    size_class.method->plan(round_times_.typical());
  } else {
    size_class.start_cycle(SizeClass::never);
  }
  // Only a tuning round can show that private counts have changed.
  if (!has_private_counts(size_class.problem.operation)) return;
  if (size_class.quiet_until != SizeClass::never) {
    size_class.quiet_until = std::min(size_class.quiet_until, size_class.calls + 256);
  } else {
    size_class.start_cycle(std::min<std::uint64_t>(size_class.calls, 64));
    size_class.time(size_class.leader, 1);
    size_class.method = nullptr;
  }
}

Tuner::Turn Tuner::take_turn(SizeClass& size_class) {
  if (size_class.calls++ < size_class.quiet_until || size_class.position == size_class.script.size())
    return {size_class.leader, false};
  ++size_class.unrecorded;
  return {size_class.script[size_class.position++], true};
}

bool Tuner::take_shadow(SizeClass& size_class) {
  if (size_class.shadows_due == 0 || size_class.leaders_times().count() < 3 ||
      size_class.shadowed_at == size_class.calls)
    return false;
  size_class.calls += size_class.admits_candidate ? 1 : 0;
  size_class.shadowed_at = size_class.calls;
  --size_class.shadows_due;
  ++size_class.unrecorded;
  return true;
}

void Tuner::record(SizeClass& size_class, int candidate, Sample sample, std::uint64_t bytes) {
  --size_class.unrecorded;
  // STAR-MPI counts on a time for every trial.
  const bool counts_trials =
      size_class.method && size_class.tuner != TunerChoice::automatic && candidate != SizeClass::shadow;
  if (sample.refused && counts_trials)
    size_class.method->record(candidate, {hopeless_seconds, hopeless_seconds});
  if (sample.refused) return;
  if (has_private_counts(size_class.problem.operation)) {
    auto& [sum, count] = recorded_bytes_.at(index_of(size_class.problem.operation));
    sum += static_cast<double>(bytes);
    ++count;
  }
  // On shared cores ranks start in turns, and those first do their part meanwhile. That is no lateness.
  if (size_class.problem.where.is_crowded())
    sample.seconds =
        std::clamp(sample.slowest, sample.seconds, sample.seconds + turns_allowed * round_times_.typical());
  // As if the call had been as large as the first of its class.
  const LinkCost& link = layout_.hosts() == 1 ? usual_shared_memory
                         : model_             ? model_->topology().network
                                              : usual_network;
  const double fixed = 2 * (link.latency + link.overhead) * link.bandwidth;
  const double scale =
      (fixed + static_cast<double>(size_class.problem.bytes)) / (fixed + static_cast<double>(bytes));
  sample = {std::max(sample.seconds * scale, 1e-9), std::max(sample.slowest * scale, 1e-9)};
  if (candidate == SizeClass::untuned) return size_class.untuned_times.add(sample.seconds);
  if (candidate == SizeClass::shadow) return size_class.candidates_times.add(sample.seconds);
  Candidate& timed = size_class.candidates[candidate];
  if (timed.choice.algorithm == nullptr) {
    size_class.candidates_times.add(sample.seconds);
    sample.seconds = with_head_start(sample.seconds);
  }
  ++timed.calls;
  timed.last_call = size_class.calls;
  size_class.method ? size_class.method->record(candidate, sample) : timed.times.add(sample.seconds);
}

void Tuner::end_round(double seconds) {
  has_held_round_ = true;
  if (postponed_ != Need::nothing) release_size_classes();
  if (postponed_ == Need::tuning_round) postponed_ = Need::nothing;
  if (seconds > 0) round_times_.add(seconds);
  for (std::size_t operation = 0; operation < collective_count; ++operation) {
    const auto [sum, count] = std::exchange(recorded_bytes_.at(operation), {});
    const auto agreed = static_cast<double>(agreed_bytes_.at(operation));
    // Sizes that hover round the edge of a class stay in one.
    if (count == 0 || (sum / count <= 2 * agreed && sum / count >= agreed / 2)) continue;
    agreed_bytes_.at(operation) = static_cast<std::uint64_t>(sum / count);
    for (SizeClass& size_class : size_classes_)
      size_class.version += index_of(size_class.problem.operation) == operation ? 1 : 0;
  }
}

void Tuner::set_topology(NetworkTopology topology, double seconds) {
  if (std::exchange(postponed_, Need::nothing) != Need::nothing) release_size_classes();
  vote_.add(topology);
  const bool is_first = !std::exchange(surveyed_, true);
  const bool was_wanted = is_first || std::ranges::any_of(size_classes_, &SizeClass::wants_survey);
  second_looks_ = !topology.doubtful ? 0 : was_wanted ? most_second_looks : second_looks_ - 1;
  // One doubtful survey is no better than another, unless it has seen racks for the first time.
  const bool counts =
      was_wanted || !topology.doubtful || (model_->topology().racks.empty() && !topology.racks.empty());
  const bool changed = is_first || (counts && differs(model_->topology(), topology));
  survey_patience_ = changed ? least_patience : std::min(2 * survey_patience_, 8 * least_patience);
  survey_price_ = survey_patience_ * (seconds > 0 ? seconds : usual_survey);
  spent_ = 0;
  for (SizeClass& size_class : size_classes_) size_class.wants_survey = false;
  if (!changed) return;
  model_.emplace(layout_, std::move(topology));
  ++topology_version_;
  for (SizeClass& size_class : size_classes_) {
    ++size_class.version;
    if (size_class.leader != SizeClass::untuned) size_class.quiet_until = 0;
  }
}

std::vector<Lesson> Tuner::lessons_learnt() const {
  std::vector<Lesson> lessons;
  for (const SizeClass& size_class : size_classes_) {
    // The next communicator may not have the program's candidate.
    if (!size_class.is_measured() || size_class.restricted || size_class.leading().algorithm == nullptr)
      continue;
    lessons.push_back({size_class.problem.operation, size_class.arithmetic, size_class.problem.bytes,
                       settings_for(size_class.leading(), size_class.problem.operation),
                       size_class.leaders_times().typical(), size_class.calls,
                       size_class.leading().algorithm->is(nested)});
  }
  return lessons;
}

}  // namespace tutti::core

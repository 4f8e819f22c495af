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
constexpr std::size_t most_cells = 1024;

/// The first meeting comes when a cell has moved this much, counting a call as 2 KiB more than its bytes.
constexpr std::uint64_t first_work = 128 * KiB;
constexpr std::uint64_t work_of_a_call = 2 * KiB;
constexpr std::uint64_t warm_up_samples = 3;
/// About what a survey of a few hosts takes, and what listing a cell's candidates does. Neither is done
/// before the cell's calls have taken as long, so a job that ends early has lost at most what it had spent.
constexpr double usual_survey = 20e-3;
constexpr double usual_listing = 3e-3;
/// Surveys after the first take at most one part in this many, and fewer while they find nothing new.
constexpr double least_patience = 8;
/// In meetings, each of which gives every rank a turn on a core.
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

int find_choice(const Cell& cell, const Choice& choice) {
  const auto found = std::ranges::find_if(
      cell.candidates, [&](const Candidate& one) { return same_choice(one.choice, choice); });
  return found == cell.candidates.end() ? Cell::untuned : static_cast<int>(found - cell.candidates.begin());
}

/// The lesson's choice, and its twin in the other order of ranks: today's hosts may lie otherwise.
std::vector<Choice> choices_in(const Lesson& lesson, const Model& model) {
  Choice choice = choice_in(lesson);
  if (choice.arrangement == Arrangement::racks && !model.wiring().racks.empty()) return {choice};
  choice.arrangement = Arrangement::given;
  std::vector choices{choice};
  if (model.seating(Arrangement::fitted))
    choices.insert(choices.begin(), choice)->arrangement = Arrangement::fitted;
  return choices;
}

/// The one that is predicted to be fastest, of those that are listed.
int find_best(const Cell& cell, std::span<const Choice> choices) {
  int best = Cell::untuned;
  for (const Choice& choice : choices) {
    const int index = find_choice(cell, choice);
    if (index != Cell::untuned &&
        (best == Cell::untuned || cell.candidates[index].predicted < cell.candidates[best].predicted))
      best = index;
  }
  return best;
}

/// Whatever the model got wrong about an algorithm at one size, it gets wrong at the next.
void correct_by(const Cell& neighbour, Cell& cell) {
  const auto error_of = [](const Candidate& one) { return one.times.typical() / one.predicted; };
  for (Candidate& candidate : cell.candidates) {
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
          size_class_of(problem.bytes),
          nullptr,
          Audience::all,
          rounds(problem) && problem.where.layout.hosts() > 1,
          arithmetic == Arithmetic::float16 && problem.type == Type::bfloat16};
}

Cell& Tuner::cell_for(const Problem& problem, const Choice& first, const Settings& settings,
                      std::uint64_t settings_hash, Audience audience) {
  const Arithmetic arithmetic = arithmetic_of(problem, settings);
  Key key = key_of(problem, arithmetic, settings_hash);
  key.forced = first.forced ? first.algorithm : nullptr;
  const bool awaits_racks =
      audience == Audience::all && first.algorithm->is(nested) && follows_racks(problem, settings);
  if (audience == Audience::all && shared_cells_ >= most_cells && !index_.contains(key))
    audience = Audience::own;
  const bool shared = audience == Audience::all;
  if (!shared) {
    key.settings_hash = (first.forced ? 1 : 0) + (awaits_racks ? 2 : 0);
    key.forced = first.algorithm;
    key.audience = audience;
  }
  Cell*& slot = index_[key];
  if (slot != nullptr) return *slot;
  shared_cells_ += shared ? 1 : 0;
  Cell& cell = cells_.emplace_back();
  cell.problem = problem;
  cell.arithmetic = arithmetic;
  cell.size_class = key.size_class;
  cell.settings_hash = settings_hash;
  cell.shared = shared;
  cell.internal = audience == Audience::none;
  cell.restricted = restricts_choice(settings, problem.operation);
  cell.tuner = shared && !first.forced && layout_.ranks() > 1 ? settings.tuner : TunerChoice::off;
  cell.first = first;
  cell.keeps_order = needs_nested(problem, settings);
  cell.awaits_racks = awaits_racks;
  cell.leader_name = name_of(first, problem);
  cell.admits_candidate = admits_candidate(problem, settings);
  if (!problem.candidate.empty() && cell.tuner != TunerChoice::off && !frozen_) cell.shadows_due = shadows;
  return *(slot = &cell);
}

bool Tuner::needs_survey(const Cell& cell) const {
  if (layout_.hosts() > 1)
    return cell.tuner != TunerChoice::off || cell.first.arrangement != Arrangement::given;
  // On one host the table was measured, and is a better start than the model.
  return is_one_of(cell.tuner, TunerChoice::model, TunerChoice::star_pruned);
}

Tuner::Need Tuner::prepare(Cell& cell, const Settings& settings, bool may_wait) {
  if (may_wait)
    return postponed_ != Need::nothing && cell.first.reach == 0 ? postponed_ : need_of(cell, settings);
  const Need need = need_of(cell, settings);
  if (need == Need::nothing) return need;
  // New versions make every rank ask before its next call of each kind, whatever its memo holds.
  for (Cell& other : cells_) other.version += postponed_ == Need::nothing ? 1 : 0;
  postponed_ = std::max(postponed_, need);
  cell.is_held = true;
  cell.quiet_until = Cell::never;
  return Need::nothing;
}

void Tuner::release_cells() {
  for (Cell& cell : cells_) {
    if (std::exchange(cell.is_held, false)) cell.quiet_until = 0;
  }
}

Tuner::Need Tuner::fix_racks(Cell& cell) {
  // Rank 0 has the last word on a vote, since another communicator may have finished its own meanwhile.
  if (!sum_wiring_ && (!std::exchange(has_asked_for_racks_, true) || vote_.result())) return Need::news;
  cell.wants_survey = !sum_wiring_;
  if (!sum_wiring_) return Need::survey;
  cell.problem.racks = sum_wiring_->racks;
  cell.awaits_racks = false;
  return Need::nothing;
}

void Tuner::adopt_sum_wiring(Wiring wiring) {
  if (!sum_wiring_) sum_wiring_ = std::move(wiring);
}

Tuner::Need Tuner::need_of(Cell& cell, const Settings& settings) {
  if (const Need need = cell.awaits_racks ? fix_racks(cell) : Need::nothing; need != Need::nothing)
    return need;
  const bool is_current = cell.wiring_version == wiring_version_ || cell.leader == Cell::untuned;
  if (is_current && (cell.calls < cell.quiet_until || cell.position < cell.script.size()))
    return Need::nothing;
  if (cell.unheard > 0) return Need::meeting;
  if (cell.leader == Cell::untuned) return warm_up(cell, settings);
  if (!is_current) list(cell, settings);
  const bool wants_survey =
      cell.wants_survey || (second_looks_ > 0 && cell.tuner == TunerChoice::automatic && !frozen_);
  if (wants_survey && layout_.hosts() > 1 && spent_ >= survey_price_) return Need::survey;
  plan(cell);
  return Need::nothing;
}

Tuner::Need Tuner::warm_up(Cell& cell, const Settings& settings) {
  const bool surveys = cell.shared && needs_survey(cell) && !surveyed_;
  if (cell.tuner == TunerChoice::automatic && !has_file_) {
    const double seconds = cell.untuned_times.typical();
    const double ranks = layout_.ranks();
    const double price =
        usual_listing * std::max(ranks / 8, 1.0) +
        (surveys
             ? usual_survey * static_cast<double>(std::bit_width(static_cast<unsigned>(layout_.hosts()))) / 3
             : 0);
    const auto calls = static_cast<double>(cell.calls);
    // Private counts are not known until the first meeting.
    const std::uint64_t first_calls = has_private_counts(cell.problem.operation)
                                          ? 2
                                          : first_work / (cell.problem.bytes + work_of_a_call) + 1;
    if (seconds * calls < price) {
      const auto wait = seconds == 0
                            ? first_calls
                            : static_cast<std::uint64_t>(std::min(price / seconds - calls, 3 * calls)) + 1;
      const std::uint64_t timed = std::min(wait, warm_up_samples);
      cell.start_round(wait - timed);
      cell.time(Cell::untuned, timed);
      return Need::nothing;
    }
  }
  if ((surveys || cell.tuner != TunerChoice::off) && !has_met_) return Need::meeting;
  if (surveys) return Need::survey;
  if (cell.tuner == TunerChoice::off) {
    cell.start_round(Cell::never);
    return Need::nothing;
  }
  list(cell, settings);
  plan(cell);
  return Need::nothing;
}

const Cell* Tuner::neighbour_of(const Cell& cell) const {
  for (const int distance : {-1, +1, -2, +2}) {
    Key key = key_of(cell.problem, cell.arithmetic, cell.settings_hash);
    key.size_class += distance;
    const auto found = index_.find(key);
    if (found != index_.end() && found->second->is_measured() &&
        found->second->wiring_version == wiring_version_)
      return found->second;
  }
  return nullptr;
}

const Lesson* Tuner::lesson_for(const Cell& cell) const {
  const Lesson* nearest = nullptr;
  int least = 2 * (furthest_lesson + 1);
  for (const Lesson& lesson : lessons_) {
    // A nested algorithm can serve any sum, but there may be a faster one.
    const int distance = 2 * std::abs(size_class_of(lesson.bytes) - cell.size_class) +
                         (lesson.nested != cell.keeps_order ? 1 : 0);
    if (lesson.operation == cell.problem.operation && lesson.arithmetic == cell.arithmetic &&
        (lesson.nested || !cell.keeps_order) && distance < least) {
      nearest = &lesson;
      least = distance;
    }
  }
  return nearest;
}

void Tuner::list(Cell& cell, const Settings& settings) {
  if (!model_) model_.emplace(layout_, Wiring());
  const bool explores = cell.tuner == TunerChoice::automatic;
  const bool again = cell.leader != Cell::untuned;
  const Lesson* lesson = explores && !again && !cell.restricted ? lesson_for(cell) : nullptr;
  Choice table = cell.first;
  Settings agreed = settings;
  agreed.slices_in_flight = 0;  // It may differ between ranks.
  set_slices(cell.problem, agreed, layout_, table);
  std::vector<Choice> also = lesson != nullptr ? choices_in(*lesson, *model_) : std::vector<Choice>();
  also.push_back(table);
  cell.candidates = list_candidates(cell.problem, agreed, *model_, also);
  cell.wiring_version = wiring_version_;
  cell.wants_survey = false;
  cell.settled = cell.tuner == TunerChoice::model || (explores && frozen_);
  cell.start_round(0);

  const Cell* neighbour = explores ? neighbour_of(cell) : nullptr;
  if (neighbour != nullptr) correct_by(*neighbour, cell);
  const int taught = find_best(cell, std::span(also).first(also.size() - 1));
  const auto best = static_cast<int>(std::ranges::min_element(cell.candidates, {}, &Candidate::expected) -
                                     cell.candidates.begin());
  const std::string prediction = seconds_text(cell.candidates[best].expected);
  if (taught != Cell::untuned &&
      (size_class_of(lesson->bytes) == cell.size_class || (frozen_ && layout_.hosts() == 1) ||
       cell.candidates[taught].expected < 1.2 * cell.candidates[best].expected)) {
    const char* reason = "the fastest before, in the tuning file or on another communicator";
    cell.lead_with(taught, reason, reason);
  } else if (const int listed = find_choice(cell, table);
             explores && layout_.hosts() == 1 && listed != Cell::untuned) {
    cell.lead_with(listed, cell.first.reason.data(), {});
  } else if (neighbour != nullptr) {
    cell.lead_with(best, "predicted to be fastest, given the trials at nearby sizes",
                   fmt::format("trials at nearby sizes suggest {}", prediction));
  } else {
    cell.lead_with(
        best, "predicted to be fastest on the measured network",
        fmt::format("{}the model predicts {}", again ? "the network has changed, and now " : "", prediction));
  }

  const double factor =
      cell.tuner == TunerChoice::star ? std::numeric_limits<double>::infinity() : settings.tuner_factor;
  cell.method = cell.settled ? nullptr
                : explores   ? make_explorer(settings.tuner_budget / 100.0)
                             : make_star(settings.tuner_trials, factor);
}

void Tuner::plan(Cell& cell) {
  spent_ += cell.candidates[cell.leader].times.typical() *
            static_cast<double>(cell.calls - std::exchange(cell.counted_calls, cell.calls));
  if (cell.method) {
    cell.method->plan(cell, meeting_times_.typical());
  } else {
    cell.start_round(Cell::never);
  }
  // Only a meeting can show that private counts have changed.
  if (has_private_counts(cell.problem.operation) && cell.quiet_until == Cell::never) {
    cell.start_round(std::min<std::uint64_t>(cell.calls, 64));
    cell.time(cell.leader, 1);
    cell.method = nullptr;
  }
}

Tuner::Turn Tuner::take_turn(Cell& cell) {
  if (cell.calls++ < cell.quiet_until || cell.position == cell.script.size()) return {cell.leader, false};
  ++cell.unheard;
  return {cell.script[cell.position++], true};
}

bool Tuner::take_shadow(Cell& cell) {
  if (cell.shadows_due == 0 || cell.leaders_times().count() < 3 || cell.shadowed_at == cell.calls)
    return false;
  cell.calls += cell.admits_candidate ? 1 : 0;
  cell.shadowed_at = cell.calls;
  --cell.shadows_due;
  ++cell.unheard;
  return true;
}

void Tuner::record(Cell& cell, int candidate, Sample sample, std::uint64_t bytes) {
  --cell.unheard;
  // STAR-MPI counts on a time for every trial.
  const bool counts_trials = cell.method && cell.tuner != TunerChoice::automatic && candidate != Cell::shadow;
  if (sample.refused)
    return counts_trials ? cell.method->record(cell, candidate, {hopeless_seconds, hopeless_seconds})
                         : void();
  if (has_private_counts(cell.problem.operation)) {
    auto& [sum, count] = heard_bytes_.at(index_of(cell.problem.operation));
    sum += static_cast<double>(bytes);
    ++count;
  }
  // On shared cores ranks start in turns, and those first do their part meanwhile. That is no lateness.
  if (cell.problem.where.crowded)
    sample.seconds =
        std::clamp(sample.slowest, sample.seconds, sample.seconds + turns_allowed * meeting_times_.typical());
  // As if the call had had the cell's size.
  const Medium& medium = layout_.hosts() == 1 ? usual_shared_memory
                         : model_             ? model_->wiring().network
                                              : usual_network;
  const double fixed = 2 * (medium.latency + medium.overhead) * medium.bandwidth;
  const double scale =
      (fixed + static_cast<double>(cell.problem.bytes)) / (fixed + static_cast<double>(bytes));
  sample = {std::max(sample.seconds * scale, 1e-9), std::max(sample.slowest * scale, 1e-9)};
  if (candidate == Cell::untuned) return cell.untuned_times.add(sample.seconds);
  if (candidate == Cell::shadow) return cell.candidates_times.add(sample.seconds);
  Candidate& timed = cell.candidates[candidate];
  if (timed.choice.algorithm == nullptr) {
    cell.candidates_times.add(sample.seconds);
    sample.seconds = with_head_start(sample.seconds);
  }
  ++timed.calls;
  timed.last_call = cell.calls;
  cell.method ? cell.method->record(cell, candidate, sample) : timed.times.add(sample.seconds);
}

void Tuner::end_meeting(double seconds) {
  has_met_ = true;
  if (postponed_ != Need::nothing) release_cells();
  if (postponed_ == Need::meeting) postponed_ = Need::nothing;
  if (seconds > 0) meeting_times_.add(seconds);
  for (std::size_t operation = 0; operation < collective_count; ++operation) {
    const auto [sum, count] = std::exchange(heard_bytes_.at(operation), {});
    const auto agreed = static_cast<double>(agreed_bytes_.at(operation));
    // Sizes that hover round the edge of a class stay in one.
    if (count == 0 || (sum / count <= 2 * agreed && sum / count >= agreed / 2)) continue;
    agreed_bytes_.at(operation) = static_cast<std::uint64_t>(sum / count);
    for (Cell& cell : cells_) cell.version += index_of(cell.problem.operation) == operation ? 1 : 0;
  }
}

void Tuner::set_wiring(Wiring wiring, double seconds) {
  if (std::exchange(postponed_, Need::nothing) != Need::nothing) release_cells();
  vote_.add(wiring);
  const bool is_first = !std::exchange(surveyed_, true);
  const bool was_wanted = is_first || std::ranges::any_of(cells_, &Cell::wants_survey);
  second_looks_ = !wiring.doubtful ? 0 : was_wanted ? most_second_looks : second_looks_ - 1;
  // One doubtful survey is no better than another, unless it has seen racks for the first time.
  const bool counts =
      was_wanted || !wiring.doubtful || (model_->wiring().racks.empty() && !wiring.racks.empty());
  const bool changed = is_first || (counts && differs(model_->wiring(), wiring));
  survey_patience_ = changed ? least_patience : std::min(2 * survey_patience_, 8 * least_patience);
  survey_price_ = survey_patience_ * (seconds > 0 ? seconds : usual_survey);
  spent_ = 0;
  for (Cell& cell : cells_) cell.wants_survey = false;
  if (!changed) return;
  model_.emplace(layout_, std::move(wiring));
  ++wiring_version_;
  for (Cell& cell : cells_) {
    ++cell.version;
    if (cell.leader != Cell::untuned) cell.quiet_until = 0;
  }
}

std::vector<Lesson> Tuner::lessons_learnt() const {
  std::vector<Lesson> lessons;
  for (const Cell& cell : cells_) {
    // The next communicator may not have the program's candidate.
    if (!cell.is_measured() || cell.restricted || cell.leading().algorithm == nullptr) continue;
    lessons.push_back({cell.problem.operation, cell.arithmetic, cell.problem.bytes,
                       settings_for(cell.leading(), cell.problem.operation),
                       cell.candidates[cell.leader].times.typical(), cell.calls,
                       cell.leading().algorithm->is(nested)});
  }
  return lessons;
}

}  // namespace tutti::core

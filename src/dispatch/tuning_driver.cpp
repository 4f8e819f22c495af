#include "dispatch/tuning_driver.hpp"

#include <cstring>

namespace tutti::core {
namespace {

constexpr std::size_t longest_letter = 16 * MiB;

double in_seconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }
std::uint64_t in_nanoseconds(double seconds) { return static_cast<std::uint64_t>(seconds * 1e9); }

Instant since_its_epoch(auto time) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(time.time_since_epoch()).count();
}

/// From the steady clock to the time of day. The closest of a few tries, since a thread can lose its core
/// between two readings.
Instant find_epoch() {
  Instant epoch = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Instant steady = since_its_epoch(Clock::now());
    epoch = std::min(epoch, since_its_epoch(std::chrono::system_clock::now()) - steady);
  }
  return epoch;
}

Section section_for(const Planner& planner, const JobInfo& info, const Membership& membership,
                    const Tuner& tuner) {
  const Layout& layout = planner.layout();
  Section section{membership.name,
                  {layout, info.shared_memory && layout.hosts() == 1, info.crowded, info.buffer_size},
                  std::vector<std::uint64_t>(layout.hosts()),
                  &tuner,
                  info.shared_memory && layout.hosts() == 1 ? "shm" : info.fabric};
  for (Rank rank = 0; rank < layout.ranks(); ++rank)
    section.hosts[layout.host_of(rank)] = info.hosts[info.layout.host_of(membership.job_ranks[rank])];
  return section;
}

/// Links are made when ranks first talk, so some members have none.
std::vector<LinkGroup> links_to(const std::vector<Rank>& job_ranks, const JobView& job) {
  const Network& network = job.network;
  std::vector<LinkGroup> groups;
  for (Rank rank = 0; rank < std::ssize(job_ranks); ++rank) {
    const Rank peer = job_ranks[rank];
    const Link* link = network.link(peer);
    if (link == nullptr || peer == network.rank()) continue;
    const bool is_local =
        job.info.shared_memory && job.info.layout.host_of(peer) == job.info.layout.host_of(network.rank());
    const LinkGroup kind{link->shares_memory() ? "shm"
                         : is_local            ? "socket"
                                               : job.info.fabric,
                         link->stream() != nullptr && link->stream()->is_encrypted()};
    const auto group = std::ranges::find_if(groups, [&](const LinkGroup& other) {
      return other.transport == kind.transport && other.is_encrypted == kind.is_encrypted;
    });
    (group != groups.end() ? *group : groups.emplace_back(kind)).ranks.push_back(rank);
  }
  return groups;
}

}  // namespace

TuningDriver::TuningDriver(Planner& planner, const JobView& job, const Membership& membership,
                           const Settings& settings, bool leaves_sums)
    : journal_(job.journal),
      rank_(membership.rank),
      watches_(job.info.watched),
      tuner_(planner.layout(), job.info.has_tuning_file, job.info.frozen),
      section_(section_for(planner, job.info, membership, tuner_)),
      internal_calls_(planner),
      minutes_(rank_, planner.layout().hosts() == 1),
      epoch_(find_epoch()) {
  section_.settings = &settings;
  section_.leaves_sums = leaves_sums;
  section_.links = [job, job_ranks = membership.job_ranks] { return links_to(job_ranks, job); };
}

Instant TuningDriver::now() const { return since_its_epoch(Clock::now()) + epoch_; }

TuningDriver::Task TuningDriver::task_before(Cell& cell, const Settings& settings, bool may_wait) {
  if (due_ != Task::none) return std::exchange(due_, Task::none);
  const Tuner::Need need = tuner_.prepare(cell, settings, may_wait);
  if (tuner_.sum_wiring() != nullptr && !std::exchange(has_shared_racks_, true))
    journal_.remember_sum_wiring(section_);
  if (!may_wait) return Task::none;
  has_news_ |= need == Tuner::Need::news;
  // Only before a call that is timed: whether a rank even asks before any other depends on its own memo.
  const bool is_timed = watches_ || (cell.calls >= cell.quiet_until && cell.position < cell.script.size());
  const std::size_t waiting = watches_ ? minutes_.affordable_wait() : Minutes::most_entries;
  if (is_one_of(need, Tuner::Need::meeting, Tuner::Need::news) ||
      (cell.shared && is_timed && minutes_.size() >= waiting))
    return Task::meeting;
  if (need == Tuner::Need::nothing) return Task::none;
  // The survey may give other cells other candidates, so their samples must be in by then. And a late
  // rank must not count as part of it.
  if (minutes_.size() > 0 || !are_together_) return Task::meeting;
  survey_.emplace(internal_calls_.ends(), section_.where.layout.hosts() == 1, section_.where.crowded);
  survey_started_ = now();
  return Task::probe;
}

const Binding* TuningDriver::internal_call_before(Cell& cell, const Settings& settings, Signature cause,
                                                  bool may_wait) {
  if (arrived_ == 0) arrived_ = now();
  running_ = task_before(cell, settings, may_wait);
  if (running_ == Task::none) return nullptr;
  const Binding& internal_call = begin(running_, cause);
  started_ = now();
  return &internal_call;
}

const Binding& TuningDriver::begin(Task task, Signature cause) {
  if (task == Task::probe) return internal_calls_.probe(*survey_->next(), cause);
  if (task != Task::meeting) return internal_calls_.agree(words_, cause);
  if (rank_ == 0 && std::exchange(has_news_, false)) letter_ = journal_.letter_for(section_).text();
  return internal_calls_.agree(minutes_.open(now(), letter_.size()), cause);
}

const Binding& TuningDriver::timed(const Binding& binding, Cell& cell, Tuner::Turn turn, std::uint64_t bytes,
                                   bool on_device, const char* algorithm) {
  binding_ = binding;
  binding_.timed = true;
  algorithm_ = algorithm;
  running_ = Task::call;
  are_together_ = false;
  started_ = now();
  entry_ = {&cell, turn, bytes, std::exchange(arrived_, 0), started_, 0, on_device};
  return binding_;
}

void TuningDriver::finish() {
  const Instant ended = now();
  switch (std::exchange(running_, Task::none)) {
    case Task::call:
      return finish_call(ended);
    case Task::meeting:
      return finish_meeting(ended);
    case Task::letter:
      return finish_letter();
    case Task::probe: {
      const Reading reading = internal_calls_.take_reading();
      words_.assign(2 * internal_calls_.ends() + 1, 0);
      if (const int end = internal_calls_.own_end(); end >= 0) {
        words_[2 * end] = in_nanoseconds(reading.whole);
        words_[2 * end + 1] = in_nanoseconds(reading.gap);
      }
      // Rank 0's, since the others' include their wait for it.
      if (rank_ == 0) words_.back() = ended - survey_started_;
      due_ = Task::readings;
      return;
    }
    default:
      return finish_readings(ended);
  }
}

void TuningDriver::finish_call(Instant ended) {
  Cell& cell = *entry_.cell;
  entry_.ended = ended;
  // Without calls that may hold a meeting, those that only a report wants would pile up.
  if (cell.shared && (entry_.turn.timed || minutes_.size() < Minutes::most_entries)) minutes_.add(entry_);
  if (!binding_.shadow) ++cell.clocked_calls;
  // With a report every call is clocked, so the internal collectives before it count as they do for the
  // program.
  cell.clocked_seconds += in_seconds(ended - (watches_ ? entry_.arrived : entry_.started));
  trace(name_of(cell.problem.operation), entry_.started, ended, algorithm_, entry_.bytes);
  journal_.tick(Clock::time_point(std::chrono::nanoseconds(ended - epoch_)));
}

void TuningDriver::finish_meeting(Instant ended) {
  ++section_.meetings;
  are_together_ = true;
  const Instant waited = minutes_.wait_for_last(started_, ended);
  section_.meeting_wait_seconds += in_seconds(waited);
  section_.meeting_seconds += in_seconds(ended - started_ - waited);
  trace("meeting", started_ + waited, ended);
  if (!minutes_.close(started_, ended, tuner_)) {
    due_ = Task::meeting;
  } else if (const std::uint64_t length = minutes_.offer(); length > 0) {
    if (length > longest_letter)
      fail(Status::internal, "rank 0 offers {} bytes of what it has learnt", length);
    letter_.resize(length);
    words_.assign((length + 7) / 8, 0);
    if (rank_ == 0) std::memcpy(words_.data(), letter_.data(), length);
    due_ = Task::letter;
  }
}

void TuningDriver::finish_letter() {
  Letter letter = Letter::from({reinterpret_cast<const char*>(words_.data()), letter_.size()});
  letter_ = {};
  if (letter.wiring) tuner_.set_wiring(std::move(*letter.wiring), 0);
  if (letter.sum_wiring) tuner_.adopt_sum_wiring(std::move(*letter.sum_wiring));
  tuner_.set_lessons(std::move(letter.lessons));
}

void TuningDriver::finish_readings(Instant ended) {
  std::vector<Reading> readings(words_.size() / 2);
  for (std::size_t end = 0; end < readings.size(); ++end) {
    readings[end] = {in_seconds(static_cast<Instant>(words_[2 * end])),
                     in_seconds(static_cast<Instant>(words_[2 * end + 1]))};
    if (const Probe& probe = *survey_->next(); rank_ == 0 && std::ranges::count(probe.targets, end) > 0) {
      log(LogLevel::debug,
          "survey of {}: end {} took {} messages of {} bytes from end {} in {:.0f} us, {:.0f} us apart",
          section_.name, end, probe.messages, probe.bytes,
          std::ranges::find(probe.targets, end) - probe.targets.begin(), readings[end].whole * 1e6,
          readings[end].gap * 1e6);
    }
  }
  survey_->take(readings);
  due_ = Task::probe;
  if (survey_->next() != nullptr) return;
  ++section_.surveys;
  section_.survey_seconds += in_seconds(ended - survey_started_);
  trace("survey", survey_started_, ended);
  // Lessons are filed by the wiring, so only now can rank 0 look for any.
  has_news_ = !tuner_.is_surveyed();
  due_ = has_news_ ? Task::meeting : Task::none;
  tuner_.set_wiring(survey_->result(), in_seconds(static_cast<Instant>(words_.back())));
  survey_.reset();
  journal_.remember_wiring(section_);
}

void TuningDriver::trace(std::string_view name, Instant begin, Instant end, std::string_view algorithm,
                         std::uint64_t bytes) {
  Timeline* timeline = journal_.timeline();
  if (timeline == nullptr) return;
  if (track_ == 0) track_ = timeline->add_track(section_.name);
  timeline->add(
      {name, track_, minutes_.on_common_clock(begin), minutes_.on_common_clock(end), algorithm, bytes});
}

}  // namespace tutti::core

#include "dispatch/tuning_driver.hpp"

#include <cstring>

namespace tutti::core {
namespace {

constexpr std::size_t longest_update = 16 * MiB;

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

/// Links are made when ranks first talk, so some members have none.
std::vector<LinkGroup> links_to(const std::vector<Rank>& job_ranks, Rank self, const JobView& job) {
  const Network& network = job.network;
  std::vector<LinkGroup> groups;
  for (Rank rank = 0; rank < std::ssize(job_ranks); ++rank) {
    Link* link = network.link(job.peers[job_ranks[rank]]);
    if (link == nullptr || rank == self) continue;
    const Layout& layout = job.info.layout;
    const bool is_local =
        job.info.shared_memory && layout.host_of(job_ranks[rank]) == layout.host_of(job_ranks[self]);
    const StreamLink* stream = as_stream(link);
    const LinkGroup kind{link->shares_memory() ? "shm"
                         : is_local            ? "socket"
                                               : job.info.fabric,
                         stream != nullptr && stream->is_encrypted()};
    const auto group = std::ranges::find_if(groups, [&](const LinkGroup& other) {
      return other.transport == kind.transport && other.is_encrypted == kind.is_encrypted;
    });
    LinkGroup& alike = group != groups.end() ? *group : groups.emplace_back(kind);
    alike.ranks.push_back(rank);
    alike.bytes_saved += link->bytes_saved();
    if (stream == nullptr) continue;
    alike.repairs += stream->repairs();
    alike.most_connections = std::max(alike.most_connections, stream->socket().outgoing_in_use());
  }
  return groups;
}

Rank oldest_of(const Membership& membership, const JobInfo& info) {
  const auto age_of = [&](Rank job_rank) { return info.age_of(job_rank); };
  return static_cast<Rank>(std::ranges::max_element(membership.job_ranks, {}, age_of) -
                           membership.job_ranks.begin());
}

/// The words of an end's reading.
enum ReadingWord : std::uint8_t { whole, gap, round_trip, reading_words };

}  // namespace

TuningDriver::TuningDriver(Planner& planner, const JobView& job, const Membership& membership,
                           bool leaves_sums)
    : records_(job.records),
      rank_(membership.rank),
      is_oldest_(oldest_of(membership, job.info) == rank_),
      watches_(job.info.watched),
      network_(job.network),
      tuner_(planner.layout(), job.info.has_tuning_file, job.info.frozen),
      internal_calls_(planner),
      measurements_(rank_, planner.layout().hosts() == 1),
      epoch_(find_epoch()) {
  const JobInfo& info = job.info;
  const Layout& layout = planner.layout();
  record_.name = membership.name;
  record_.where = info.locality_of(layout);
  record_.tuner = &tuner_;
  record_.transport = record_.where.shared_memory ? "shm" : info.fabric;
  record_.hosts.resize(layout.hosts());
  for (Rank rank = 0; rank < layout.ranks(); ++rank)
    record_.hosts[layout.host_of(rank)] = info.hosts[info.layout.host_of(membership.job_ranks[rank])];
  record_.leaves_sums = leaves_sums;
  record_.links = [job, job_ranks = membership.job_ranks, self = rank_] {
    return links_to(job_ranks, self, job);
  };
  for (const Rank job_rank : membership.job_ranks) peers_.push_back(job.peers[job_rank]);
}

void TuningDriver::open(const Settings& settings) {
  record_.settings = &settings;
  records_.store.open(record_);
  records_.report.open(record_);
}

void TuningDriver::close() {
  // In this order, neither list is left with the record if a step throws.
  records_.report.remove(record_);
  records_.store.close(record_);
  records_.report.keep(record_);
}

Instant TuningDriver::now() const { return since_its_epoch(Clock::now()) + epoch_; }

TuningDriver::Task TuningDriver::task_before(SizeClass& size_class, const Settings& settings, bool may_wait) {
  if (due_ != Task::none) return std::exchange(due_, Task::none);
  const Tuner::Need need = tuner_.prepare(size_class, settings, may_wait);
  if (tuner_.sum_topology() != nullptr && !std::exchange(has_shared_racks_, true))
    records_.store.cache().remember_for_sums(record_.hosts, *tuner_.sum_topology());
  if (!may_wait) return Task::none;
  has_update_ |= need == Tuner::Need::cache_update;
  // Only before a call that is timed: whether a rank even asks before any other depends on its own memo.
  const bool is_timed = watches_ || (size_class.calls >= size_class.quiet_until &&
                                     size_class.position < size_class.script.size());
  const std::size_t waiting = watches_ ? measurements_.affordable_wait() : Measurements::most_entries;
  if (is_one_of(need, Tuner::Need::tuning_round, Tuner::Need::cache_update) ||
      (size_class.shared && is_timed && measurements_.size() >= waiting))
    return Task::tuning_round;
  if (need == Tuner::Need::nothing) return Task::none;
  // The survey may give other size classes other candidates, so their samples must be in by then. And a late
  // rank must not count as part of it.
  if (measurements_.size() > 0 || !are_together_) return Task::tuning_round;
  survey_.emplace(internal_calls_.ends().size(), record_.where.layout.hosts() == 1,
                  record_.where.is_crowded());
  survey_started_ = now();
  return Task::probe;
}

const Binding* TuningDriver::internal_call_before(SizeClass& size_class, const Settings& settings,
                                                  Signature cause, bool may_wait) {
  if (arrived_ == 0 && (watches_ || size_class.calls >= size_class.quiet_until)) arrived_ = now();
  running_ = task_before(size_class, settings, may_wait);
  if (running_ == Task::none) return nullptr;
  const Binding& internal_call = begin(running_, cause);
  started_ = now();
  return &internal_call;
}

const Binding& TuningDriver::begin(Task task, Signature cause) {
  if (task == Task::probe) return internal_calls_.probe(*survey_->next(), cause);
  if (task != Task::tuning_round) return internal_calls_.agree(words_, cause, tuner_.model());
  if (is_oldest_ && std::exchange(has_update_, false)) update_ = records_.store.update_for(record_).text();
  return internal_calls_.agree(measurements_.open(now(), update_.size()), cause, tuner_.model());
}

const Binding& TuningDriver::timed(const Binding& binding, SizeClass& size_class, Tuner::Turn turn,
                                   std::uint64_t bytes, bool on_device, const char* algorithm) {
  binding_ = binding;
  binding_.timed = true;
  algorithm_ = algorithm;
  running_ = Task::call;
  are_together_ = false;
  started_ = now();
  if (arrived_ == 0) arrived_ = started_;
  entry_ = {&size_class, turn, bytes, std::exchange(arrived_, 0), started_, 0, on_device};
  return binding_;
}

void TuningDriver::finish() {
  const Instant ended = now();
  switch (std::exchange(running_, Task::none)) {
    case Task::call:
      return finish_call(ended);
    case Task::tuning_round:
      return finish_round(ended);
    case Task::cache_update:
      return finish_update();
    case Task::probe:
      return finish_probe(ended);
    default:
      return finish_readings(ended);
  }
}

void TuningDriver::finish_probe(Instant ended) {
  const Reading reading = internal_calls_.take_reading();
  const Group& ends = internal_calls_.ends();
  words_.assign(reading_words * ends.size() + 1, 0);
  if (ends.has_self()) {
    const auto own = std::span(words_).subspan(std::size_t{reading_words} * ends.index());
    own[ReadingWord::whole] = in_nanoseconds(reading.whole);
    own[ReadingWord::gap] = in_nanoseconds(reading.gap);
    const std::vector<int>& targets = survey_->next()->targets;
    const auto source = static_cast<int>(std::ranges::find(targets, ends.index()) - targets.begin());
    if (const StreamLink* tcp =
            source < ends.size() ? as_tcp(network_.link(peers_[ends.at(source)])) : nullptr)
      own[ReadingWord::round_trip] = least_round_trip(tcp->socket().first().fd()).count();
  }
  // Rank 0's, since the others' include their wait for it.
  if (rank_ == 0) words_.back() = ended - survey_started_;
  due_ = Task::readings;
}

void TuningDriver::finish_call(Instant ended) {
  SizeClass& size_class = *entry_.size_class;
  entry_.ended = ended;
  // Without calls that may hold a tuning round, those that only a report wants would pile up.
  if (size_class.shared && (entry_.turn.timed || measurements_.size() < Measurements::most_entries))
    measurements_.add(entry_);
  if (!binding_.shadow) ++size_class.clocked_calls;
  // With a report every call is clocked, so the internal collectives before it count as they do for the
  // program.
  size_class.clocked_seconds += in_seconds(ended - (watches_ ? entry_.arrived : entry_.started));
  trace(name_of(size_class.problem.operation), entry_.started, ended, algorithm_, entry_.bytes);
  records_.tick(Clock::time_point(std::chrono::nanoseconds(ended - epoch_)));
}

void TuningDriver::finish_round(Instant ended) {
  ++record_.tuning_rounds;
  are_together_ = true;
  const Instant waited = measurements_.wait_for_last(started_, ended);
  record_.round_wait_seconds += in_seconds(waited);
  record_.round_seconds += in_seconds(ended - started_ - waited);
  trace("tuning round", started_ + waited, ended);
  if (!measurements_.close(started_, ended, tuner_)) {
    due_ = Task::tuning_round;
  } else if (const std::uint64_t length = measurements_.offer(); length > 0) {
    if (length > longest_update)
      fail(Status::internal, "a rank offers {} bytes of what it has learnt", length);
    update_.resize(length);
    words_.assign((length + 7) / 8, 0);
    if (is_oldest_) std::memcpy(words_.data(), update_.data(), length);
    due_ = Task::cache_update;
  }
}

void TuningDriver::finish_update() {
  CacheUpdate update = CacheUpdate::from({reinterpret_cast<const char*>(words_.data()), update_.size()});
  update_ = {};
  if (update.topology) tuner_.set_topology(std::move(*update.topology), 0);
  if (update.sum_topology) tuner_.adopt_sum_topology(std::move(*update.sum_topology));
  tuner_.set_lessons(std::move(update.lessons));
}

void TuningDriver::finish_readings(Instant ended) {
  std::vector<Reading> readings(words_.size() / reading_words);
  for (std::size_t end = 0; end < readings.size(); ++end) {
    const auto seconds = [&](ReadingWord word) {
      return in_seconds(static_cast<Instant>(words_[reading_words * end + word]));
    };
    readings[end] = {seconds(ReadingWord::whole), seconds(ReadingWord::gap),
                     seconds(ReadingWord::round_trip)};
    if (const Probe& probe = *survey_->next(); rank_ == 0 && std::ranges::count(probe.targets, end) > 0) {
      log(LogLevel::debug,
          "survey of {}: end {} took {} messages of {} bytes from end {} in {:.0f} us, {:.0f} us apart",
          record_.name, end, probe.messages, probe.bytes,
          std::ranges::find(probe.targets, end) - probe.targets.begin(), readings[end].whole * 1e6,
          readings[end].gap * 1e6);
    }
  }
  survey_->take(readings);
  due_ = Task::probe;
  if (survey_->next() != nullptr) return;
  ++record_.surveys;
  record_.survey_seconds += in_seconds(ended - survey_started_);
  trace("survey", survey_started_, ended);
  // Lessons are filed by the topology, so only now can any be looked for.
  has_update_ = !tuner_.is_surveyed();
  due_ = has_update_ ? Task::tuning_round : Task::none;
  tuner_.set_topology(survey_->result(), in_seconds(static_cast<Instant>(words_.back())));
  survey_.reset();
  if (record_.hosts.size() > 1) records_.store.cache().remember(record_.hosts, tuner_.model()->topology());
}

void TuningDriver::trace(std::string_view name, Instant begin, Instant end, std::string_view algorithm,
                         std::uint64_t bytes) {
  Timeline* timeline = records_.report.timeline();
  if (timeline == nullptr) return;
  if (track_ == 0) track_ = timeline->add_track(record_.name);
  timeline->add({name, track_, measurements_.on_common_clock(begin), measurements_.on_common_clock(end),
                 algorithm, bytes});
}

}  // namespace tutti::core

// Times a communicator's calls, and runs the collectives in which ranks compare those times or survey the
// network. The engine's lock guards it.
#pragma once

#include "dispatch/internal_collectives.hpp"
#include "dispatch/job_records.hpp"
#include "engine/core/members.hpp"
#include "tuning/measurements.hpp"

namespace tutti::core {

/// What a communicator's dispatch needs of its job.
struct JobView {
  const JobInfo& info;
  JobRecords& records;
  const Network& network;
  std::span<const Rank> peers;  ///< The network's numbers, by rank in the job.
};

class TuningDriver {
 public:
  TuningDriver(Planner& planner, const JobView& job, const Membership& membership, bool leaves_sums);
  TuningDriver(const TuningDriver&) = delete;
  TuningDriver& operator=(const TuningDriver&) = delete;

  CommunicatorRecord& record() { return record_; }
  /// Enters the communicator in the job's records. Its `settings` must last until `close`.
  void open(const Settings& settings);
  void close();

  Tuner& tuner() { return tuner_; }
  [[nodiscard]] bool watches() const { return watches_; }

  /// What must run before the size class's next call, whose signature is `cause`; null if nothing, as always
  /// unless ranks may wait for each other in that call.
  const Binding* internal_call_before(SizeClass& size_class, const Settings& settings, Signature cause,
                                      bool may_wait);
  /// Starts the clock for a call that is about to run.
  const Binding& timed(const Binding& binding, SizeClass& size_class, Tuner::Turn turn, std::uint64_t bytes,
                       bool on_device, const char* algorithm);
  void restart_clock() { entry_.arrived = entry_.started = now(); }
  void skip_timing() {
    arrived_ = 0;
    are_together_ = false;
  }
  /// The program's candidate has refused the timed call.
  void note_refusal() { entry_.refused = true; }
  /// The internal collective or the timed call is over.
  void finish();

 private:
  enum class Task : std::uint8_t { none, call, tuning_round, cache_update, probe, readings };

  [[nodiscard]] Instant now() const;
  Task task_before(SizeClass& size_class, const Settings& settings, bool may_wait);
  const Binding& begin(Task task, Signature cause);
  void finish_call(Instant ended);
  void finish_round(Instant ended);
  void finish_update();
  void finish_probe(Instant ended);
  void finish_readings(Instant ended);
  void trace(std::string_view name, Instant begin, Instant end, std::string_view algorithm = {},
             std::uint64_t bytes = 0);

  JobRecords& records_;
  Rank rank_;
  bool is_oldest_;  ///< It tells the others what it has learnt elsewhere.
  bool watches_;
  const Network& network_;
  std::vector<Rank> peers_;  ///< By member.
  Tuner tuner_;
  CommunicatorRecord record_;
  InternalCollectives internal_calls_;
  Measurements measurements_;
  Instant epoch_;  ///< From the steady clock to the time of day, which hosts have nearly in common.
  int track_ = 0;

  Task running_ = Task::none;
  Task due_ = Task::none;      ///< Follows from the last internal collective.
  bool are_together_ = false;  ///< There has been a tuning round since their last call.
  Instant arrived_ = 0;
  Instant started_ = 0;
  Binding binding_;
  Measurements::Entry entry_{};
  const char* algorithm_ = "";

  bool has_update_ = true;         ///< The oldest member may know something that the others lack.
  bool has_shared_racks_ = false;  ///< The cache has those that sums follow.
  std::string update_;
  std::vector<std::uint64_t> words_;
  std::optional<Survey> survey_;
  Instant survey_started_ = 0;
};

}  // namespace tutti::core

// A job's tuning store and its report, and when their files are written. The engine's lock guards them.
#pragma once

#include "report/job_report.hpp"

namespace tutti::core {

class JobRecords {
 public:
  /// `outer` is of another live job of the process, if there is one. Unless this job `replaces` that, its
  /// files go by the ranks there. Throws if the settings name unfit files.
  JobRecords(const Settings& settings, Rank job_rank, const JobRecords* outer, bool replaces);

  /// Keeps the files fresh, so that a job that is killed leaves them.
  void tick(Clock::time_point now) {
    if (now >= next_writing_) write_files(now, Duration::zero());
  }
  /// Writes and prints what the settings ask for, once.
  void finish() noexcept;

  TuningStore store;
  JobReport report;

 private:
  void write_files(Clock::time_point now, Duration lock_timeout);

  Duration writing_interval_ = std::chrono::milliseconds(500);
  Clock::time_point next_writing_ = Clock::now() + writing_interval_;
  bool finished_ = false;
};

}  // namespace tutti::core

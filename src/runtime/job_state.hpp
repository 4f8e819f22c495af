// What the communicators of one job share in a process.
#pragma once

#include <memory>

#include "dispatch/job_records.hpp"
#include "dispatch/planner.hpp"
#include "engine/progress/progress_engine.hpp"

namespace tutti::core {

class JobState {
 public:
  /// `id` tells jobs apart.
  static std::shared_ptr<JobState> make(std::shared_ptr<ProgressEngine> engine, JobInfo info,
                                        const Settings& settings, Rank rank, std::string id);
  /// A program need not destroy its communicators to get its report.
  static void finish_all_at_exit();

  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;
  ~JobState();

  const std::shared_ptr<ProgressEngine> engine;
  const JobInfo info;
  JobRecords records;

 private:
  JobState(std::shared_ptr<ProgressEngine> own, JobInfo known, JobRecords fresh, std::string id)
      : engine(std::move(own)), info(std::move(known)), records(std::move(fresh)), id_(std::move(id)) {}

  std::string id_;
};

}  // namespace tutti::core

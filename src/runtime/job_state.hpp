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
  /// On the outer job's engine.
  static std::shared_ptr<JobState> make_within(const JobState& outer, const Settings& settings, Rank rank);
  /// A program need not destroy its communicators to get its report.
  static void finish_all_at_exit();

  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;
  ~JobState();

  const std::shared_ptr<ProgressEngine> engine;
  const JobInfo info;
  const std::string id;  ///< Of the job that has made the engine.
  JobRecords records;

 private:
  JobState(std::shared_ptr<ProgressEngine> own, JobInfo known, std::string its_id, JobRecords fresh)
      : engine(std::move(own)), info(std::move(known)), id(std::move(its_id)), records(std::move(fresh)) {}
};

}  // namespace tutti::core

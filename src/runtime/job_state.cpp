#include "runtime/job_state.hpp"

#include <mutex>

namespace tutti::core {
namespace {

struct JobStates {
  std::mutex mutex;
  std::vector<JobState*> live;  ///< Oldest first.
};

}  // namespace

std::shared_ptr<JobState> JobState::make(std::shared_ptr<ProgressEngine> engine, JobInfo info,
                                         const Settings& settings, Rank rank, std::string id) {
  auto& jobs = per_process<JobStates>();
  const std::scoped_lock lock(jobs.mutex);
  // Ranks that are threads share a job.
  const auto outer = std::ranges::find_if(jobs.live, [&](const JobState* job) { return job->id != id; });
  JobRecords records(settings, rank, outer == jobs.live.end() ? nullptr : &(*outer)->records);
  std::shared_ptr<JobState> job(
      new JobState(std::move(engine), std::move(info), std::move(id), std::move(records)));
  jobs.live.push_back(job.get());
  return job;
}

std::shared_ptr<JobState> JobState::make_within(const JobState& outer, const Settings& settings, Rank rank) {
  auto& jobs = per_process<JobStates>();
  const std::scoped_lock lock(jobs.mutex);
  std::shared_ptr<JobState> job(
      new JobState(outer.engine, outer.info, outer.id, JobRecords(settings, rank, &outer.records)));
  jobs.live.push_back(job.get());
  return job;
}

JobState::~JobState() {
  {
    auto& jobs = per_process<JobStates>();
    const std::scoped_lock lock(jobs.mutex);
    std::erase(jobs.live, this);
  }
  records.finish();
}

void JobState::finish_all_at_exit() {
  auto& jobs = per_process<JobStates>();
  const std::unique_lock lock(jobs.mutex, std::try_to_lock);
  for (JobState* job : lock ? jobs.live : std::vector<JobState*>()) {
    if (const auto engine = job->engine->lock_at_exit()) job->records.finish();
  }
}

}  // namespace tutti::core

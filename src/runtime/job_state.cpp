#include "runtime/job_state.hpp"

#include "bootstrap/admission.hpp"

namespace tutti::core {
namespace {

struct JobStates {
  std::mutex mutex;
  std::vector<JobState*> live;  ///< Oldest first.
};

}  // namespace

std::shared_ptr<const JobPeers> JobLinks::hold(const std::shared_ptr<ProgressEngine>& engine,
                                               const JobPeers& peers) {
  return {&peers, [engine](const JobPeers* held) { engine->remove_job(*held); }};
}

std::shared_ptr<JobState> JobState::make(const JobLinks& links, const Config& config, Rank rank,
                                         JobState* within) {
  // A job with the same name takes the other's place, and so its ranks name the files from now on.
  const bool replaces = within != nullptr && within->name == config.name;
  if (replaces) {
    const auto lock = within->engine->lock();
    within->records.store.take_lessons();
  }
  auto& jobs = per_process<JobStates>();
  const std::scoped_lock lock(jobs.mutex);
  // Ranks that are threads share a job.
  const auto oldest =
      std::ranges::find_if(jobs.live, [&](const JobState* job) { return job->id != links.id; });
  const JobState* outer = within != nullptr ? within : oldest != jobs.live.end() ? *oldest : nullptr;
  JobRecords records(config.settings, rank, outer != nullptr ? &outer->records : nullptr, replaces);
  std::shared_ptr<JobState> job(new JobState(links, config.name, std::move(records)));
  jobs.live.push_back(job.get());
  return job;
}

std::shared_ptr<AdmissionServer> JobState::admission_server(std::string_view addresses,
                                                            const Settings& settings) {
  const std::scoped_lock lock(mutex_);
  if (!admission_server_ || admission_server_->addresses() != addresses)
    admission_server_ = std::make_shared<AdmissionServer>(std::string(addresses), settings);
  return admission_server_;
}

void JobState::adopt(std::shared_ptr<AdmissionServer> server) {
  const std::scoped_lock lock(mutex_);
  admission_server_ = std::move(server);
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

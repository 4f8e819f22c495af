// What the communicators of one job share in a process.
#pragma once

#include <memory>
#include <mutex>

#include "dispatch/job_records.hpp"
#include "dispatch/planner.hpp"
#include "engine/progress/progress_engine.hpp"
#include "runtime/config.hpp"

namespace tutti::core {

class AdmissionServer;

/// What a job has in common with those that are nested in it.
struct JobLinks {
  /// They leave the engine when the result goes.
  static std::shared_ptr<const JobPeers> hold(const std::shared_ptr<ProgressEngine>& engine,
                                              const JobPeers& peers);

  const std::shared_ptr<ProgressEngine> engine;
  const std::shared_ptr<const JobPeers> peers;
  const JobInfo info;
  const std::string id;
};

class JobState : public JobLinks {
 public:
  /// `within` is the job of the communicator that the config names, if any.
  static std::shared_ptr<JobState> make(const JobLinks& links, const Config& config, Rank rank,
                                        JobState* within = nullptr);
  /// A program need not destroy its communicators to get its report.
  static void finish_all_at_exit();

  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;
  ~JobState();

  /// Made on first use, and again if the addresses change. The job that grows from this one adopts it.
  std::shared_ptr<AdmissionServer> admission_server(std::string_view addresses, const Settings& settings);
  void adopt(std::shared_ptr<AdmissionServer> server);

  const std::string name;  ///< Of its first communicator.
  JobRecords records;

 private:
  JobState(const JobLinks& links, std::string own_name, JobRecords fresh)
      : JobLinks(links), name(std::move(own_name)), records(std::move(fresh)) {}

  std::mutex mutex_;
  std::shared_ptr<AdmissionServer> admission_server_;
};

}  // namespace tutti::core

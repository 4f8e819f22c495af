// One rank's report and timeline of a job, across its communicators.
#pragma once

#include <list>
#include <map>

#include "report/report.hpp"
#include "report/timeline.hpp"

namespace tutti::core {

class JobReport {
 public:
  /// `outer` is of another live job of the process, if there is one. Throws if a file that the settings name
  /// cannot be written.
  JobReport(const Settings& settings, Rank job_rank, const JobReport* outer);

  /// The record must stay where it is until it is removed.
  void open(const CommunicatorRecord& record) { open_.push_back(&record); }
  void remove(const CommunicatorRecord& record) { open_.remove(&record); }
  /// Keeps the report of a communicator that is being destroyed, if one is to be printed or written.
  void keep(const CommunicatorRecord& record);
  void note_passed(std::string call, std::string reason, std::uint64_t calls) {
    passed_[{std::move(call), std::move(reason)}] = calls;
  }

  [[nodiscard]] std::string text(bool as_json) const;
  /// These do only what the settings ask for.
  void write_files();
  void print() const;
  /// Null unless one is written.
  Timeline* timeline() { return timeline_ ? &*timeline_ : nullptr; }

 private:
  [[nodiscard]] std::vector<CommunicatorReport> communicators() const;
  [[nodiscard]] nlohmann::ordered_json json_with(std::span<const CommunicatorReport> communicators) const;
  void write_report() const;

  Rank rank_;  ///< In the outermost job, so that rank 0 of a PyTorch group leaves the world's files alone.
  bool prints_;
  std::string report_path_;
  std::uint64_t number_;  ///< Among the jobs of the process.
  std::optional<Timeline> timeline_;
  std::list<const CommunicatorRecord*> open_;
  std::multimap<double, CommunicatorReport, std::greater<>> closed_;  ///< By the time spent in them.
  std::uint64_t left_out_ = 0;
  std::map<std::pair<std::string, std::string>, std::uint64_t> passed_;  ///< By call and reason.
};

}  // namespace tutti::core

#include "report/job_report.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "base/file.hpp"
#include "tuning/json.hpp"
#include "tuning/tuning_file.hpp"

namespace tutti::core {
namespace {

constexpr int report_format = 1;
constexpr std::size_t most_closed = 64;

/// PyTorch makes a job of each group, and all of a process's jobs share its files.
struct ReportFiles {
  std::mutex mutex;
  std::atomic<std::uint64_t> jobs = 0;
  std::map<std::string, std::map<std::uint64_t, Json>> reports;  ///< By path and job.
  std::set<std::string> timelines;
};

/// With %r in it, each rank has a file of its own.
std::optional<std::string> own_path(std::string path, Rank rank) {
  const std::size_t mark = path.find("%r");
  if (mark == std::string::npos) return std::nullopt;
  return path.replace(mark, 2, std::to_string(rank));
}

/// True the first time, so that a later job of the process adds to what an earlier one wrote.
bool is_new_timeline(const std::string& path) {
  auto& files = per_process<ReportFiles>();
  const std::scoped_lock lock(files.mutex);
  return files.timelines.insert(path).second;
}

bool is_worth_listing(const CommunicatorRecord* record) {
  return record->name == "world" ||
         std::ranges::any_of(record->tuner->size_classes(), [](const SizeClass& size_class) {
           return size_class.calls > 0 && !size_class.internal;
         });
}

}  // namespace

JobReport::JobReport(const Settings& settings, Rank job_rank, const JobReport* outer)
    : rank_(outer != nullptr ? outer->rank_ : job_rank),
      prints_(settings.report == Reporters::all || (settings.report == Reporters::first && job_rank == 0)),
      report_path_(absolute_path(
          own_path(settings.report_file, rank_).value_or(rank_ == 0 ? settings.report_file : ""))),
      number_(per_process<ReportFiles>().jobs++) {
  if (!settings.timeline_file.empty()) {
    const std::optional<std::string> own = own_path(settings.timeline_file, rank_);
    const std::string& path = own ? *own : settings.timeline_file;
    timeline_.emplace(path, rank_, (own || rank_ == 0) && is_new_timeline(path));
  }
  if (!report_path_.empty()) write_report();
}

void JobReport::keep(const CommunicatorRecord& record) {
  if ((!prints_ && report_path_.empty()) || !is_worth_listing(&record)) return;
  double seconds = 0;
  for (const SizeClass& size_class : record.tuner->size_classes()) seconds += size_class.clocked_seconds;
  closed_.emplace(seconds, report_of(record));
  if (closed_.size() <= most_closed) return;
  closed_.erase(std::prev(closed_.end()));
  ++left_out_;
}

std::vector<CommunicatorReport> JobReport::communicators() const {
  std::vector<CommunicatorReport> all;
  for (const CommunicatorRecord* record : open_) {
    if (is_worth_listing(record)) all.push_back(report_of(*record));
  }
  for (const auto& [seconds, report] : closed_) all.push_back(report);
  std::ranges::stable_sort(
      all, {}, [](const CommunicatorReport& one) { return one.json->at("name").get<std::string>(); });
  return all;
}

Json JobReport::json_with(std::span<const CommunicatorReport> communicators) const {
  Json report{{"format", report_format},
              {"rank", rank_},
              {"left_out", left_out_},
              {"communicators", Json::array()},
              {"passed_on", Json::array()}};
  for (const CommunicatorReport& one : communicators) report["communicators"].push_back(*one.json);
  for (const auto& [what, calls] : passed_)
    report["passed_on"].push_back({{"call", what.first}, {"reason", what.second}, {"calls", calls}});
  return report;
}

std::string JobReport::text(bool as_json) const {
  return as_json ? json_text(json_with(communicators()), 1) + "\n"
                 : report_text(json_with({}), communicators());
}

void JobReport::write_report() const {
  auto& files = per_process<ReportFiles>();
  const std::scoped_lock lock(files.mutex);
  std::map<std::uint64_t, Json>& jobs = files.reports[report_path_];
  jobs[number_] = json_with(communicators());
  if (jobs.size() > most_closed) jobs.erase(std::next(jobs.begin()));
  Json all = jobs.begin()->second;
  for (auto job = std::next(jobs.begin()); job != jobs.end(); ++job) {
    for (const Json& entry : job->second["communicators"]) all["communicators"].push_back(entry);
  }
  replace_file(report_path_, json_text(all, 1) + "\n");
}

void JobReport::write_files() {
  if (timeline_) timeline_->flush();
  if (!report_path_.empty()) write_report();
}

void JobReport::print() const {
  // PyTorch makes a job of each group, and programs make groups that they never use.
  if (prints_ && (!closed_.empty() || !passed_.empty() || std::ranges::any_of(open_, is_worth_listing)))
    std::fputs(text(false).c_str(), stderr);
}

}  // namespace tutti::core

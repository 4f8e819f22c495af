#include "doctor/running_jobs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/rank_reports.hpp"

namespace tutti::cli {
namespace {

using core::Rank;
using core::ranks_text;
using RankReports = std::vector<RankReport>;

std::string job_title(const core::RecorderDump& dump) {
  std::set<std::string_view> hosts;
  for (const core::RankLocation& location : dump.locations) hosts.insert(location.host);
  const std::size_t ranks = dump.locations.size();
  return fmt::format("job {:.6} ({}): {} rank{} on {} host{}", core::printable(dump.job), dump.name, ranks,
                     ranks == 1 ? "" : "s", hosts.size(), hosts.size() == 1 ? "" : "s");
}

bool is_waiting(const RankReport& report) {
  return report.state == RankReport::State::running && report.status && !report.status->waits.empty();
}

/// A rank may compute while a non-blocking call of its waits.
bool is_blocked(const RankReport& report) {
  return report.status && is_waiting(report) &&
         std::ranges::any_of(report.status->waits, &core::RankStatus::Wait::blocks_a_thread);
}

std::string_view state_text(const RankReport& report) {
  switch (report.state) {
    case RankReport::State::running:
      return is_blocked(report) ? "waiting" : "running";
    case RankReport::State::stopped:
      return "stopped";
    case RankReport::State::gone:
      return "gone";
    case RankReport::State::cut_off:
      return "cut off";
    default:
      return "not in reach (run `tutti doctor` on that host)";
  }
}

std::string_view outcome_text(core::FlightRecorder::Outcome outcome) {
  using enum core::FlightRecorder::Outcome;
  return outcome == running ? "not done" : outcome == done ? "done" : outcome == failed ? "failed" : "direct";
}

std::string named(const core::RecorderDump& dump, const std::vector<Rank>& ranks) {
  return ranks_text(ranks) +
         (ranks.size() == 1 ? fmt::format(" ({})", dump.locations[ranks.front()].text()) : "");
}

/// Ranks of which the same is to be said come together.
void print_calls(const core::RecorderDump& dump, const RankReports& reports) {
  std::vector<std::string> order;
  std::map<std::string, std::vector<Rank>> alike;
  for (Rank rank = 0; rank < std::ssize(reports); ++rank) {
    const RankReport& report = reports[rank];
    std::string text = fmt::format("{}\n", state_text(report));
    if (report.status) {
      for (const auto& call : report.status->calls)
        text += fmt::format("  {:8}  {}\n", outcome_text(call.outcome), call.text);
      if (report.status->calls.empty()) text += "  no calls yet\n";
    }
    if (alike[text].empty()) order.push_back(text);
    alike[text].push_back(rank);
  }
  for (const std::string& text : order) fmt::print("\n{}: {}", named(dump, alike[text]), text);
}

/// For each rank, those that wait for it.
std::vector<std::set<Rank>> waiters_for(const RankReports& reports) {
  std::vector<std::set<Rank>> waiters(reports.size());
  for (Rank rank = 0; rank < std::ssize(reports); ++rank) {
    const std::optional<core::RankStatus>& status = reports[rank].status;
    if (!status || !is_waiting(reports[rank])) continue;
    for (const core::RankStatus::Wait& wait : status->waits) {
      for (const Rank blocker : wait.blockers) {
        if (blocker < std::ssize(reports)) waiters[blocker].insert(rank);
      }
    }
  }
  return waiters;
}

void print_diagnosis(const core::RecorderDump& dump, const RankReports& reports) {
  const core::RankStatus::Wait* longest = nullptr;
  for (const RankReport& report : reports) {
    if (!report.status || !is_waiting(report)) continue;
    for (const core::RankStatus::Wait& wait : report.status->waits) {
      if (longest == nullptr || wait.time > longest->time) longest = &wait;
    }
  }
  if (longest == nullptr) return fmt::print("\nNo running rank has been waiting for over 0.1 s.\n");

  const std::vector<std::set<Rank>> waiters = waiters_for(reports);
  std::map<std::string_view, std::vector<Rank>> culprits;
  for (const auto is_excused : {is_waiting, is_blocked}) {
    for (Rank rank = 0; rank < std::ssize(reports); ++rank) {
      if (!waiters[rank].empty() && !is_excused(reports[rank]))
        culprits[state_text(reports[rank])].push_back(rank);
    }
    if (!culprits.empty()) break;
  }
  fmt::print("\nThe longest wait has lasted {}: {}.\n", core::duration_text(longest->time), longest->text);
  for (const auto& [state, ranks] : culprits) {
    std::set<Rank> held;
    for (std::vector<Rank> open = ranks; !open.empty();) {
      const Rank rank = open.back();
      open.pop_back();
      std::ranges::copy_if(waiters[rank], std::back_inserter(open),
                           [&](Rank waiter) { return held.insert(waiter).second; });
    }
    if (std::ranges::any_of(held, [&](Rank rank) { return is_blocked(reports[rank]); }))
      std::erase_if(held, [&](Rank rank) { return !is_blocked(reports[rank]); });
    fmt::print("Held up: {}, by {}, which {} {}.\n", ranks_text(std::vector(held.begin(), held.end())),
               named(dump, ranks), ranks.size() == 1 ? "is" : "are", state == "running" ? "late" : state);
  }
  if (culprits.empty()) fmt::print("Every rank that is waited for waits too: this is a cycle of waits.\n");
}

}  // namespace

void examine_jobs_of(int pid) {
  const std::vector<core::RecorderDump> dumps = core::read_recorders(pid);
  if (dumps.empty()) {
    core::fail(core::Status::argument,
               "process {} is no rank of a job of this version of tutti, or has not finished joining; "
               "`tutti doctor` lists the ranks on this host",
               pid);
  }
  std::set<std::string> seen;
  for (const core::RecorderDump& dump : dumps) {
    if (!seen.insert(dump.job).second) continue;
    fmt::print("{}{}\n", seen.size() == 1 ? "" : "\n", job_title(dump));
    const RankReports reports = collect_rank_reports(dump);
    print_calls(dump, reports);
    print_diagnosis(dump, reports);
  }
}

void list_running_jobs() {
  std::map<std::string, std::map<Rank, std::string>> jobs;
  std::error_code ignored;
  for (const auto& folder : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = core::parse_number(folder.path().filename().string());
    if (struct stat status{}; !pid || stat(folder.path().c_str(), &status) != 0 || status.st_uid != geteuid())
      continue;
    std::string program;
    std::getline(std::ifstream(folder.path() / "comm"), program);
    try {
      for (const core::RecorderDump& dump : core::read_recorders(static_cast<int>(*pid))) {
        const core::RankStatus& status = dump.rank_status;
        jobs[job_title(dump)][dump.rank] = fmt::format(
            "pid {} ({}), {}", *pid, core::printable(program),
            status.stopped         ? "stopped"
            : status.waits.empty() ? "running"
                                   : "waiting for " + core::duration_text(status.waits.front().time));
      }
    } catch (const core::Error&) {
      continue;  // It has ended meanwhile, or hides its descriptors.
    }
  }
  fmt::print("\n{}\n", jobs.empty() ? "You have no running job on this host."
                                    : "Your running jobs on this host; `tutti doctor PID` examines one:");
  for (const auto& [title, ranks] : jobs) {
    fmt::print("{}\n", title);
    for (const auto& [rank, text] : ranks) fmt::print("  rank {}: {}\n", rank, text);
  }
}

}  // namespace tutti::cli

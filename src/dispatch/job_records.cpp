#include "dispatch/job_records.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr Duration last_lock_timeout = std::chrono::seconds(5);
constexpr Duration longest_writing_interval = std::chrono::seconds(10);

const Settings& with_checked_files(const Settings& settings) {
  if (settings.tuning_file.empty() && settings.tuning_mode != TuningMode::start)
    fail(Status::setting, "{} needs a tuning_file", settings.as_given("tuning_mode"));
  if (!settings.tuning_file.empty() && settings.tuner != TunerChoice::automatic)
    warn_once("tuning_file", fmt::format("only tuner=auto follows a tuning file, and there is {}",
                                         settings.as_given("tuner")));
  std::map<std::filesystem::path, const char*> uses;
  for (const auto& [name, path] : {std::pair{"settings_file", settings.settings_file},
                                   {"tuning_file", settings.tuning_file},
                                   {"report_file", settings.report_file},
                                   {"timeline_file", settings.timeline_file}}) {
    std::error_code unknown;
    const std::filesystem::path real =
        path.empty() ? "" : weakly_canonical(std::filesystem::absolute(path), unknown);
    if (!real.empty() && !uses.emplace(real, name).second)
      fail(Status::setting, "{} and {} name the same file, {}", uses[real], name, in_quotes(path));
  }
  return settings;
}

void warning_if_it_fails(const char* topic, auto&& work) noexcept {
  try {
    work();
  } catch (...) {
    warn_once(topic, fmt::format("{}: {}", topic, current_error().what()));
  }
}

}  // namespace

JobRecords::JobRecords(const Settings& settings, Rank job_rank, const JobRecords* outer, bool replaces)
    : store(job_rank == 0 ? with_checked_files(settings) : settings, job_rank,
            outer != nullptr ? &outer->store : nullptr),
      report(settings, job_rank, outer != nullptr && !replaces ? &outer->report : nullptr) {}

void JobRecords::write_files(Clock::time_point now, Duration lock_timeout) {
  writing_interval_ = std::min(2 * writing_interval_, longest_writing_interval);
  next_writing_ = now + writing_interval_;
  warning_if_it_fails("report_file", [&] { report.write_files(); });
  warning_if_it_fails("tuning_file", [&] { store.save(lock_timeout); });
}

void JobRecords::finish() noexcept {
  if (std::exchange(finished_, true)) return;
  write_files(Clock::now(), last_lock_timeout);
  warning_if_it_fails("report", [&] { report.print(); });
}

}  // namespace tutti::core

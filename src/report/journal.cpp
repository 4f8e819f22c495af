#include "report/journal.hpp"

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "report/report.hpp"
#include "tuning/tuning_file.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr int report_format = 1;
constexpr std::size_t most_closed_sections = 64;
constexpr Duration patience_at_the_end = 5s;
constexpr Duration first_writing = 500ms;
constexpr Duration longest_writing_interval = 10s;

/// PyTorch makes a job of each group, and all of a process's jobs share its files.
struct ReportFiles {
  std::mutex mutex;
  std::atomic<std::uint64_t> journals = 0;
  std::map<std::string, std::map<std::uint64_t, Json>> reports;  ///< By path and journal.
  std::set<std::string> timelines;
};

/// With %r in it, each rank has a file of its own.
std::optional<std::string> own_path(std::string path, Rank rank) {
  const std::size_t mark = path.find("%r");
  if (mark == std::string::npos) return std::nullopt;
  return path.replace(mark, 2, std::to_string(rank));
}

/// The program may change its folder before the file is written again.
std::string anchored(const std::string& path) {
  std::error_code unknown;
  return path.empty() ? path : std::filesystem::absolute(path, unknown).string();
}

/// True the first time, so that a later job of the process adds to what an earlier one wrote.
bool is_new_timeline(const std::string& path) {
  auto& files = per_process<ReportFiles>();
  const std::scoped_lock lock(files.mutex);
  return files.timelines.insert(path).second;
}

void check_files(const Settings& settings) {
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
}

bool is_worth_listing(const Section* section) {
  return section->name == "world" || std::ranges::any_of(section->tuner->cells(), [](const Cell& cell) {
           return cell.calls > 0 && !cell.internal;
         });
}

void warning_if_it_fails(const char* topic, auto&& work) noexcept {
  try {
    work();
  } catch (...) {
    warn_once(topic, fmt::format("{}: {}", topic, current_error().what()));
  }
}

}  // namespace

std::string Letter::text() const {
  if (!wiring && !sum_wiring && lessons.empty()) return {};
  Json value{{"wiring", wiring ? json_of(*wiring) : Json()},
             {"sum_wiring", sum_wiring ? json_of(*sum_wiring) : Json()},
             {"lessons", Json::array()}};
  for (const Lesson& lesson : lessons) value["lessons"].push_back(json_of(lesson));
  return json_text(value);
}

Letter Letter::from(std::string_view text) {
  const Json value = Json::parse(text);
  Letter letter;
  if (!value.at("wiring").is_null()) letter.wiring = wiring_in(value["wiring"]);
  if (!value.at("sum_wiring").is_null()) letter.sum_wiring = wiring_in(value["sum_wiring"]);
  for (const Json& lesson : value.at("lessons"))
    letter.lessons.push_back(lesson_in(lesson, "a lesson of rank 0"));
  return letter;
}

Journal::Journal(const Settings& settings, Rank job_rank, const Journal* outer)
    : rank_(outer != nullptr ? outer->rank_ : job_rank),
      prints_(settings.report == Reporters::all || (settings.report == Reporters::first && job_rank == 0)),
      leads_(job_rank == 0),
      report_path_(
          anchored(own_path(settings.report_file, rank_).value_or(rank_ == 0 ? settings.report_file : ""))),
      tuning_path_(anchored(settings.tuning_file)),
      mode_(settings.tuning_mode),
      number_(per_process<ReportFiles>().journals++),
      writing_interval_(first_writing),
      lore_(outer != nullptr ? outer->lore_ : std::make_shared<Lore>()) {
  if (leads_) check_files(settings);
  if (!settings.timeline_file.empty()) {
    const std::optional<std::string> own = own_path(settings.timeline_file, rank_);
    const std::string& path = own ? *own : settings.timeline_file;
    timeline_.emplace(path, rank_, (own || rank_ == 0) && is_new_timeline(path));
  }
  if (leads_) file_memory();
  if (!report_path_.empty()) write_report();
  const bool writes = timeline_ || !report_path_.empty() || mode_ == TuningMode::save;
  next_writing_ = writes ? Clock::now() + first_writing : Clock::time_point::max();
}

const Memory& Journal::file_memory() {
  if (from_file_) return *from_file_;
  from_file_.emplace();
  if (tuning_path_.empty()) return *from_file_;
  try {
    if (std::optional<Memory> read = read_tuning_file(tuning_path_)) {
      from_file_ = std::move(read);
    } else if (mode_ != TuningMode::save && leads_) {
      warn_once(
          "tuning_file",
          fmt::format("there is no tuning file {}; `tutti tune` writes one, and so does tuning_mode=save",
                      in_quotes(tuning_path_)));
    }
  } catch (const Error& error) {
    file_is_damaged_ = true;
    log(leads_ ? LogLevel::warn : LogLevel::info, "{}; the file is neither used nor changed", error.what());
  }
  return *from_file_;
}

Venue Journal::venue_of(const Section& section, const Wiring& wiring) {
  if (hardware_.empty()) hardware_ = hardware_name();
  const Layout& layout = section.where.layout;
  return {hardware_,
          section.transport + (section.where.crowded ? ", crowded" : ""),
          layout.hosts(),
          (layout.ranks() + layout.hosts() - 1) / layout.hosts(),
          std::max(static_cast<int>(wiring.uplinks.size()), 1),
          layout.hosts() > 1 ? wiring.network.bandwidth : 0};
}

void Journal::take_lessons(const Section& section) {
  if (const Model* model = section.tuner->model())
    lore_->learn(venue_of(section, model->wiring()), section.tuner->lessons_learnt());
}

void Journal::remember_wiring(const Section& section) {
  if (section.hosts.size() > 1) lore_->remember(section.hosts, section.tuner->model()->wiring());
}

void Journal::remember_sum_wiring(const Section& section) {
  lore_->remember_for_sums(section.hosts, *section.tuner->sum_wiring());
}

Letter Journal::letter_for(const Section& section) {
  Letter letter;
  if (section.hosts.size() > 2 && section.tuner->sum_wiring() == nullptr) {
    if (const std::optional<Wiring> voted = section.tuner->voted_wiring())
      lore_->remember_for_sums(section.hosts, *voted);
    letter.sum_wiring = lore_->sum_wiring_of(section.hosts);
  }
  if (section.hosts.size() > 1 && !section.tuner->is_surveyed()) {
    letter.wiring = lore_->wiring_of(section.hosts);
    if (!letter.wiring) return letter;
  }

  for (const Section* other : open_) take_lessons(*other);
  const Model* model = section.tuner->model();
  const Venue venue =
      venue_of(section, letter.wiring.value_or(model != nullptr ? model->wiring() : Wiring()));
  Memory all = file_memory();
  const Memory learnt = lore_->memory();
  for (const Shelf& shelf : learnt.shelves()) all.learn(shelf.venue, shelf.lessons);
  auto [lessons, exact] = all.recall(venue);
  if (mode_ == TuningMode::freeze && !exact && !file_is_damaged_) {
    warn_once("tuning_mode",
              fmt::format("the tuning file {} has nothing for {} x {} ranks on this hardware and network; {}",
                          in_quotes(tuning_path_), venue.hosts, venue.ranks_per_host,
                          lessons.empty() ? "tutti chooses without trials" : "a near match stands in"));
  }
  letter.lessons = std::move(lessons);
  return letter;
}

void Journal::close(const Section& section) {
  open_.remove(&section);
  take_lessons(section);
  if ((!prints_ && report_path_.empty()) || !is_worth_listing(&section)) return;
  const Json report = report_of(section);
  double seconds = 0;
  for (const Cell& cell : section.tuner->cells()) seconds += cell.clocked_seconds;
  closed_.emplace(seconds, json_text(report));
  if (closed_.size() <= most_closed_sections) return;
  closed_.erase(std::prev(closed_.end()));
  ++left_out_;
}

std::string Journal::report(bool as_json) const {
  Json report{
      {"format", report_format}, {"rank", rank_}, {"left_out", left_out_}, {"communicators", Json::array()}};
  report["passed_on"] = Json::array();
  for (const auto& [what, calls] : passed_)
    report["passed_on"].push_back({{"call", what.first}, {"reason", what.second}, {"calls", calls}});
  Json& sections = report["communicators"];
  for (const Section* section : open_) {
    if (is_worth_listing(section)) sections.push_back(report_of(*section));
  }
  for (const auto& [seconds, text] : closed_) sections.push_back(Json::parse(text));
  std::stable_sort(sections.begin(), sections.end(),
                   [](const Json& a, const Json& b) { return a["name"] < b["name"]; });
  return as_json ? json_text(report, 1) + "\n" : report_text(report);
}

void Journal::write_report() const {
  auto& files = per_process<ReportFiles>();
  const std::scoped_lock lock(files.mutex);
  std::map<std::uint64_t, Json>& jobs = files.reports[report_path_];
  jobs[number_] = Json::parse(report(true));
  if (jobs.size() > most_closed_sections) jobs.erase(std::next(jobs.begin()));
  Json all = jobs.begin()->second;
  for (auto job = std::next(jobs.begin()); job != jobs.end(); ++job) {
    for (const Json& section : job->second["communicators"]) all["communicators"].push_back(section);
  }
  replace_file(report_path_, json_text(all, 1) + "\n");
}

void Journal::save_lessons(Duration patience) {
  for (const Section* section : open_) take_lessons(*section);
  const Memory learnt = lore_->memory();
  if (file_is_damaged_ || learnt.shelves().empty()) return;
  if (!add_to_tuning_file(tuning_path_, learnt, patience) && finished_)
    fail(Status::system, "nothing new is saved in {}, since another process keeps it locked",
         in_quotes(tuning_path_));
}

void Journal::write_files(Clock::time_point now, Duration patience) {
  writing_interval_ = std::min(2 * writing_interval_, longest_writing_interval);
  next_writing_ = now + writing_interval_;
  if (timeline_) timeline_->flush();
  if (!report_path_.empty()) warning_if_it_fails("report_file", [&] { write_report(); });
  if (leads_ && mode_ == TuningMode::save)
    warning_if_it_fails("tuning_file", [&] { save_lessons(patience); });
}

void Journal::finish() noexcept {
  if (std::exchange(finished_, true)) return;
  write_files(Clock::now(), patience_at_the_end);
  if (!prints_) return;
  warning_if_it_fails("report", [&] {
    // PyTorch makes a job of each group, and programs make groups that they never use.
    if (!closed_.empty() || !passed_.empty() || std::ranges::any_of(open_, is_worth_listing))
      std::fputs(report(false).c_str(), stderr);
  });
}

}  // namespace tutti::core

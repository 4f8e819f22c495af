#include "tuning/tuning_store.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "topology/cores.hpp"
#include "tuning/json.hpp"
#include "tuning/tuning_file.hpp"

namespace tutti::core {

std::string CacheUpdate::text() const {
  if (!topology && !sum_topology && lessons.empty()) return {};
  Json value{{"topology", topology ? json_of(*topology) : Json()},
             {"sum_topology", sum_topology ? json_of(*sum_topology) : Json()},
             {"lessons", Json::array()}};
  for (const Lesson& lesson : lessons) value["lessons"].push_back(json_of(lesson));
  return json_text(value);
}

CacheUpdate CacheUpdate::from(std::string_view text) {
  const Json value = Json::parse(text);
  CacheUpdate update;
  if (!value.at("topology").is_null()) update.topology = topology_in(value["topology"]);
  if (!value.at("sum_topology").is_null()) update.sum_topology = topology_in(value["sum_topology"]);
  for (const Json& lesson : value.at("lessons"))
    update.lessons.push_back(lesson_in(lesson, "a lesson of another rank"));
  return update;
}

TuningStore::TuningStore(const Settings& settings, Rank job_rank, const TuningStore* outer)
    : leads_(job_rank == 0),
      path_(absolute_path(settings.tuning_file)),
      mode_(settings.tuning_mode),
      cache_(outer != nullptr ? outer->cache_ : std::make_shared<TuningCache>()) {
  if (leads_) file_lessons();
}

void TuningStore::close(const TunedCommunicator& communicator) {
  open_.remove(&communicator);
  take_lessons(communicator);
}

const LessonSet& TuningStore::file_lessons() {
  if (from_file_) return *from_file_;
  from_file_.emplace();
  if (path_.empty()) return *from_file_;
  try {
    if (std::optional<LessonSet> read = read_tuning_file(path_)) {
      from_file_ = std::move(read);
    } else if (mode_ != TuningMode::save && leads_) {
      warn_once(
          "tuning_file",
          fmt::format("there is no tuning file {}; `tutti tune` writes one, and so does tuning_mode=save",
                      in_quotes(path_)));
    }
  } catch (const Error& error) {
    file_is_damaged_ = true;
    log(leads_ ? LogLevel::warn : LogLevel::info, "{}; the file is neither used nor changed", error.what());
  }
  return *from_file_;
}

Platform TuningStore::platform_of(const TunedCommunicator& communicator, const NetworkTopology& topology) {
  if (hardware_.empty()) hardware_ = hardware_name();
  const Layout& layout = communicator.where.layout;
  return {hardware_,
          communicator.transport + (communicator.where.is_crowded() ? ", crowded" : ""),
          layout.hosts(),
          (layout.ranks() + layout.hosts() - 1) / layout.hosts(),
          std::max(static_cast<int>(topology.uplinks.size()), 1),
          layout.hosts() > 1 ? topology.network.bandwidth : 0};
}

void TuningStore::take_lessons(const TunedCommunicator& communicator) {
  if (const Model* model = communicator.tuner->model())
    cache_->add(platform_of(communicator, model->topology()), communicator.tuner->lessons_learnt());
}

void TuningStore::take_lessons() {
  for (const TunedCommunicator* communicator : open_) take_lessons(*communicator);
}

CacheUpdate TuningStore::update_for(const TunedCommunicator& communicator) {
  CacheUpdate update;
  if (communicator.hosts.size() > 2 && communicator.tuner->sum_topology() == nullptr) {
    if (const std::optional<NetworkTopology> voted = communicator.tuner->voted_topology())
      cache_->remember_for_sums(communicator.hosts, *voted);
    update.sum_topology = cache_->sum_topology_of(communicator.hosts);
  }
  if (communicator.hosts.size() > 1 && !communicator.tuner->is_surveyed()) {
    update.topology = cache_->topology_of(communicator.hosts);
    if (!update.topology) return update;
  }

  take_lessons();
  const Model* model = communicator.tuner->model();
  const Platform platform = platform_of(
      communicator, update.topology.value_or(model != nullptr ? model->topology() : NetworkTopology()));
  LessonSet all = file_lessons();
  const LessonSet learnt = cache_->lessons();
  for (const PlatformLessons& entry : learnt.platforms()) all.add(entry.platform, entry.lessons);
  auto [lessons, exact] = all.find(platform);
  if (mode_ == TuningMode::freeze && !exact && !file_is_damaged_) {
    warn_once("tuning_mode",
              fmt::format("the tuning file {} has nothing for {} x {} ranks on this hardware and network; {}",
                          in_quotes(path_), platform.hosts, platform.ranks_per_host,
                          lessons.empty() ? "tutti chooses without trials" : "a near match stands in"));
  }
  update.lessons = std::move(lessons);
  return update;
}

void TuningStore::save(Duration lock_timeout) {
  if (!leads_ || mode_ != TuningMode::save) return;
  take_lessons();
  const LessonSet learnt = cache_->lessons();
  if (file_is_damaged_ || learnt.platforms().empty()) return;
  if (!add_to_tuning_file(path_, learnt, lock_timeout) && lock_timeout > Duration::zero())
    fail(Status::system, "nothing new is saved in {}, since another process keeps it locked",
         in_quotes(path_));
}

}  // namespace tutti::core

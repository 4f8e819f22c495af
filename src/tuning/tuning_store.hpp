// What a job knows of tuning, across its communicators: the process's cache, and the tuning file.
#pragma once

#include <list>
#include <mutex>

#include "tuning/lessons.hpp"

namespace tutti::core {

/// What a process has learnt, for any of its communicators on the same hosts. PyTorch makes a job of each
/// group, so jobs that live at the same time share it, and it has a lock of its own.
class TuningCache {
 public:
  /// Hosts are hashes of their names. Those serve only while the process lives, and reach no file.
  void remember(std::vector<std::uint64_t> hosts, NetworkTopology topology) {
    const std::scoped_lock lock(mutex_);
    surveys_.push_front({std::move(hosts), std::move(topology)});
    if (surveys_.size() > most_surveys) surveys_.pop_back();
  }

  /// From the latest survey that covered them all.
  std::optional<NetworkTopology> topology_of(const std::vector<std::uint64_t>& hosts) {
    const std::scoped_lock lock(mutex_);
    return first_that_covers(surveys_, hosts);
  }

  /// What sums on these hosts follow. The earliest counts, so that all communicators on them add alike.
  void remember_for_sums(std::vector<std::uint64_t> hosts, NetworkTopology topology) {
    const std::scoped_lock lock(mutex_);
    if (!first_that_covers(for_sums_, hosts)) for_sums_.push_back({std::move(hosts), std::move(topology)});
  }

  std::optional<NetworkTopology> sum_topology_of(const std::vector<std::uint64_t>& hosts) {
    const std::scoped_lock lock(mutex_);
    return first_that_covers(for_sums_, hosts);
  }

  void add(const Platform& platform, const std::vector<Lesson>& lessons) {
    const std::scoped_lock lock(mutex_);
    lessons_.add(platform, lessons);
  }

  LessonSet lessons() {
    const std::scoped_lock lock(mutex_);
    return lessons_;
  }

 private:
  static constexpr std::size_t most_surveys = 16;

  struct Surveyed {
    std::vector<std::uint64_t> hosts;
    NetworkTopology topology;
  };

  static std::optional<NetworkTopology> first_that_covers(const std::list<Surveyed>& surveys,
                                                          const std::vector<std::uint64_t>& hosts) {
    for (const Surveyed& survey : surveys) {
      std::vector<int> places;
      places.reserve(hosts.size());
      for (const std::uint64_t host : hosts)
        places.push_back(static_cast<int>(std::ranges::find(survey.hosts, host) - survey.hosts.begin()));
      if (std::ranges::max(places) < std::ssize(survey.hosts)) return survey.topology.of(places);
    }
    return std::nullopt;
  }

  std::mutex mutex_;
  std::list<Surveyed> surveys_;
  std::list<Surveyed> for_sums_;
  LessonSet lessons_;
};

struct TunedCommunicator {
  Locality where;
  std::vector<std::uint64_t> hosts;  ///< Hashes of their names.
  const Tuner* tuner = nullptr;
  std::string transport;  ///< "shm" if that links all of its ranks, or else the job's fabric.
};

/// What a communicator's oldest member tells the others that it knows.
struct CacheUpdate {
  std::optional<NetworkTopology> topology;
  std::optional<NetworkTopology> sum_topology;  ///< Whose racks the sums of other communicators follow.
  std::vector<Lesson> lessons;

  /// Empty if it holds nothing.
  [[nodiscard]] std::string text() const;
  static CacheUpdate from(std::string_view text);
};

class TuningStore {
 public:
  /// It shares the cache of `outer`, if there is one.
  TuningStore(const Settings& settings, Rank job_rank, const TuningStore* outer);

  /// The communicator must stay where it is until it is closed.
  void open(const TunedCommunicator& communicator) { open_.push_back(&communicator); }
  void close(const TunedCommunicator& communicator);

  TuningCache& cache() { return *cache_; }
  /// Into the cache, from the communicators that are open.
  void take_lessons();
  /// It has no lessons until the topology is known, since they are filed by it.
  [[nodiscard]] CacheUpdate update_for(const TunedCommunicator& communicator);
  /// Adds the lessons to the file, if the settings ask for that. While another job is saving it waits for
  /// `lock_timeout` and then throws, or with none leaves them for the next time.
  void save(Duration lock_timeout);

 private:
  [[nodiscard]] Platform platform_of(const TunedCommunicator& communicator, const NetworkTopology& topology);
  void take_lessons(const TunedCommunicator& communicator);
  const LessonSet& file_lessons();

  bool leads_;  ///< It is rank 0 of the job.
  std::string path_;
  TuningMode mode_;
  std::shared_ptr<TuningCache> cache_;
  std::list<const TunedCommunicator*> open_;
  std::string hardware_;
  std::optional<LessonSet> from_file_;
  bool file_is_damaged_ = false;
};

}  // namespace tutti::core

// What a job knows of tuning, across its communicators: the process's cache, and the tuning file.
#pragma once

#include "tuning/tuning_cache.hpp"

namespace tutti::core {

struct TunedCommunicator {
  Locality where;
  std::vector<std::uint64_t> hosts;  ///< Hashes of their names.
  const Tuner* tuner = nullptr;
  std::string transport;  ///< "shm" if that links all of its ranks, or else the job's fabric.
};

/// What rank 0 of a communicator tells the others that it knows.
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

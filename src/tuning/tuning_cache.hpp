// What a process has learnt, for any of its communicators on the same hosts. PyTorch makes a job of each
// group, so jobs that live at the same time share it, and it has a lock of its own.
#pragma once

#include <list>
#include <mutex>

#include "tuning/lessons.hpp"

namespace tutti::core {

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

}  // namespace tutti::core

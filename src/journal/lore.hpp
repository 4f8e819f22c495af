// What a process has learnt, for any of its communicators on the same hosts. PyTorch makes a job of each
// group, so jobs that live at the same time share it, and it has a lock of its own.
#pragma once

#include <list>
#include <mutex>

#include "journal/memory.hpp"

namespace tutti::core {

class Lore {
 public:
  /// Hosts are hashes of their names. Those serve only while the process lives, and reach no file.
  void remember(std::vector<std::uint64_t> hosts, Wiring wiring) {
    const std::scoped_lock lock(mutex_);
    surveys_.push_front({std::move(hosts), std::move(wiring)});
    if (surveys_.size() > most_surveys) surveys_.pop_back();
  }

  /// From the latest survey that covered them all.
  std::optional<Wiring> wiring_of(const std::vector<std::uint64_t>& hosts) {
    const std::scoped_lock lock(mutex_);
    for (const Surveyed& survey : surveys_) {
      std::vector<int> places;
      places.reserve(hosts.size());
      for (const std::uint64_t host : hosts)
        places.push_back(static_cast<int>(std::ranges::find(survey.hosts, host) - survey.hosts.begin()));
      if (std::ranges::max(places) < std::ssize(survey.hosts)) return survey.wiring.of(places);
    }
    return std::nullopt;
  }

  void learn(const Venue& venue, const std::vector<Lesson>& lessons) {
    const std::scoped_lock lock(mutex_);
    memory_.learn(venue, lessons);
  }

  Memory memory() {
    const std::scoped_lock lock(mutex_);
    return memory_;
  }

 private:
  static constexpr std::size_t most_surveys = 16;

  struct Surveyed {
    std::vector<std::uint64_t> hosts;
    Wiring wiring;
  };

  std::mutex mutex_;
  std::list<Surveyed> surveys_;
  Memory memory_;
};

}  // namespace tutti::core

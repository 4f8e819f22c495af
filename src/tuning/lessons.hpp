// Lessons, filed by the kind of platform on which they were learnt. Hosts' names play no part: a scheduler
// hands out other hosts every day.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "tuning/tuner.hpp"

namespace tutti::core {

struct Platform {
  std::string hardware;
  std::string transport;  ///< "shm", "tcp", or either with ", crowded".
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  double bandwidth = 0;  ///< Of a host's link, as measured. Zero on one host.
};

/// Whether what holds in one should hold in the other.
bool is_same_platform(const Platform& a, const Platform& b);
/// A lesson replaces another of its kind.
using LessonKind = std::tuple<Operation, Arithmetic, int, bool>;
LessonKind kind_of(const Lesson& lesson);

struct PlatformLessons {
  Platform platform;
  std::vector<Lesson> lessons;
};

class LessonSet {
 public:
  /// They replace older ones of their kinds.
  void add(const Platform& platform, const std::vector<Lesson>& lessons);

  struct Match {
    std::vector<Lesson> lessons;  ///< For each kind of call, from the nearest platform that is near at all.
    bool exact = false;           ///< Some are from the same platform.
  };
  [[nodiscard]] Match find(const Platform& platform) const;

  [[nodiscard]] const std::vector<PlatformLessons>& platforms() const { return platforms_; }

 private:
  std::vector<PlatformLessons> platforms_;
  /// Places in `platforms_`, by all of a platform but its bandwidth, which need not be equal.
  std::map<std::tuple<std::string, std::string, int, int, int>, std::vector<std::size_t>> index_;
};

}  // namespace tutti::core

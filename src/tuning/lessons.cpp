#include "tuning/lessons.hpp"

#include <cmath>
#include <set>

#include "base/text.hpp"

namespace tutti::core {
namespace {

/// In doublings. Two measurements of one link may be this far apart.
constexpr double same_speed = 0.6;
constexpr double furthest_speed = 2.5;
constexpr double furthest_count = 1;

double doublings(double a, double b) { return a == b ? 0 : std::abs(std::log2(a / b)); }

/// Infinite if lessons from one would mislead in the other.
double distance_between(const Platform& a, const Platform& b) {
  const double hosts = doublings(a.hosts, b.hosts);
  const double ranks = doublings(a.ranks_per_host, b.ranks_per_host);
  const double speed = doublings(a.bandwidth, b.bandwidth);
  if ((a.hosts == 1) != (b.hosts == 1) || (a.hosts == 1 && a.transport != b.transport) ||
      hosts > furthest_count || ranks > furthest_count || speed > furthest_speed) {
    return std::numeric_limits<double>::infinity();
  }
  return hosts + ranks + (speed > same_speed ? speed : 0) + (a.racks != b.racks ? 1 : 0) +
         (lower_case(trimmed(a.hardware)) != lower_case(trimmed(b.hardware)) ? 0.5 : 0) +
         (a.transport != b.transport ? 0.5 : 0);
}

}  // namespace

bool is_same_platform(const Platform& a, const Platform& b) { return distance_between(a, b) == 0; }

LessonKind kind_of(const Lesson& lesson) {
  return {lesson.operation, lesson.arithmetic, log2_size_of(lesson.bytes), lesson.nested};
}

void LessonSet::add(const Platform& platform, const std::vector<Lesson>& lessons) {
  if (lessons.empty()) return;
  std::vector<std::size_t>& alike = index_[{lower_case(trimmed(platform.hardware)), platform.transport,
                                            platform.hosts, platform.ranks_per_host, platform.racks}];
  auto place = std::ranges::find_if(
      alike, [&](std::size_t one) { return is_same_platform(platforms_[one].platform, platform); });
  if (place == alike.end()) {
    place = alike.insert(place, platforms_.size());
    platforms_.push_back({platform, {}});
  }
  std::map<LessonKind, const Lesson*> latest;
  for (const Lesson& lesson : lessons) latest[kind_of(lesson)] = &lesson;
  std::vector<Lesson>& kept = platforms_[*place].lessons;
  std::erase_if(kept, [&](const Lesson& old) { return latest.contains(kind_of(old)); });
  for (const Lesson& lesson : lessons) {
    if (latest[kind_of(lesson)] == &lesson) kept.push_back(lesson);
  }
}

LessonSet::Match LessonSet::find(const Platform& platform) const {
  std::vector<const PlatformLessons*> near;
  for (const PlatformLessons& entry : platforms_) {
    if (std::isfinite(distance_between(entry.platform, platform))) near.push_back(&entry);
  }
  std::ranges::stable_sort(
      near, {}, [&](const PlatformLessons* entry) { return distance_between(entry->platform, platform); });
  Match found{.exact = !near.empty() && is_same_platform(near.front()->platform, platform)};
  std::set<LessonKind> kinds;
  for (const PlatformLessons* entry : near) {
    for (const Lesson& lesson : entry->lessons) {
      if (kinds.insert(kind_of(lesson)).second) found.lessons.push_back(lesson);
    }
  }
  return found;
}

}  // namespace tutti::core

#include "tuning/memory.hpp"

#include <sys/utsname.h>

#include <cmath>
#include <fstream>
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
double remoteness(const Venue& a, const Venue& b) {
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

std::string hardware_name() {
  std::ifstream processors("/proc/cpuinfo");
  utsname system{};
  uname(&system);
  // Arm has a part number instead of a name.
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    const std::string_view value = trimmed(std::string_view(line).substr(line.find(':') + 1));
    if (line.starts_with("model name")) return std::string(value);
    if (line.starts_with("CPU part")) return std::string(system.machine).append(" ").append(value);
  }
  return system.machine;
}

bool is_same_venue(const Venue& a, const Venue& b) { return remoteness(a, b) == 0; }

LessonKind kind_of(const Lesson& lesson) {
  return {lesson.operation, lesson.arithmetic, size_class_of(lesson.bytes), lesson.nested};
}

void Memory::learn(const Venue& venue, const std::vector<Lesson>& lessons) {
  if (lessons.empty()) return;
  std::vector<std::size_t>& alike = index_[{lower_case(trimmed(venue.hardware)), venue.transport, venue.hosts,
                                            venue.ranks_per_host, venue.racks}];
  auto place =
      std::ranges::find_if(alike, [&](std::size_t one) { return is_same_venue(shelves_[one].venue, venue); });
  if (place == alike.end()) {
    place = alike.insert(place, shelves_.size());
    shelves_.push_back({venue, {}});
  }
  std::map<LessonKind, const Lesson*> latest;
  for (const Lesson& lesson : lessons) latest[kind_of(lesson)] = &lesson;
  std::vector<Lesson>& kept = shelves_[*place].lessons;
  std::erase_if(kept, [&](const Lesson& old) { return latest.contains(kind_of(old)); });
  for (const Lesson& lesson : lessons) {
    if (latest[kind_of(lesson)] == &lesson) kept.push_back(lesson);
  }
}

Memory::Recollection Memory::recall(const Venue& venue) const {
  std::vector<const Shelf*> near;
  for (const Shelf& shelf : shelves_) {
    if (std::isfinite(remoteness(shelf.venue, venue))) near.push_back(&shelf);
  }
  std::ranges::stable_sort(near, {}, [&](const Shelf* shelf) { return remoteness(shelf->venue, venue); });
  Recollection found{.exact = !near.empty() && is_same_venue(near.front()->venue, venue)};
  std::set<LessonKind> kinds;
  for (const Shelf* shelf : near) {
    for (const Lesson& lesson : shelf->lessons) {
      if (kinds.insert(kind_of(lesson)).second) found.lessons.push_back(lesson);
    }
  }
  return found;
}

}  // namespace tutti::core

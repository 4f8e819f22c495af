// Lessons, filed by the kind of place where they were learnt. Hosts' names play no part: a scheduler hands
// out other hosts every day.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "tuning/tuner.hpp"

namespace tutti::core {

struct Venue {
  std::string hardware;
  std::string transport;  ///< "shm", "tcp", or either with ", crowded".
  int hosts = 1;
  int ranks_per_host = 1;
  int racks = 1;
  double bandwidth = 0;  ///< Of a host's link, as measured. Zero on one host.
};

/// This host's kind of processor.
std::string hardware_name();

/// Whether what holds in one should hold in the other.
bool is_same_venue(const Venue& a, const Venue& b);
/// A lesson replaces another of its kind.
using LessonKind = std::tuple<Operation, Arithmetic, int, bool>;
LessonKind kind_of(const Lesson& lesson);

struct Shelf {
  Venue venue;
  std::vector<Lesson> lessons;
};

class Memory {
 public:
  /// They replace older ones of their kinds.
  void learn(const Venue& venue, const std::vector<Lesson>& lessons);

  struct Recollection {
    std::vector<Lesson> lessons;  ///< For each kind of call, from the nearest venue that is near at all.
    bool exact = false;           ///< Some are from the same venue.
  };
  [[nodiscard]] Recollection recall(const Venue& venue) const;

  [[nodiscard]] const std::vector<Shelf>& shelves() const { return shelves_; }

 private:
  std::vector<Shelf> shelves_;
  /// Places in `shelves_`, by all of a venue but its bandwidth, which need not be equal.
  std::map<std::tuple<std::string, std::string, int, int, int>, std::vector<std::size_t>> index_;
};

}  // namespace tutti::core

// One communicator, as the journal sees it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuning/tuner.hpp"

namespace tutti::core {

/// The members to which this rank has links of one kind.
struct LinkGroup {
  std::string transport;
  bool is_encrypted = false;
  std::vector<Rank> ranks;
};

struct Section {
  std::string name;
  Surroundings where;
  std::vector<std::uint64_t> hosts;  ///< Hashes of their names.
  const Tuner* tuner = nullptr;
  std::string transport;  ///< "shm" if that links all of its ranks, or else the job's fabric.
  const Settings* settings = nullptr;
  bool leaves_sums = false;  ///< Those between hosts, to the program's candidate.
  std::function<std::vector<LinkGroup>()> links{};

  // What tuning has cost this rank.
  std::uint64_t meetings = 0;
  double meeting_seconds = 0;
  double meeting_wait_seconds = 0;  ///< For late ranks, which the next call would have waited for instead.
  std::uint64_t surveys = 0;
  double survey_seconds = 0;
};

}  // namespace tutti::core

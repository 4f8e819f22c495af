// Reading flight recorders: this process's, or those of another process of the same owner.
#pragma once

#include <optional>

#include "engine/core/flight_recorder.hpp"

namespace tutti::core {

/// What a flight recorder says, in words. It holds no secret.
struct RankStatus {
  struct Call {
    std::string text;
    FlightRecorder::Outcome outcome;

    bool operator==(const Call&) const = default;
  };
  struct Wait {
    Duration time;
    std::vector<Rank> blockers;  ///< Ranks of the job.
    std::string text;
    bool blocks_a_thread;
  };

  bool stopped = false;     ///< By a signal or a debugger.
  std::vector<Call> calls;  ///< The latest is last.
  std::vector<Wait> waits;

  [[nodiscard]] std::string packed() const;
  /// Nothing if `text` is malformed.
  static std::optional<RankStatus> from(std::string_view text);
};

struct RecorderDump {
  std::string job;
  std::string key;
  Rank rank = 0;
  std::vector<RankLocation> locations;
  std::string name;  ///< Of the job's first communicator.
  RankStatus rank_status;
};

/// One for each job that the process is in. Throws if it cannot be looked into.
std::vector<RecorderDump> read_recorders(int pid);

/// Of another rank of that job, if it is on the same host and can be read.
std::optional<RankStatus> rank_status_beside(const RecorderDump& known, Rank rank);
/// Of the rank that writes `own`, or of another rank of its job and host.
std::optional<RankStatus> rank_status_of(const FlightRecorder& own, Rank rank);

}  // namespace tutti::core

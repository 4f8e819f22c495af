// Reading logbooks: this process's, or those of another process of the same owner.
#pragma once

#include <optional>

#include "engine/logbook.hpp"

namespace tutti::core {

/// What a logbook says, in words. It holds no secret.
struct Account {
  struct Call {
    std::string text;
    Logbook::Outcome outcome;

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
  static std::optional<Account> from(std::string_view text);
};

struct Reading {
  std::string job;
  std::string key;
  Rank rank = 0;
  std::vector<Residence> residences;
  std::string name;  ///< Of the job's first communicator.
  Account account;
};

/// One for each job that the process is in. Throws if it cannot be looked into.
std::vector<Reading> read_logbooks(int pid);

/// Of another rank of that job, if it is on the same host and can be read.
std::optional<Account> account_beside(const Reading& known, Rank rank);
/// Of the rank that writes `own`, or of another rank of its job and host.
std::optional<Account> account_of(const Logbook& own, Rank rank);

}  // namespace tutti::core

// A holder of the job's key who is no rank asks a rank's process about a rank, and hangs up.
#pragma once

#include "transport/connect/handshake.hpp"

namespace tutti::cli {

struct QueryResult {
  enum class Outcome : std::uint8_t {
    told,
    absent,  ///< Nothing of the job listens there.
    silent,  ///< The host took the call, but the process did not.
    unreachable
  };

  Outcome outcome = Outcome::unreachable;
  std::string text;
};

/// Calls the rank `callee` at each of `addresses` in turn, with `timeout` for each. The asker's rank is
/// the one that it asks about.
QueryResult query_rank(const core::Credentials& asker, core::Rank callee,
                       const std::vector<std::string>& addresses, core::Duration timeout);

}  // namespace tutti::cli

// What ran and why. The text is made from the JSON, so both say the same.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "tuning/tuning_store.hpp"

namespace tutti::core {

/// The members to which this rank has links of one kind.
struct LinkGroup {
  std::string transport;
  bool is_encrypted = false;
  std::vector<Rank> ranks{};
  std::uint64_t repairs = 0;         ///< Of connections that had broken or stalled.
  std::uint64_t bytes_saved = 0;     ///< By coding what this rank has sent them.
  std::size_t most_connections = 1;  ///< Over which this rank sends to one of them.
};

struct CommunicatorRecord : TunedCommunicator {
  std::string name;
  const Settings* settings = nullptr;
  bool leaves_sums = false;  ///< Those between hosts, to the program's candidate.
  std::function<std::vector<LinkGroup>()> links{};
  /// The broadcasts under delta=on.
  struct {
    std::uint64_t calls = 0;
    std::uint64_t bytes = 0;
    std::uint64_t sent = 0;
    std::uint64_t kept = 0;  ///< By this rank, as a root.
  } delta{};

  // What tuning has cost this rank.
  std::uint64_t tuning_rounds = 0;
  double round_seconds = 0;
  double round_wait_seconds = 0;  ///< For late ranks, which the next call would have waited for instead.
  std::uint64_t surveys = 0;
  double survey_seconds = 0;
};

struct CommunicatorReport {
  std::shared_ptr<const nlohmann::ordered_json> json;  ///< An entry of a report's "communicators".
  bool has_reductions = false;
};

CommunicatorReport report_of(const CommunicatorRecord& record);

/// `job` is the JSON report, but for its communicators.
std::string report_text(const nlohmann::ordered_json& job, std::span<const CommunicatorReport> communicators);

}  // namespace tutti::core

// Collects what the ranks of a running job are doing.
#pragma once

#include "engine/core/rank_status.hpp"

namespace tutti::cli {

struct RankReport {
  enum class State : std::uint8_t { running, stopped, gone, cut_off, out_of_reach };

  State state = State::out_of_reach;
  std::optional<core::RankStatus> status;
};

/// By rank. `dump` is the flight recorder of a rank on this host, which says where the others are.
std::vector<RankReport> collect_rank_reports(const core::RecorderDump& dump);

}  // namespace tutti::cli

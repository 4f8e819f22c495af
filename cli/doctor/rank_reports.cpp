#include "doctor/rank_reports.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.hpp"
#include "doctor/status_query.hpp"

namespace tutti::cli {
namespace {

using core::Rank;
using State = RankReport::State;

constexpr auto query_timeout = std::chrono::seconds(2);
/// Each may last until its timeout, so they overlap.
constexpr std::size_t most_queries_at_once = 64;

RankReport report_from(core::RankStatus status) {
  return {status.stopped ? State::stopped : State::running, std::move(status)};
}

std::optional<core::RankStatus> read_directly(const core::RecorderDump& dump, Rank rank) {
  if (rank == dump.rank) return dump.rank_status;
  return core::rank_status_beside(dump, rank);
}

RankReport query(const core::RecorderDump& dump, Rank callee, Rank about) {
  using enum QueryResult::Outcome;
  const std::vector<std::string>& addresses = dump.locations[callee].addresses;
  if (addresses.empty()) return {};
  try {
    const auto [outcome, text] = query_rank({dump.job, dump.key, about}, callee, addresses, query_timeout);
    if (auto status = core::RankStatus::from(text)) return report_from(std::move(*status));
    return {outcome == absent        ? State::gone
            : outcome == silent      ? State::stopped
            : outcome == unreachable ? State::cut_off
                                     : State::out_of_reach,
            {}};
  } catch (const core::Error&) {
    return {};
  }
}

void for_each_at_once(std::size_t count, const auto& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> threads(std::min(count, most_queries_at_once));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t index = next++; index < count; index = next++) work(static_cast<Rank>(index));
    });
  }
}

}  // namespace

std::vector<RankReport> collect_rank_reports(const core::RecorderDump& dump) {
  std::vector<RankReport> first(dump.locations.size());
  for_each_at_once(first.size(), [&](Rank rank) {
    auto status = read_directly(dump, rank);
    first[rank] = status ? report_from(std::move(*status)) : query(dump, rank, rank);
  });
  // A stopped rank of another host says nothing, but a neighbour there can read its flight recorder.
  std::vector<RankReport> reports = first;
  for_each_at_once(first.size(), [&](Rank rank) {
    if (first[rank].status || first[rank].state != State::stopped) return;
    for (Rank other = 0; other < std::ssize(first); ++other) {
      if (first[other].state != State::running || dump.locations[other].host != dump.locations[rank].host)
        continue;
      reports[rank].status = query(dump, other, rank).status;
      return;
    }
  });
  return reports;
}

}  // namespace tutti::cli

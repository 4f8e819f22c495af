#include "doctor/rounds.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.hpp"
#include "transport/connect/query.hpp"

namespace tutti::cli {
namespace {

using core::Rank;
using State = Patient::State;

constexpr auto visit_patience = std::chrono::seconds(2);
/// Each may wait out its patience, so they overlap.
constexpr std::size_t most_visits_at_once = 64;

Patient patient_from(core::RankStatus rank_status) {
  return {rank_status.stopped ? State::stopped : State::running, std::move(rank_status)};
}

std::optional<core::RankStatus> read_directly(const core::RecorderDump& entry, Rank rank) {
  if (rank == entry.rank) return entry.rank_status;
  return core::rank_status_beside(entry, rank);
}

Patient visit(const core::RecorderDump& entry, Rank callee, Rank about) {
  using enum core::QueryResult::Outcome;
  const std::vector<std::string>& addresses = entry.locations[callee].addresses;
  if (addresses.empty()) return {};
  try {
    const auto [outcome, text] =
        core::query_rank({entry.job, entry.key, about}, callee, addresses, visit_patience);
    if (auto rank_status = core::RankStatus::from(text)) return patient_from(std::move(*rank_status));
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
  std::vector<std::jthread> threads(std::min(count, most_visits_at_once));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t index = next++; index < count; index = next++) work(static_cast<Rank>(index));
    });
  }
}

}  // namespace

std::vector<Patient> make_rounds(const core::RecorderDump& entry) {
  std::vector<Patient> first(entry.locations.size());
  for_each_at_once(first.size(), [&](Rank rank) {
    auto rank_status = read_directly(entry, rank);
    first[rank] = rank_status ? patient_from(std::move(*rank_status)) : visit(entry, rank, rank);
  });
  // A stopped rank of another host says nothing, but a neighbour there can read its flight recorder.
  std::vector<Patient> patients = first;
  for_each_at_once(first.size(), [&](Rank rank) {
    if (first[rank].rank_status || first[rank].state != State::stopped) return;
    for (Rank other = 0; other < std::ssize(first); ++other) {
      if (first[other].state != State::running || entry.locations[other].host != entry.locations[rank].host)
        continue;
      patients[rank].rank_status = visit(entry, other, rank).rank_status;
      return;
    }
  });
  return patients;
}

}  // namespace tutti::cli

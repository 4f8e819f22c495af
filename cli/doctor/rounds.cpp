#include "doctor/rounds.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.hpp"
#include "transport/visit.hpp"

namespace tutti::cli {
namespace {

using core::Rank;
using State = Patient::State;

constexpr auto visit_patience = std::chrono::seconds(2);
/// Each may wait out its patience, so they overlap.
constexpr std::size_t most_visits_at_once = 64;

Patient patient_from(core::Account account) {
  return {account.stopped ? State::stopped : State::running, std::move(account)};
}

std::optional<core::Account> read_directly(const core::Reading& entry, Rank rank) {
  if (rank == entry.rank) return entry.account;
  return core::account_beside(entry, rank);
}

Patient visit(const core::Reading& entry, Rank callee, Rank about) {
  using enum core::VisitResult::Outcome;
  const std::vector<std::string>& addresses = entry.residences[callee].addresses;
  if (addresses.empty()) return {};
  try {
    const auto [outcome, text] =
        core::visit_rank({entry.job, entry.key, about}, callee, addresses, visit_patience);
    if (auto account = core::Account::from(text)) return patient_from(std::move(*account));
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

std::vector<Patient> make_rounds(const core::Reading& entry) {
  std::vector<Patient> first(entry.residences.size());
  for_each_at_once(first.size(), [&](Rank rank) {
    auto account = read_directly(entry, rank);
    first[rank] = account ? patient_from(std::move(*account)) : visit(entry, rank, rank);
  });
  // A stopped rank of another host says nothing, but a neighbour there can read its logbook.
  std::vector<Patient> patients = first;
  for_each_at_once(first.size(), [&](Rank rank) {
    if (first[rank].account || first[rank].state != State::stopped) return;
    for (Rank other = 0; other < std::ssize(first); ++other) {
      if (first[other].state != State::running || entry.residences[other].host != entry.residences[rank].host)
        continue;
      patients[rank].account = visit(entry, other, rank).account;
      return;
    }
  });
  return patients;
}

}  // namespace tutti::cli

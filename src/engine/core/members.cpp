#include "engine/core/members.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::core {

Members::Members(Peers& peers, const JobPeers& job, const Membership& membership)
    : peers_(peers),
      name_(membership.name),
      self_(membership.rank),
      // Enough to keep a fast network busy, while all peers together can make a rank hold only so much.
      window_(
          static_cast<std::int64_t>(std::clamp(16 * MiB / membership.job_ranks.size(), 256 * KiB, 4 * MiB))),
      members_(membership.job_ranks.size()),
      ranks_(peers.size(), -1) {
  for (Rank rank = 0; rank < size(); ++rank) {
    Member& member = members_[rank];
    member.job_rank = membership.job_ranks[rank];
    member.peer = job.numbers[member.job_rank];
    member.context_id = membership.context_ids[rank];
    member.credit.fill(window_);
    ranks_[member.peer] = rank;
  }
}

void Members::return_credit(Rank rank, CreditPool credit_pool) {
  // Credit comes back only after a round trip, and after the wait for a slice to start. The rest lets the
  // traffic grow, so that the next measurement can show more.
  constexpr std::uint64_t round_trips = 4;
  constexpr std::uint64_t most_credit = 512 * MiB;
  Member& member = members_[rank];
  std::int64_t credit = std::exchange(member.owed[index_of(credit_pool)], 0);
  if (const StreamLink* tcp = as_tcp(link(rank))) {
    const std::uint64_t measured = tcp->meter().bandwidth_delay();
    bandwidth_delay_ = std::max(bandwidth_delay_, measured);
    std::int64_t& granted = member.granted[index_of(credit_pool)];
    const auto wanted = static_cast<std::int64_t>(std::min(round_trips * measured, most_credit)) - window_;
    if (wanted > granted) credit += wanted - std::exchange(granted, wanted);
  }
  post(rank, {.kind_and_call = kind_and_call(Kind::credit),
              .extent = static_cast<std::uint64_t>(credit),
              .sequence = static_cast<std::uint32_t>(bandwidth_delay_ / KiB),
              .tag = static_cast<std::uint32_t>(credit_pool)});
}

void Members::show_wait(WaitChain chain, Duration so_far, std::vector<Rank> awaited) const {
  for (Rank& rank : awaited) rank = peers_.shown_rank(members_[rank].peer);
  std::erase(awaited, -1);
  peers_.recorder().show_wait(chain.front().id, Clock::now() - so_far,
                              chain.front().blocking != Blocking::none, awaited, chain_text(chain));
  per_process<Waits>().publish(peers_.owner(), std::move(chain));
}

std::string Members::describe(Rank rank) const {
  const Rank job_rank = members_[rank].job_rank;
  return fmt::format("rank {} ({}{})", rank, job_rank == rank ? "" : fmt::format("{} in the job, ", job_rank),
                     peers_.whereabouts(members_[rank].peer));
}

}  // namespace tutti::core

#include "engine/core/members.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::core {

Members::Members(Peers& peers, const Membership& membership)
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
    member.context_id = membership.context_ids[rank];
    member.credit.fill(window_);
    ranks_[member.job_rank] = rank;
  }
}

void Members::show_wait(WaitChain chain, Duration so_far, std::vector<Rank> awaited) const {
  for (Rank& rank : awaited) rank = members_[rank].job_rank;
  peers_.recorder().show_wait(chain.front().id, Clock::now() - so_far,
                              chain.front().blocking != Blocking::none, awaited, chain_text(chain));
  per_process<Waits>().publish(peers_.owner(), std::move(chain));
}

std::string Members::describe(Rank rank) const {
  const Rank job_rank = members_[rank].job_rank;
  return fmt::format("rank {} ({}{})", rank, job_rank == rank ? "" : fmt::format("{} in the job, ", job_rank),
                     peers_.whereabouts(job_rank));
}

}  // namespace tutti::core

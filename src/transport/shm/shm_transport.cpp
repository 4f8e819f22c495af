#include "transport/shm/shm_transport.hpp"

namespace tutti::core {

ShmTransport::ShmTransport(Fd segment, Options options)
    : options_(std::move(options)),
      segment_(std::move(segment), options_.offsets(), index_of_rank(options_.self)) {
  links_.reserve(options_.ranks.size());
}

int ShmTransport::index_of_rank(Rank rank) const {
  const auto found = std::ranges::lower_bound(options_.ranks, rank);
  return found != options_.ranks.end() && *found == rank ? static_cast<int>(found - options_.ranks.begin())
                                                         : -1;
}

std::unique_ptr<ShmLink> ShmTransport::make_link(Rank peer) {
  const int index = index_of_rank(peer);
  if (index < 0 || !(segment_.has_called(index) || segment_.call(index))) return nullptr;
  auto link = std::make_unique<ShmLink>(segment_, pool_, board_, index, options_.single_copy,
                                        [this, peer] { options_.offer_heap(peer); });
  links_.push_back(link.get());
  return link;
}

std::vector<Rank> ShmTransport::take_callers() {
  segment_.note_callers();
  std::vector<Rank> callers;
  for (int index = 0; index < std::ssize(options_.ranks); ++index) {
    if (segment_.has_called(index)) callers.push_back(options_.ranks[index]);
  }
  return callers;
}

void ShmTransport::arm() {
  const bool has_pool_run_out = pool_.has_run_out();
  for (ShmLink* link : links_) link->arm(has_pool_run_out);
  segment_.set_asleep(true);
}

void ShmTransport::check_peers() {
  segment_.check_for_deaths();
  for (ShmLink* link : links_) link->check_peer();
}

}  // namespace tutti::core

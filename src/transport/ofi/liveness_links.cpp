#include "transport/ofi/liveness_links.hpp"

namespace tutti::core {
namespace {

constexpr int most_pings = 1024;

/// So that the connection manager tells a liveness link from a link.
Credentials for_liveness_links(Credentials credentials) {
  credentials.job += "-liveness";
  return credentials;
}

}  // namespace

LivenessLinks::LivenessLinks(ConnectionManager& connections, Credentials credentials,
                             std::vector<std::vector<std::string>> addresses)
    : broken_(addresses.size()),
      network_(connections, for_liveness_links(std::move(credentials)), std::move(addresses), nullptr) {}

void LivenessLinks::ping(Rank peer) {
  if (Link* state = network_.link(peer)) state->send({kind_and_call(Kind::question)}, {}, Lending::never);
}

std::vector<LivenessLinks::Break> LivenessLinks::take_breaks() {
  std::vector<Break> breaks;
  network_.gather_news();
  for (const Rank peer : network_.known()) {
    if (network_.repair(peer) != Network::Break::none) broken_[peer] = false;
    if (broken_[peer]) continue;
    Link* state = network_.link(peer);
    if (state != nullptr) state->flush();
    Frame ping;
    for (int pings = 0; pings < most_pings && state != nullptr && state->peek(ping); ++pings) {
      if (ping.header.size != 0) state->set_fault(malformed_fault);
      if (ping.header.size == 0) state->pop();
    }
    if (!network_.check_lost(peer, Clock::now()) && !network_.has_failed_dial(peer)) continue;
    broken_[peer] = true;
    network_.give_up(peer);
    const bool is_refused = network_.is_refused(peer);
    breaks.push_back({peer, is_refused && state != nullptr ? closed_fault : network_.fault(peer),
                      is_refused || network_.fault(peer) == malformed_fault});
  }
  return breaks;
}

}  // namespace tutti::core

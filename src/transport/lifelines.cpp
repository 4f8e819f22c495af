#include "transport/lifelines.hpp"

namespace tutti::core {
namespace {

constexpr int most_tugs = 1024;

/// So that the switchboard tells a lifeline from a link.
Credentials for_lifelines(Credentials credentials) {
  credentials.job += "-lifelines";
  return credentials;
}

}  // namespace

Lifelines::Lifelines(Switchboard& switchboard, Credentials credentials,
                     std::vector<std::vector<std::string>> addresses)
    : broken_(addresses.size()),
      network_(switchboard, for_lifelines(std::move(credentials)), std::move(addresses), nullptr) {}

void Lifelines::tug(Rank peer) {
  if (Link* line = network_.link(peer)) line->send({kind_and_call(Kind::question)}, {}, Lending::never);
}

std::vector<Lifelines::Break> Lifelines::take_breaks() {
  std::vector<Break> breaks;
  network_.gather_news();
  for (const Rank peer : network_.known()) {
    if (network_.has_replacement(peer)) {
      network_.replace_link(peer);
      broken_[peer] = false;
    }
    if (broken_[peer]) continue;
    Link* line = network_.link(peer);
    Frame tug;
    for (int tugs = 0; tugs < most_tugs && line != nullptr && line->peek(tug); ++tugs) {
      if (tug.header.size != 0) line->set_fault(malformed_fault);
      if (tug.header.size == 0) line->pop();
    }
    if (!network_.check_lost(peer, forever)) continue;
    broken_[peer] = true;
    network_.forget(peer);
    const bool is_refused = network_.is_refused(peer);
    breaks.push_back({peer, is_refused && line != nullptr ? closed_fault : network_.fault(peer),
                      is_refused || network_.fault(peer) == malformed_fault});
  }
  return breaks;
}

}  // namespace tutti::core

// How a network keeps its TCP links connected, and tells a broken connection from a dead peer.
#include "base/log.hpp"
#include "transport/connect/network.hpp"

namespace tutti::core {
namespace {

/// A dying process resets the connections on which it has unread data. So does a firewall, which may refuse
/// new ones for a moment too.
constexpr Duration longest_passing_refusal = std::chrono::milliseconds(500);
constexpr Duration stall_check_interval = std::chrono::milliseconds(250);
/// A pause between dials lasts a tenth of the time since the break, within these bounds.
constexpr Duration shortest_dial_pause = std::chrono::milliseconds(20);
constexpr Duration longest_dial_pause = std::chrono::milliseconds(500);

/// An acknowledgement of its own takes as long as copying 128 KiB, but all links together must keep little.
std::size_t most_unacknowledged(std::size_t ranks) { return std::clamp(8 * MiB / ranks, 32 * KiB, MiB); }

}  // namespace

void Network::dial(Rank peer) {
  const StreamLink* stream = as_stream(link(peer));
  connections_.call(state(peer).job->connections, state(peer).rank,
                    stream != nullptr ? stream->connection_number() : 0);
}

void Network::adopt(Rank peer, Connection& connection) {
  if (link(peer) == nullptr) {
    add_link(peer, std::make_unique<StreamLink>(std::move(connection.socket), pool_, connection.number,
                                                most_unacknowledged(state(peer).job->peers.size())));
    note_connection(peer, has_failed_dial(peer) ? Break::fault : Break::none);
  } else if (as_tcp(link(peer)) != nullptr && fault(peer) != malformed_fault) {
    // The old one may hold the last words of a peer that is leaving, and that will not send them again.
    state(peer).replacement = std::make_unique<Connection>(std::move(connection));
  }
}

void Network::resume(Rank peer) {
  const std::unique_ptr<Connection> connection = std::move(state(peer).replacement);
  const Break repaired = fault(peer) == tampered_fault ? Break::tampering : Break::fault;
  forget(peer);
  as_tcp(link(peer))->resume(std::move(connection->socket), connection->number);
  note_connection(peer, repaired);
}

void Network::note_connection(Rank peer, Break repaired) {
  PeerState& known = state(peer);
  known = {
      .job = known.job,
      .rank = known.rank,
      .repaired = std::max(repaired, known.repaired),
      // Bytes that are changed once may be changed each time that they are sent again.
      .next_check = repaired == Break::tampering ? Clock::now() + longest_dial_pause : Clock::time_point()};
  watch(peer, Watch::reading);
  if (const StreamLink* tcp = as_tcp(link(peer))) {
    has_had_tcp_ = true;
    longest_round_trip_ = std::max(longest_round_trip_, tcp->meter().round_trip());
  }
}

void Network::note_failed_dial(Rank peer, Connection& connection) {
  PeerState& known = state(peer);
  // A connection that had only stalled may yet recover.
  if (link(peer) != nullptr && link(peer)->fault().empty()) {
    if (connection.outcome < Connection::Outcome::refused || as_tcp(link(peer)) == nullptr ||
        !as_tcp(link(peer))->is_stalled())
      return;
    link(peer)->set_fault(reset_fault);
    forget(peer);
  }
  const bool is_first = link(peer) == nullptr && !has_failed_dial(peer);
  if (is_first) known_.push_back(peer);
  known.fault = std::move(connection.fault);
  known.outcome = connection.outcome;
  const Clock::time_point now = Clock::now();
  known.refused_since = known.outcome < Connection::Outcome::refused
                            ? std::nullopt
                            : std::optional(known.refused_since.value_or(now));
  known.refused_for = now - known.refused_since.value_or(now);
  known.broken_at = known.broken_at.value_or(now);
  known.next_check = now + std::clamp((now - *known.broken_at) / 10, shortest_dial_pause, longest_dial_pause);
  if (is_first && !is_lost(peer))
    warn_once("unreachable", fmt::format("still trying to connect to rank {}: {}", known.rank, known.fault));
}

bool Network::is_lost(Rank peer) const {
  using enum Connection::Outcome;
  const PeerState& known = state(peer);
  // Where nothing has ever got through, the network is more likely unfit than down.
  if (known.outcome == unreachable) return !has_had_tcp_;
  return known.outcome != connected &&
         (known.outcome != refused || link(peer) == nullptr || has_died(peer, longest_passing_refusal));
}

bool Network::check_lost(Rank peer, Clock::time_point now) {
  StreamLink* tcp = as_tcp(link(peer));
  if (link(peer) != nullptr && (tcp == nullptr || tcp->fault() == malformed_fault))
    return !link(peer)->fault().empty();
  if (tcp != nullptr && tcp->fault().empty()) [[likely]] {
    check_working(peer, *tcp, now);
    return false;
  }
  PeerState& known = state(peer);
  if (!known.broken_at) {
    known.broken_at = now;
    if (fault(peer) != tampered_fault) known.next_check = now;
    forget(peer);
  }
  if (is_lost(peer)) return true;
  if (now >= known.next_check) {
    known.next_check = now + longest_dial_pause;
    dial(peer);
  }
  return false;
}

void Network::check_working(Rank peer, StreamLink& link, Clock::time_point now) {
  PeerState& known = state(peer);
  for (; known.sockets_dialled < link.meter().sockets_wanted(); ++known.sockets_dialled) {
    connections_.call_for_stripe(known.job->connections, known.rank, link.connection_number(),
                                 static_cast<std::uint32_t>(known.sockets_dialled));
  }
  if (now < known.next_check) return;
  known.next_check = now + stall_check_interval;
  if (link.is_stalled()) dial(peer);
}

bool Network::is_repairing() const {
  return std::ranges::any_of(known_,
                             [&](Rank peer) { return state(peer).broken_at && !state(peer).is_given_up; });
}

void Network::probe(Rank peer) {
  const PeerState& lost = state(peer);
  if (lost.on_fabric) return fabric_->probe(peer);
  if (fault(peer).empty()) return connect(peer);
  if (lost.broken_at && !is_one_of(lost.outcome, Connection::Outcome::failed, Connection::Outcome::dismissed))
    dial(peer);
}

bool Network::has_died(Rank peer, Duration proof) const {
  const PeerState& lost = state(peer);
  if (lost.on_fabric) return fabric_->has_died(peer, proof);
  const bool has_closed = fault(peer) == closed_fault;
  if (link(peer) != nullptr && as_tcp(link(peer)) == nullptr) return has_closed;
  return is_refused(peer) && !lost.replacement &&
         (has_closed || lost.outcome == Connection::Outcome::gone || lost.refused_for >= proof);
}

Reachability Network::reachability(Rank peer) const {
  const PeerState& known = state(peer);
  if (known.on_fabric && link(peer) != nullptr) return fabric_->reachability(peer);
  if (link(peer) != nullptr && !known.broken_at) {
    const StreamLink* tcp = as_tcp(link(peer));
    return tcp != nullptr ? reachability_on(tcp->socket().first().fd()) : Reachability::heard;
  }
  const Reachability dialled = known.job != nullptr
                                   ? connections_.reachability(known.job->connections, known.rank)
                                   : Reachability::heard;
  return dialled == Reachability::unknown && has_failed_dial(peer) ? Reachability::lost : dialled;
}

}  // namespace tutti::core

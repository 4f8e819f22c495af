#include "engine/progress/departure.hpp"

#include "base/log.hpp"
#include "engine/fault/status_queries.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// How long a peer may take nothing of what has been sent to it.
constexpr Duration longest_delivery_stall = 60s;
/// The same for one that has been waited for in vain already, or that lacks only the news of a failure.
constexpr Duration short_delivery_stall = 1s;

/// In a goodbye's `call`: its sequence is the number of messages that have arrived.
constexpr std::uint32_t with_count = 1;
/// Likewise: its sender goes on in a later job.
constexpr std::uint32_t goes_on = 2;

void sleep_briefly(Network& network) {
  network.arm();
  pollfd events{network.descriptor(), POLLIN, 0};
  sleep_on({&events, 1}, 1ms);
}

}  // namespace

void Departure::note_error(Error error) {
  last_error_ = std::move(error);
  calls_at_last_error_ = peers_.recorder().entries_made();
}

void Departure::note_closed(std::uint32_t context_id, bool had_failed, bool was_shrunk) {
  if (had_failed) loss_reported_.insert(context_id);
  if (was_shrunk) shrunk_.insert(context_id);
}

void Departure::take_frame(Rank peer, const Header& header) {
  if (is_one_of(header.kind(), Kind::slice, Kind::offer) && loss_reported_.insert(header.context_id).second) {
    log(LogLevel::warn, "rank {} has destroyed a communicator, and has never received {} that {} sent on it",
        peers_.own_rank(),
        header.kind() == Kind::offer
            ? fmt::format("a message with tag {}", std::uint32_t{header.tag})
            : fmt::format("the data of a call ({})", Signature{header.call(), header.extent}.text()),
        peers_.shown_rank(peer) >= 0 ? fmt::format("rank {}", peers_.shown_rank(peer))
                                     : peers_.describe(peer));
  }
  if (header.kind() == Kind::question)
    post_goodbye(peer, StatusQueries::answer_for_destroyed(header, shrunk_.contains(header.context_id)));
  if (header.kind() == Kind::goodbye) take_goodbye(peer, header);
}

void Departure::say_goodbye(Rank peer) {
  post_goodbye(peer, {.kind_and_call = kind_and_call(Kind::goodbye, with_count | (has_left_ ? 0 : goes_on)),
                      .sequence = peers_.messages(peer).arrived});
}

void Departure::leave_unused_peers() {
  if (has_left_) return;
  Network& network = peers_.network();
  for (const Rank peer : std::vector(peers_.unused())) {
    // A peer of this host could not tell from a refusal.
    network.connect_if_local(peer);
    Link* link = network.link(peer);
    if (link != nullptr && !peers_.is_gone(peer)) {
      const bool is_first = !deliveries_.contains(peer);
      if (is_first) say_goodbye(peer);
      const bool is_delivered = !peers_.holds_back_for(peer) && link->delivered();
      if (!has_stalled(peer, *link) && !is_delivered) continue;
    }
    warn_if_undelivered(peer);
    deliveries_.erase(peer);
    peers_.remove_unused(peer);
  }
}

void Departure::post_goodbye(Rank peer, Header header) {
  if (!last_error_ || calls_at_last_error_ != peers_.recorder().entries_made())
    return peers_.post(peer, header);
  header.tag = static_cast<std::uint32_t>(last_error_->status());
  peers_.post(peer, header, last_error_->what());
}

void Departure::take_goodbye(Rank peer, const Header& header) {
  peers_.mark_leaving(peer, (header.call() & goes_on) != 0);
  peers_.mark_gone(peer);
  const std::uint32_t lost = peers_.messages(peer).sent - header.sequence;
  if ((header.call() & with_count) == 0 || lost == 0 || peers_.last_error(peer)) return;
  log(LogLevel::warn, "{} has left the job, and has never received the last {} from rank {}",
      peers_.describe(peer), lost == 1 ? "message" : fmt::format("{} messages", lost), peers_.own_rank());
}

void Departure::warn_if_undelivered(Rank peer) {
  const Network& network = peers_.network();
  Link* link = network.link(peer);
  const bool has_ended = peers_.said_goodbye(peer) || network.fault(peer) == closed_fault ||
                         network.is_refused(peer) || (network.is_on_fabric(peer) && peers_.is_gone(peer));
  if (link != nullptr && !has_ended && link->owes_data())
    log(LogLevel::warn, "leaving the job, though {} has not taken all that was sent to it",
        peers_.describe(peer));
}

bool Departure::has_stalled(Rank peer, Link& link) {
  Delivery& delivery = deliveries_[peer];
  if (const std::uint64_t confirmed = link.is_stream() ? as_stream(&link)->confirmed() : 0;
      confirmed != delivery.confirmed)
    delivery = {confirmed, clock_.read()};
  const bool is_patient = !peers_.is_silent(peer) && (!has_seen_failure_ || link.owes_data());
  return clock_.read() - delivery.since >=
         std::min(timeout_, is_patient ? longest_delivery_stall : short_delivery_stall) +
             peers_.travel_time();
}

void Departure::await_delivery(auto&& work, auto&& is_awaited) {
  Network& network = peers_.network();
  for (bool waits = true; waits;) {
    waits = false;
    for (const Rank peer : network.known()) {
      Link* link = network.link(peer);
      waits |= link != nullptr && !peers_.is_gone(peer) && is_awaited(*link) && !has_stalled(peer, *link);
    }
    if (waits) sleep_briefly(network);
    work();
  }
  for (const Rank peer : network.known()) warn_if_undelivered(peer);
}

void Departure::leave(const std::function<void()>& progress_and_check) noexcept {
  if (std::exchange(has_left_, true)) return;
  Network& network = peers_.network();
  // These frames only tell news, which a peer that takes none of them will learn from the closed link.
  const auto send_control_frames = [&](Duration longest) {
    const Clock::time_point deadline = Clock::now() + std::min(longest, timeout_);
    for (progress_and_check(); peers_.holds_back() && Clock::now() < deadline; progress_and_check())
      sleep_briefly(network);
  };
  try {
    send_control_frames(2s);
    // A link that came after the goodbyes would look like a death.
    network.refuse_new_links();
    progress_and_check();
    for (const Rank peer : network.known()) say_goodbye(peer);
    send_control_frames(100ms);
    await_delivery(progress_and_check, [](Link& link) { return !link.delivered(); });
  } catch (...) {
    log(LogLevel::warn, "cannot leave the job in good order: {}", current_error().what());
  }
  network.close();
}

void Departure::leave_with_calls_in_flight() {
  Network& network = peers_.network();
  bool has_waited = false;
  const auto take_in = [&] {
    if (!has_waited) return;
    network.gather_events();
    network.gather_news();
    for (const Rank peer : network.known()) {
      if (StreamLink* stream = as_stream(network.link(peer))) stream->discard_input();
      if (!network.fault(peer).empty()) peers_.mark_gone(peer);
    }
  };
  await_delivery(take_in, [&](Link& link) {
    const bool is_owed = link.owes_data();
    has_waited |= is_owed;
    return is_owed;
  });
}

}  // namespace tutti::core

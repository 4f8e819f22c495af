#include "transport/tcp/path_meter.hpp"

#include <algorithm>

#include "net/tcp_state.hpp"

namespace tutti::core {
namespace {

/// Each takes a share of a congested link, so more would be unfair to others.
constexpr std::size_t most_sockets_for_losses = 8;

}  // namespace

void PathMeter::restart(const StripedSocket& socket, std::uint64_t received, std::uint64_t confirmed) {
  round_trip_ = least_round_trip(socket.first().fd());
  since_ = Clock::now();
  received_ = received;
  confirmed_ = confirmed;
}

void PathMeter::measure(const StripedSocket& socket, std::uint64_t received, std::uint64_t confirmed) {
  const PathMeter before = *this;
  restart(socket, received, std::max(confirmed, before.confirmed_));
  const double trips = std::chrono::duration<double>(since_ - before.since_) / round_trip_;
  const auto in_one_trip = [&](std::uint64_t bytes) {
    return static_cast<std::uint64_t>(static_cast<double>(bytes) / std::max(trips, 1.0));
  };
  const std::uint64_t sent = in_one_trip(confirmed_ - before.confirmed_);
  bandwidth_delay_ = std::max({bandwidth_delay_, sent, in_one_trip(received - before.received_)});

  // The kernel keeps the buffer at over twice what is in flight, until it reaches its limit. Setting its size
  // would not help, since most hosts allow even less for that.
  send_buffer_ = send_buffer_size(socket.first().fd());
  const std::size_t sockets = socket.outgoing_in_use();
  const bool is_buffer_full = send_buffer_ == before.send_buffer_ && 2 * sent >= sockets * send_buffer_;
  // After a loss, a window takes hundreds of round trips to grow again. Several windows add up.
  lossy_trips_ =
      sockets < most_sockets_for_losses && is_limited_by_losses(socket.first().fd()) ? lossy_trips_ + 1 : 0;
  if (is_buffer_full || lossy_trips_ >= 3)
    sockets_wanted_ = std::clamp(2 * sockets, sockets_wanted_, StripedSocket::most_sockets);
}

double PathMeter::measure_rate(const StripedSocket& socket, std::uint64_t sent) {
  if (sent < next_rate_at_) return rate_;
  next_rate_at_ = sent + std::min<std::uint64_t>(sent / 4, 512 * KiB);
  const double sample = delivery_rate(socket.first().fd()) * static_cast<double>(socket.outgoing_in_use());
  if (rate_ == 0) rate_samples_.fill(sample);
  std::ranges::rotate(rate_samples_, rate_samples_.begin() + 1);
  rate_samples_.back() = sample;
  // The lower quartile, since a shaped link lets bursts through, and all the more once coding relieves it.
  auto sorted = rate_samples_;
  std::ranges::sort(sorted);
  return rate_ = sorted[sorted.size() / 4];
}

}  // namespace tutti::core

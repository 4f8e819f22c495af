// Measures a link's rate. Of a long link also what it carries in one round trip, and how many sockets that
// needs.
#pragma once

#include "transport/tcp/striped_socket.hpp"

namespace tutti::core {

class PathMeter {
 public:
  /// For a new connection, over which `received` and `confirmed` count on.
  void restart(const StripedSocket& socket, std::uint64_t received, std::uint64_t confirmed);
  /// Never true on a short link, where it reads no clock.
  [[nodiscard]] bool is_due() const { return is_long() && Clock::now() >= since_ + round_trip_; }
  void measure(const StripedSocket& socket, std::uint64_t received, std::uint64_t confirmed);
  /// In bytes a second, or zero. It asks the kernel only now and then, as `sent` grows.
  double measure_rate(const StripedSocket& socket, std::uint64_t sent);

  [[nodiscard]] Duration round_trip() const { return round_trip_; }
  /// The most bytes of one round trip so far, either way. Zero on a short link.
  [[nodiscard]] std::uint64_t bandwidth_delay() const { return bandwidth_delay_; }
  [[nodiscard]] std::size_t sockets_wanted() const { return sockets_wanted_; }

 private:
  /// Below this, the usual windows fill 10 Gbit/s.
  [[nodiscard]] bool is_long() const { return round_trip_ >= std::chrono::milliseconds(2); }

  Duration round_trip_{};
  Clock::time_point since_;
  std::uint64_t received_ = 0;
  std::uint64_t confirmed_ = 0;
  std::size_t send_buffer_ = 0;
  std::uint64_t bandwidth_delay_ = 0;
  int lossy_trips_ = 0;  ///< In a row.
  std::size_t sockets_wanted_ = 1;

  std::uint64_t next_rate_at_ = 16 * KiB;
  std::array<double, 9> rate_samples_{};
  double rate_ = 0;
};

}  // namespace tutti::core

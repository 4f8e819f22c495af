#include "net/tcp_state.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>

namespace tutti::core {
namespace {

/// All zeros for a local socket.
template <class Info>
Info tcp_info_of(const Fd& socket) {
  Info info{};
  socklen_t length = sizeof info;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return info;
}

}  // namespace

Reachability reachability_on(const Fd& socket) {
  const auto info = tcp_info_of<tcp_info>(socket);
  // Any acknowledgement clears both counts. Probes go to a full window, or where there is no route.
  return info.tcpi_retransmits > 0 || info.tcpi_probes > 1 ? Reachability::lost : Reachability::heard;
}

bool has_stalled(const Fd& socket) {
  const auto info = tcp_info_of<tcp_info>(socket);
  return info.tcpi_state == TCP_CLOSE || info.tcpi_retransmits >= 3 || info.tcpi_probes >= 3;
}

void fail_on_silence(const Fd& socket, bool is_on) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, is_on ? 3000 : 0);
  set(SOL_SOCKET, SO_KEEPALIVE, is_on ? 1 : 0);
}

Duration least_round_trip(const Fd& socket) {
  // tcpi_min_rtt of linux/tcp.h, in microseconds. glibc's struct ends before it.
  constexpr std::size_t word = 37;
  const std::uint32_t time = tcp_info_of<std::array<std::uint32_t, word + 1>>(socket)[word];
  return std::chrono::microseconds(time == UINT32_MAX ? 0 : time);
}

double delivery_rate(const Fd& socket) {
  // tcpi_delivery_rate, likewise.
  constexpr std::size_t word = 20;
  return static_cast<double>(tcp_info_of<std::array<std::uint64_t, word + 1>>(socket)[word]);
}

bool is_limited_by_losses(const Fd& socket) {
  const auto info = tcp_info_of<tcp_info>(socket);
  return info.tcpi_total_retrans > 0 && info.tcpi_snd_cwnd >= info.tcpi_snd_ssthresh &&
         8 * info.tcpi_unacked >= 7 * info.tcpi_snd_cwnd &&
         8 * std::chrono::microseconds(info.tcpi_rtt) < 9 * least_round_trip(socket);
}

std::size_t bytes_unconfirmed(const Fd& socket) {
  int bytes = 0;
  ioctl(socket.get(), SIOCOUTQ, &bytes);
  return static_cast<std::size_t>(bytes);
}

std::size_t send_buffer_size(const Fd& socket) {
  int bytes = 0;
  socklen_t length = sizeof bytes;
  getsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &bytes, &length);
  return static_cast<std::size_t>(bytes);
}

}  // namespace tutti::core

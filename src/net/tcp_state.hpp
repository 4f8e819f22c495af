// What the kernel knows of a TCP connection, and how long it bears with one.
#pragma once

#include "base/process.hpp"
#include "base/types.hpp"

namespace tutti::core {

/// Whether a peer's kernel acknowledges what is sent. That tells a stopped process from a host that is cut
/// off.
enum class Reachability : std::uint8_t { unknown, heard, lost };
/// For a connected socket on which something has been sent a while ago.
Reachability reachability_on(const Fd& socket);

/// Whether it has been closed, or has gone without acknowledgements for so long that the kernel's pauses
/// between tries exceed a second.
bool has_stalled(const Fd& socket);

/// While that is on, the connection fails once the peer's kernel has not answered for about three seconds.
void fail_on_silence(const Fd& socket, bool is_on);

/// The least of the last minutes, which leaves out the time in queues. Zero if it is unknown.
Duration least_round_trip(const Fd& socket);

/// In bytes a second, as the latest acknowledgements show it. Zero if it is unknown.
double delivery_rate(const Fd& socket);

/// Whether losses keep the congestion window below what the path carries: the window is full and past slow
/// start, yet the round trip shows no queue.
bool is_limited_by_losses(const Fd& socket);

/// Those that the kernel has taken, and that the peer's has not acknowledged.
std::size_t bytes_unconfirmed(const Fd& socket);

/// The kernel grows it with the traffic, up to the last number of net.ipv4.tcp_wmem.
std::size_t send_buffer_size(const Fd& socket);

}  // namespace tutti::core

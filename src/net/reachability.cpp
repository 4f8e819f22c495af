#include "net/reachability.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace tutti::core {

Reachability reachability_on(const Fd& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  // A local socket has no such thing, and no network to lose.
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return Reachability::heard;
  // Any acknowledgement clears both counts. Probes go to a full window, or where there is no route.
  return info.tcpi_retransmits > 0 || info.tcpi_probes > 1 ? Reachability::lost : Reachability::heard;
}

}  // namespace tutti::core

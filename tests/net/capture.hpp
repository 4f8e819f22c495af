// What someone on a test host's wire would record.
#pragma once

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <cstring>
#include <map>
#include <string>

#include "net/socket.hpp"

namespace tutti::testing {

class Capture {
 public:
  /// Of the host that this process is on.
  Capture() {
    const int room = 4 << 20;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  }

  /// The bytes of each direction of each TCP connection so far, by source port and destination port.
  const std::map<std::pair<int, int>, std::string>& streams() {
    std::string packet(1 << 17, '\0');
    for (ssize_t size = 0; (size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT)) > 0;) {
      iphdr ip{};
      tcphdr tcp{};
      std::memcpy(&ip, packet.data(), sizeof ip);
      if (ip.version != 4 || ip.protocol != IPPROTO_TCP) continue;
      std::memcpy(&tcp, packet.data() + 4UL * ip.ihl, sizeof tcp);
      const std::size_t start = 4UL * (ip.ihl + tcp.doff);
      streams_[{ntohs(tcp.source), ntohs(tcp.dest)}] += packet.substr(start, size - start);
    }
    return streams_;
  }

  std::string all() {
    std::string text;
    for (const auto& [ports, bytes] : streams()) text += bytes;
    return text;
  }

 private:
  core::Fd socket_ =
      core::Fd::open("record packets", [] { return socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL)); });
  std::map<std::pair<int, int>, std::string> streams_;
};

}  // namespace tutti::testing

// Idle TCP connections that show a peer's death, for a fabric that does not. One is made only when there is
// cause to suspect the peer, so a job that never stalls has none.
#pragma once

#include "transport/connect/network.hpp"

namespace tutti::core {

class LivenessLinks {
 public:
  struct Break {
    Rank peer;
    std::string fault;
    bool certain;  ///< Otherwise TCP does not get through, which the fabric may.
  };

  /// `credentials` are the job's.
  LivenessLinks(ConnectionManager& connections, Credentials credentials,
                std::vector<std::vector<std::string>> addresses);

  /// Its descriptor is readable when there may be breaks.
  Network& network() { return network_; }
  /// Sends a few bytes, for the peer's kernel to acknowledge.
  void ping(Rank peer);
  /// Each is given once. A liveness link that is reset is made again, and is no break if that works.
  std::vector<Break> take_breaks();

 private:
  std::vector<bool> broken_;
  Network network_;
};

}  // namespace tutti::core

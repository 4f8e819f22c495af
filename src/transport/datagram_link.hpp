// Links over a transport that the program supplies, and a rank's link to itself.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "transport/link.hpp"

namespace tutti::core {

/// The contract is that of tutti_transport.
struct Carrier {
  void* context = nullptr;
  std::size_t max_bytes = 0;
  bool thread_safe = true;
  int (*send)(void* context, int rank, const void* data, std::size_t bytes) = nullptr;
  int (*receive)(void* context, int* rank, void* data, std::size_t* bytes) = nullptr;
};

/// Each frame is a datagram. Whoever receives one posts it to the link that it belongs to.
class DatagramLink final : public Link {
 public:
  /// With no carrier, datagrams come straight back.
  DatagramLink(const Carrier* carrier, Rank peer);

  void post(Bytes datagram);

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override;
  bool done(Ticket /*ticket*/) override { return true; }
  bool peek(Frame& frame) override;
  void pop() override { inbox_.pop_front(); }
  bool flush() override { return true; }

 private:
  const Carrier* carrier_;
  Rank peer_;
  std::vector<std::byte> outbox_;
  std::deque<std::vector<std::byte>> inbox_;
};

}  // namespace tutti::core

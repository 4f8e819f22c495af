// Links over a transport that the program supplies, and a rank's link to itself.
#pragma once

#include <cstddef>

#include "base/intrusive_queue.hpp"
#include "memory/host/pool.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// The contract is that of tutti_transport.
struct UserTransport {
  void* context = nullptr;
  std::size_t max_bytes = 0;
  bool thread_safe = true;
  int (*send)(void* context, int rank, const void* data, std::size_t bytes) = nullptr;
  int (*receive)(void* context, int* rank, void* data, std::size_t* bytes) = nullptr;
  int (*pending)(void* context, int rank) = nullptr;
  bool suspended = false;  ///< No function may be called now.
};

/// The start of a pool's buffer that holds one frame. The payload follows, on a cache line of its own.
struct alignas(cache_line) Datagram {
  /// With room for `bytes`, which include the header.
  static Datagram& take(Pool& pool, std::size_t bytes);
  void give_to(Pool& pool);

  /// The header, and then the payload.
  [[nodiscard]] std::byte* data() { return reinterpret_cast<std::byte*>(this + 1) - sizeof(Header); }

  Datagram* next = nullptr;
  std::size_t room = 0;
  std::size_t size = 0;
};

/// Each frame is a datagram. Whoever receives one posts it to the link that it belongs to.
class DatagramLink final : public Link {
 public:
  /// With no transport, datagrams come straight back.
  DatagramLink(const UserTransport* user_transport, Rank peer, Pool& pool);

  /// The link gives it back to the pool.
  void post(Datagram& datagram) {
    inbox_.push(datagram);
    ++queued_;
  }

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending lending) override;
  bool done(Ticket ticket) override;
  bool peek(Frame& frame) override;
  void pop() override { give_back(borrow()); }
  Loan borrow() override;
  void give_back(Loan loan) override;
  bool flush() override;
  bool delivered() override { return flush() || !fault().empty(); }
  bool owes_data() override { return false; }

 private:
  const UserTransport* user_transport_;
  Rank peer_;
  Pool& pool_;
  Datagram* backlog_ = nullptr;  ///< Refused by the transport, and kept so that it is copied only once.
  Ticket last_ticket_ = 0;
  IntrusiveQueue<Datagram> inbox_;
  std::size_t queued_ = 0;
};

}  // namespace tutti::core

// What reaches many peers at once, in place of tutti's own sockets. The engine's lock guards it.
#pragma once

#include <memory>

#include "net/tcp_state.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// A rank's links, as a fabric sees them.
class FabricLinks {
 public:
  /// False for any number that is no rank.
  [[nodiscard]] virtual bool is_on_fabric(Rank peer) const = 0;
  /// Made on first use.
  virtual Link& link_to(Rank peer) = 0;

 protected:
  ~FabricLinks() = default;
};

class Fabric {
 public:
  Fabric() = default;
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  virtual ~Fabric() = default;

  /// Once for each peer. The link is usable at once.
  virtual std::unique_ptr<Link> make_link(Rank peer) = 0;
  /// Hands a bounded number of arrivals to their links. True if anything moved.
  virtual bool receive(FabricLinks& links) = 0;

  /// Readable when there is news since the last `gather_events`; negative if there is no such descriptor.
  [[nodiscard]] virtual int descriptor() const { return -1; }
  virtual void gather_events(FabricLinks& /*links*/) {}
  /// Whether there may be work that the descriptor will not show.
  [[nodiscard]] virtual bool must_poll() const { return true; }
  /// Whether the background thread may use it. It never changes.
  [[nodiscard]] virtual bool thread_safe() const { return true; }
  /// For one that is not: while it is suspended, it and its links move nothing.
  virtual void suspend(bool /*suspended*/) {}

  /// As those of Network.
  [[nodiscard]] virtual Reachability reachability(Rank /*peer*/) const { return Reachability::unknown; }
  virtual void probe(Rank /*peer*/) {}
  [[nodiscard]] virtual bool has_died(Rank /*peer*/, Duration /*proof*/) const { return false; }

  /// Gives up what the end of the process would not. From then on its links carry nothing.
  virtual void close(FabricLinks& /*links*/) noexcept {}
};

/// Peers that keep sending must not keep a pass from its calls.
inline constexpr std::size_t most_arrivals_in_pass = 32;

}  // namespace tutti::core

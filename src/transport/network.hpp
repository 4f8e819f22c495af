// One rank's links to the rest of its job, made on demand. Not thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transport/datagram_link.hpp"
#include "transport/switchboard.hpp"

namespace tutti::core {

class Network {
 public:
  /// Peers with no address are reached through `carrier`.
  Network(Switchboard& switchboard, Credentials credentials, std::vector<std::vector<std::string>> addresses,
          std::optional<Carrier> carrier);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// Null until there is one. A link lives as long as the network.
  [[nodiscard]] Link* link(Rank peer) const { return lines_[static_cast<std::size_t>(peer)].link.get(); }
  void connect(Rank peer);
  void refuse_connections() { switchboard_.remove(party_); }
  /// The peers that have a link, or for which none could be made.
  [[nodiscard]] const std::vector<Rank>& known() const { return known_; }
  /// Why the peer cannot be reached any more; empty if it can.
  [[nodiscard]] const std::string& fault(Rank peer) const;

  /// Takes in new links and datagrams. It is cheap when there are none.
  bool gather_news() { return (party_.has_news() && adopt_links()) || (carrier_ && receive_datagrams()); }
  /// False while the carrier needs this rank in order to deliver what has been sent.
  bool flush_carrier() {
    return !carrier_ || carrier_->flush == nullptr || carrier_->flush(carrier_->context) != 0;
  }
  /// Asks the kernel which links have been knocked on or closed.
  void gather_events();
  /// Stops watching a dead link, which would otherwise fire for ever.
  void forget(Rank peer);

  /// Readable when there is news, while the network is armed. Knocks and deaths show at any time.
  [[nodiscard]] int descriptor() const { return events_.get(); }
  void arm();
  void disarm();

  /// The program's transport cannot wake anyone.
  [[nodiscard]] bool must_poll() const { return carrier_.has_value(); }
  [[nodiscard]] bool thread_safe() const { return !carrier_ || carrier_->thread_safe; }

 private:
  struct Line {
    std::unique_ptr<Link> link;
    std::string fault;
    bool called = false;
    bool carried = false;
    bool forgotten = false;
    bool watched_for_writing = false;
  };

  Line& line(Rank peer) { return lines_[static_cast<std::size_t>(peer)]; }
  bool adopt_links();
  bool receive_datagrams();
  bool receive_datagram(const Carrier& carrier);
  void watch(int operation, int descriptor, Rank peer, bool writing);

  Switchboard& switchboard_;
  Rank rank_;
  std::vector<Line> lines_;
  std::vector<Rank> known_;
  Party party_;
  Fd events_;
  std::optional<Carrier> carrier_;
  Pool pool_;                    ///< Of datagrams.
  Datagram* landing_ = nullptr;  ///< For the next one that the carrier brings.
};

}  // namespace tutti::core

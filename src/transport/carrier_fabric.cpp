#include "transport/carrier_fabric.hpp"

#include "base/error.hpp"
#include "transport/network.hpp"

namespace tutti::core {
namespace {

class CarrierFabric final : public Fabric {
 public:
  explicit CarrierFabric(const Carrier& carrier) : carrier_(carrier) {}

  std::unique_ptr<Link> make_link(Rank peer) override {
    return std::make_unique<DatagramLink>(&carrier_, peer, pool_);
  }

  bool receive(Network& network) override {
    std::size_t count = 0;
    while (!carrier_.suspended && count < most_arrivals_in_pass && receive_one(network)) ++count;
    return count > 0;
  }

  [[nodiscard]] bool thread_safe() const override { return carrier_.thread_safe; }
  void suspend(bool suspended) override { carrier_.suspended = suspended; }

 private:
  /// A datagram that fills less of its buffer moves to a smaller one, so that credit bounds what is held.
  static constexpr std::size_t most_slack = 16;

  bool receive_one(Network& network) {
    Rank peer = -1;
    std::size_t bytes = carrier_.max_bytes;
    const int result = carrier_.receive(carrier_.context, &peer, landing_->data(), &bytes);
    if (result == 0) return false;
    if (result < 0 || !network.is_on_fabric(peer) || bytes > carrier_.max_bytes)
      fail(Status::system, "the program's transport failed to receive");
    network.connect(peer);
    Datagram* datagram = nullptr;
    if (bytes < carrier_.max_bytes / most_slack) {
      datagram = &Datagram::take(pool_, bytes);
      std::memcpy(datagram->data(), landing_->data(), bytes);
    } else {
      datagram = std::exchange(landing_, &Datagram::take(pool_, carrier_.max_bytes));
      datagram->size = bytes;
    }
    static_cast<DatagramLink&>(*network.link(peer)).post(*datagram);
    return true;
  }

  Carrier carrier_;
  Pool pool_;
  Datagram* landing_ = &Datagram::take(pool_, carrier_.max_bytes);  ///< For the next that comes.
};

}  // namespace

std::unique_ptr<Fabric> make_carrier_fabric(const Carrier& carrier) {
  return std::make_unique<CarrierFabric>(carrier);
}

}  // namespace tutti::core

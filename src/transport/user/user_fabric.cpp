#include "transport/user/user_fabric.hpp"

#include "base/error.hpp"
#include "transport/fabric.hpp"

namespace tutti::core {
namespace {

class UserFabric final : public Fabric {
 public:
  explicit UserFabric(const UserTransport& user_transport) : user_transport_(user_transport) {}

  std::unique_ptr<Link> make_link(Rank peer) override {
    return std::make_unique<DatagramLink>(&user_transport_, peer, pool_);
  }

  bool receive(FabricLinks& links) override {
    std::size_t count = 0;
    while (!user_transport_.suspended && count < most_arrivals_in_pass && receive_one(links)) ++count;
    return count > 0;
  }

  [[nodiscard]] bool thread_safe() const override { return user_transport_.thread_safe; }
  void suspend(bool suspended) override { user_transport_.suspended = suspended; }

 private:
  /// A datagram that fills less of its buffer moves to a smaller one, so that credit bounds what is held.
  static constexpr std::size_t most_slack = 16;

  bool receive_one(FabricLinks& links) {
    Rank peer = -1;
    std::size_t bytes = user_transport_.max_bytes;
    const int result = user_transport_.receive(user_transport_.context, &peer, landing_->data(), &bytes);
    if (result == 0) return false;
    if (result < 0 || !links.is_on_fabric(peer) || bytes > user_transport_.max_bytes)
      fail(Status::system, "the program's transport failed to receive");
    Datagram* datagram = nullptr;
    if (bytes < user_transport_.max_bytes / most_slack) {
      datagram = &Datagram::take(pool_, bytes);
      std::memcpy(datagram->data(), landing_->data(), bytes);
    } else {
      datagram = std::exchange(landing_, &Datagram::take(pool_, user_transport_.max_bytes));
      datagram->size = bytes;
    }
    static_cast<DatagramLink&>(links.link_to(peer)).post(*datagram);
    return true;
  }

  UserTransport user_transport_;
  Pool pool_;
  Datagram* landing_ = &Datagram::take(pool_, user_transport_.max_bytes);  ///< For the next that comes.
};

}  // namespace

std::unique_ptr<Fabric> make_user_fabric(const UserTransport& user_transport) {
  return std::make_unique<UserFabric>(user_transport);
}

}  // namespace tutti::core

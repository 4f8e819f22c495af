#include "transport/ofi/ofi.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "transport/ofi/ofi_link.hpp"
#include "transport/ofi/provider.hpp"

namespace tutti::core {
namespace {

/// The ports of those ranks of a job that are threads of this process. They close together, since the
/// provider shm writes straight into a port of its own process, even one that has been closed.
class Siblings {
 public:
  static std::shared_ptr<Siblings> join(const std::string& job, std::shared_ptr<OfiPort> port) {
    struct Jobs {
      std::mutex mutex;
      std::map<std::string, std::weak_ptr<Siblings>> by_id;
    };
    auto& jobs = per_process<Jobs>();
    const std::scoped_lock lock(jobs.mutex);
    std::erase_if(jobs.by_id, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Siblings> siblings = jobs.by_id[job].lock();
    if (!siblings) jobs.by_id[job] = siblings = std::make_shared<Siblings>();
    // In 2.6 it follows a bad pointer as soon as two such ports exchange a large message.
    if (!siblings->ports_.empty() && port->provider() == "shm" && FI_MAJOR(Libfabric::get().version()) >= 2)
      fail(Status::unsupported, "the provider shm of libfabric 2 cannot link ranks that share a process");
    siblings->ports_.push_back(std::move(port));
    return siblings;
  }

  ~Siblings() {
    for (const auto& port : ports_) port->close();
  }

 private:
  std::vector<std::shared_ptr<OfiPort>> ports_;
};

class PortFabric final : public OfiFabric {
 public:
  explicit PortFabric(const OfiWishes& wishes)
      : shared_port_(std::make_shared<OfiPort>(choose_provider(wishes), wishes.ranks)),
        siblings_(Siblings::join(wishes.job, shared_port_)),
        events_(Fd::open("make an event queue", [] { return epoll_create1(EPOLL_CLOEXEC); })) {}

  [[nodiscard]] std::string name() const override {
    return "ofi/" + port_.provider().substr(0, port_.provider().find(';'));
  }
  [[nodiscard]] bool may_end_first() const override { return Libfabric::get().was_loaded; }

  [[nodiscard]] std::optional<Address> ip_address() const override { return port_.ip_address(); }

  [[nodiscard]] Record card() const override {
    return {fmt::format("{} (address format {}, frames of {} bytes)", port_.provider(),
                        port_.address_format(), port_.longest_payload()),
            port_.address()};
  }

  void meet(const std::vector<Record>& cards, Switchboard& switchboard, const Credentials& credentials,
            std::vector<Record> addresses) override {
    for (Rank peer = 0; peer < std::ssize(cards); ++peer) {
      if (cards[peer][0] == cards[0][0]) continue;
      fail(Status::setting,
           "libfabric's provider is {} on rank 0, but {} on rank {}; set FI_PROVIDER and interface alike",
           cards[0][0], cards[peer][0], peer);
    }
    for (Rank peer = 0; peer < std::ssize(cards); ++peer) {
      if (peer != credentials.rank && !addresses[peer].empty()) port_.add_peer(peer, cards[peer][1]);
    }
    commons_.reset(new OfiCommons{port_,
                                  {switchboard, credentials, std::move(addresses)},
                                  crypto().make_mac(crypto().derive_key(credentials.key, "libfabric")),
                                  credentials.rank});
    links_.reserve(cards.size());
    for (const int watched : {port_.descriptor(), commons_->lifelines.descriptor(), unarmed_.descriptor()}) {
      epoll_event event{EPOLLIN, {}};
      if (watched >= 0 && epoll_ctl(events_.get(), EPOLL_CTL_ADD, watched, &event) != 0)
        fail_system("watch libfabric");
    }
    log(LogLevel::info, "rank {} uses libfabric's provider {}, and {} it", credentials.rank, cards[0][0],
        port_.descriptor() < 0 ? "polls" : "sleeps on");
  }

  std::unique_ptr<Link> make_link(Rank peer) override {
    auto link = std::make_unique<OfiLink>(*commons_, peer);
    links_.push_back(link.get());
    return link;
  }

  bool receive(Network& network) override {
    if (!port_.is_open()) return false;
    const auto completions = port_.complete();
    for (const auto& [packet, bytes, error] : completions) {
      if (packet->destination >= 0) {
        link_to(network, packet->destination).complete(*packet, error);
      } else if (error == 0 && is_genuine(network, packet->label, bytes)) {
        link_to(network, packet->label.source).arrive(fitted(*packet, bytes - sizeof(OfiLabel)));
      } else {
        port_.give(*packet);
      }
    }
    port_.expect_arrivals();
    for (std::size_t i = 0; commons_->unsent > 0 && i < links_.size(); ++i) links_[i]->flush();
    return !completions.empty();
  }

  [[nodiscard]] int descriptor() const override { return events_.get(); }

  void gather_events(Network& network) override {
    pollfd lifelines{commons_->lifelines.descriptor(), POLLIN, 0};
    if (sleep_on({&lifelines, 1}, Duration::zero())) {
      for (const Lifelines::Break& broken : commons_->lifelines.take_breaks()) {
        // What the peer sent before comes first.
        for (int round = 0; round < most_rounds_for_the_dead && receive(network);) ++round;
        link_to(network, broken.peer).lose(broken);
      }
    }
    if (!port_.is_open()) return;
    const bool armed = port_.arm();
    if (armed != std::exchange(was_armed_, armed)) armed ? unarmed_.silence() : unarmed_.ring();
  }

  [[nodiscard]] bool must_poll() const override {
    return port_.descriptor() < 0 || commons_->unsent > 0 || port_.expects_too_few();
  }

  void probe(Rank peer) override { commons_->lifelines.probe(peer); }
  [[nodiscard]] bool has_died(Rank peer, Duration proof) const override {
    return commons_->lifelines.has_died(peer, proof);
  }

  void close(Network& network) noexcept override {
    try {
      // A peer that misses its receipt loses only the time until its lifeline breaks.
      const Clock::time_point end = Clock::now() + std::chrono::milliseconds(50);
      while (port_.is_open() && std::ranges::any_of(links_, &OfiLink::owes_receipt) && Clock::now() < end) {
        if (!receive(network)) sleep_on({}, std::chrono::microseconds(200));
      }
    } catch (...) {
      log(LogLevel::info, "cannot give the last receipts: {}", current_error().what());
    }
    if (port_.is_open() && port_.descriptor() >= 0)
      epoll_ctl(events_.get(), EPOLL_CTL_DEL, port_.descriptor(), nullptr);
    unarmed_.silence();
    port_.stop();
    siblings_.reset();
  }

 private:
  static constexpr int most_rounds_for_the_dead = 1024;
  /// An arrival that fills less of its packet moves to a smaller one, so that credit bounds what is held.
  static constexpr std::size_t most_slack = 8;

  static OfiLink& link_to(Network& network, Rank peer) {
    if (network.link(peer) == nullptr) [[unlikely]]
      network.connect(peer);
    return static_cast<OfiLink&>(*network.link(peer));
  }

  [[nodiscard]] bool is_genuine(const Network& network, const OfiLabel& label, std::size_t bytes) const {
    const std::size_t size = bytes - sizeof label;
    if (bytes < sizeof label || size > port_.longest_payload()) return false;
    const Mac::Tag tag = commons_->tag_for(label, commons_->rank, size);
    return same_secret({label.tag.data(), tag.size()}, {tag.data(), tag.size()}) &&
           network.is_on_fabric(label.source);
  }

  Packet& fitted(Packet& arrival, std::size_t size) {
    arrival.size = size;
    if (size >= arrival.room / most_slack) return arrival;
    Packet& smaller = port_.take(size);
    smaller.size = size;
    smaller.label = arrival.label;
    std::memcpy(smaller.payload(), arrival.payload(), size);
    port_.give(arrival);
    return smaller;
  }

  std::shared_ptr<OfiPort> shared_port_;
  OfiPort& port_ = *shared_port_;
  std::shared_ptr<Siblings> siblings_;
  std::unique_ptr<OfiCommons> commons_;
  std::vector<OfiLink*> links_;
  Fd events_;
  Alarm unarmed_;  ///< Rings while it is not safe to sleep on the port.
  bool was_armed_ = true;
};

}  // namespace

std::unique_ptr<OfiFabric> OfiFabric::open(const OfiWishes& wishes) {
  const KeptSignals signals;
  return std::make_unique<PortFabric>(wishes);
}

}  // namespace tutti::core

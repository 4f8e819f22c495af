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
  explicit PortFabric(const OfiOptions& options)
      : shared_port_(std::make_shared<OfiPort>(choose_provider(options), options.ranks)),
        siblings_(Siblings::join(options.job, shared_port_)),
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

  void meet(const std::vector<Record>& cards, ConnectionManager& connections, const Credentials& credentials,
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
    context_.reset(new OfiContext{port_,
                                  {connections, credentials, std::move(addresses)},
                                  crypto().make_mac(crypto().derive_key(credentials.key, "libfabric")),
                                  credentials.rank});
    links_.reserve(cards.size());
    for (const int watched :
         {port_.descriptor(), context_->liveness_links.network().descriptor(), unarmed_.descriptor()}) {
      epoll_event event{EPOLLIN, {}};
      if (watched >= 0 && epoll_ctl(events_.get(), EPOLL_CTL_ADD, watched, &event) != 0)
        fail_system("watch libfabric");
    }
    log(LogLevel::info, "rank {} uses libfabric's provider {}, and {} it", credentials.rank, cards[0][0],
        port_.descriptor() < 0 ? "polls" : "sleeps on");
  }

  std::unique_ptr<Link> make_link(Rank peer) override {
    auto link = std::make_unique<OfiLink>(*context_, peer);
    links_.push_back(link.get());
    return link;
  }

  bool receive(FabricLinks& links) override {
    if (!port_.is_open()) return false;
    const auto completions = port_.complete();
    for (const auto& [packet, bytes, error] : completions) {
      if (packet->destination >= 0) {
        link_to(links, packet->destination).complete(*packet, error);
      } else if (error == 0 && is_genuine(links, packet->label, bytes)) {
        link_to(links, packet->label.source).arrive(fitted(*packet, bytes - sizeof(OfiLabel)));
      } else {
        port_.give(*packet);
      }
    }
    port_.expect_arrivals();
    for (std::size_t i = 0; context_->unsent > 0 && i < links_.size(); ++i) links_[i]->flush();
    return !completions.empty();
  }

  [[nodiscard]] int descriptor() const override { return events_.get(); }

  void gather_events(FabricLinks& links) override {
    pollfd liveness_links{context_->liveness_links.network().descriptor(), POLLIN, 0};
    if (sleep_on({&liveness_links, 1}, Duration::zero())) {
      for (const LivenessLinks::Break& broken : context_->liveness_links.take_breaks()) {
        // What the peer sent before comes first.
        for (int round = 0; round < most_rounds_for_the_dead && receive(links);) ++round;
        link_to(links, broken.peer).lose(broken);
      }
    }
    if (!port_.is_open()) return;
    const bool armed = port_.arm();
    if (armed != std::exchange(was_armed_, armed)) armed ? unarmed_.clear() : unarmed_.signal();
  }

  [[nodiscard]] bool must_poll() const override {
    return port_.descriptor() < 0 || context_->unsent > 0 || port_.expects_too_few();
  }

  [[nodiscard]] Reachability reachability(Rank peer) const override {
    return context_->liveness_links.network().reachability(peer);
  }
  void probe(Rank peer) override { context_->liveness_links.network().probe(peer); }
  [[nodiscard]] bool has_died(Rank peer, Duration proof) const override {
    return context_->liveness_links.network().has_died(peer, proof);
  }

  void close(FabricLinks& links) noexcept override {
    try {
      // A peer that misses its receipt loses only the time until its liveness link breaks.
      const Clock::time_point end = Clock::now() + std::chrono::milliseconds(50);
      while (port_.is_open() && std::ranges::any_of(links_, &OfiLink::owes_receipt) && Clock::now() < end) {
        if (!receive(links)) sleep_on({}, std::chrono::microseconds(200));
      }
    } catch (...) {
      log(LogLevel::info, "cannot give the last receipts: {}", current_error().what());
    }
    if (port_.is_open() && port_.descriptor() >= 0)
      epoll_ctl(events_.get(), EPOLL_CTL_DEL, port_.descriptor(), nullptr);
    unarmed_.clear();
    port_.stop();
    siblings_.reset();
  }

 private:
  static constexpr int most_rounds_for_the_dead = 1024;
  /// An arrival that fills less of its packet moves to a smaller one, so that credit bounds what is held.
  static constexpr std::size_t most_slack = 8;

  static OfiLink& link_to(FabricLinks& links, Rank peer) {
    return static_cast<OfiLink&>(links.link_to(peer));
  }

  [[nodiscard]] bool is_genuine(const FabricLinks& links, const OfiLabel& label, std::size_t bytes) const {
    const std::size_t size = bytes - sizeof label;
    if (bytes < sizeof label || size > port_.longest_payload()) return false;
    const Mac::Tag tag = context_->tag_for(label, context_->rank, size);
    return same_secret({label.tag.data(), tag.size()}, {tag.data(), tag.size()}) &&
           links.is_on_fabric(label.source);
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
  std::unique_ptr<OfiContext> context_;
  std::vector<OfiLink*> links_;
  Fd events_;
  Wakeup unarmed_;  ///< Set while it is not safe to sleep on the port.
  bool was_armed_ = true;
};

}  // namespace

std::unique_ptr<OfiFabric> OfiFabric::open(const OfiOptions& options) {
  const KeptSignals signals;
  return std::make_unique<PortFabric>(options);
}

}  // namespace tutti::core

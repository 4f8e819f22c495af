// Finding the hub: by what the launcher offers, or by a unique id.
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/hub_client.hpp"
#include "bootstrap/key_agreement.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/user_key.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t key_digits = 32;
/// For an id whose maker has no timeout.
constexpr Duration unused_id_lifetime = 30min;

class SingleRankExchange final : public Exchange {
 public:
  SingleRankExchange() : Exchange({}) {}
  Record gather(const std::string& text) override { return {text}; }
  [[nodiscard]] bool is_private() const override { return true; }
};

std::string digest_of(std::string_view text) { return fmt::format("{:016x}", hash_text(text)); }

/// Listens on this host and, if asked, beyond it. Adds to `words` as many of the addresses as fit.
std::vector<Fd> listen_anywhere(const Settings& settings, bool beyond_host, std::string& words,
                                char separator, std::size_t longest) {
  const Address local = Address::random_local();
  words += separator + local.text();
  std::vector<Fd> listeners;
  listeners.push_back(listen_on(local));
  auto outside = beyond_host ? Address::of_interfaces(settings.interface) : std::vector<Address>();
  if (outside.empty()) return listeners;
  if (!settings.interface.empty()) outside.erase(outside.begin() + 1, outside.end());
  listeners.push_back(
      listen_on(settings.interface.empty() ? Address::wildcard() : outside.front(), settings.port_range));
  for (const Address& address : outside) {
    const std::string text = address.with_port(Address::bound_to(listeners.back()).port()).text();
    if (words.size() + 1 + text.size() <= longest) words += separator + text;
  }
  return listeners;
}

/// In both families, since "localhost" need not mean the same to every rank.
std::vector<Fd> listen_on_loopback(const Address& own) {
  std::vector<Fd> listeners;
  for (const Interface& interface : interfaces()) {
    if (const std::string host = interface.address.host(); host == "127.0.0.1" || host == "::1")
      listeners.push_back(listen_on(interface.address.with_port(own.port())));
  }
  if (listeners.empty() || (own.host() != "127.0.0.1" && own.host() != "::1"))
    listeners.push_back(listen_on(own));
  return listeners;
}

HubCredentials id_credentials(std::string_view key_in_id, const Settings& settings) {
  HubCredentials auth{required_key(settings)};
  auth.key.secret += key_in_id;
  return auth;
}

std::vector<Address> resolve_each(std::span<const std::string_view> words) {
  std::vector<Address> addresses;
  for (const std::string_view word : words) addresses.push_back(Address::resolve(word).front());
  return addresses;
}

/// One rank's way to the hub of a job that a launcher has started.
class Rendezvous {
 public:
  Rendezvous(const Launch& launch, const Settings& settings, const Deadline& deadline)
      : launch_(launch),
        settings_(settings),
        deadline_(deadline),
        client_(std::make_unique<HubClient>(launch.place, deadline)) {}

  std::unique_ptr<Exchange> at_address() {
    const std::vector<Address> addresses = Address::resolve(launch_.address);
    const Address& own = addresses.front();
    const HubCredentials auth =
        own.is_local() ? local_credentials("") : network_credentials("", own.is_loopback());
    if (launch_.place.rank == 0) {
      // A host's own name often resolves to loopback there and to its real address elsewhere.
      const bool exact = own.is_local() || launch_.address == own.text();
      if (launch_.address.starts_with("localhost:")) {
        open_hub(listen_on_loopback(own), auth);
      } else {
        open_hub(listen_on(exact ? own : Address::wildcard().with_port(own.port())), auth);
      }
    }
    return connect_at(addresses, auth);
  }

  /// This leaves the launcher's connection to the program's MPI.
  std::unique_ptr<Exchange> on_this_host() {
    const HubCredentials auth = local_credentials(digest_of(fmt::format("{} {}", geteuid(), launch_.job)));
    const std::vector<Address> addresses = Address::resolve("@tutti-" + auth.label);
    if (launch_.place.rank == 0) open_hub(listen_on(addresses.front()), auth);
    return connect_at(addresses, auth);
  }

  /// Rank 0 posts "PUBLIC KEY,LOCAL ADDRESS,ADDRESS,...". The local address is also the label.
  std::unique_ptr<Exchange> through_store() {
    LauncherStore& store = *(client_->store = launch_.store(deadline_));
    const auto keys = std::make_shared<const KeyAgreement>(launch_.key);
    std::string own = keys->public_key();
    if (launch_.place.rank == 0) {
      std::vector<Fd> listeners = listen_anywhere(settings_, true, own, ',', longest_posting);
      const auto secret_with = [&store, keys, size = launch_.place.size,
                                time = std::min<Duration>(deadline_.timeout(), 30s)](Rank rank) {
        if (rank == 0) return keys->secret_with(keys->public_key());
        // The hub's thread must not run the program's idle callback, nor outlast the start-up by much.
        return keys->secret_with(rank < size ? store.look(rank, Deadline(time)).value_or("") : "");
      };
      const HubCredentials auth{launch_.key, Address::bound_to(listeners.front()).text(), secret_with};
      // A store serves one thread at a time, and the hub's is next.
      store.post(0, own, deadline_);
      open_hub(std::move(listeners), auth);
      return connect_at(Address::resolve(auth.label), auth);
    }
    store.post(launch_.place.rank, own, deadline_);
    return keep_trying([&](std::string& attempts) {
      const auto posting = store.look(0, deadline_);
      attempts = "it has posted no address in the launcher's store";
      if (!posting) return false;
      const auto words = split(*posting, ",");
      auto secret = words.size() < 2 ? std::nullopt : keys->secret_with(words[0]);
      if (!secret)
        fail(Status::system, "the launcher's store holds {}, which is no hub's address", in_quotes(*posting));
      return client_->connect(resolve_each(std::span(words).subspan(1)),
                              {launch_.key, std::string(words[1]), [&](Rank) { return secret; }}, attempts);
    });
  }

  /// The hub takes the first free port of a few that follow from the job's name, and clients try them all.
  std::unique_ptr<Exchange> at_known_host() {
    const PortRange ports = hub_ports(launch_, settings_.port_range);
    const std::vector<Address> resolved = resolve_host(ports.first);
    const HubCredentials auth = network_credentials(digest_of(launch_.job), resolved.front().is_loopback());
    if (launch_.opens_hub.value_or(launch_.place.rank == 0)) {
      const Address& own = resolved.front();
      const bool stays_here =
          own.is_loopback() && (launch_.host == "localhost" || launch_.host == own.host());
      const Address wanted = (stays_here ? own : Address::wildcard()).with_port(0);
      client_->claim = claim_name(auth.label);
      Fd listener = listen_on(wanted, ports);
      const Address own_address =
          (stays_here ? own : Address::loopback()).with_port(Address::bound_to(listener).port());
      open_hub(std::move(listener), auth);
      return connect_at({own_address}, auth);
    }
    std::vector<Address> addresses;
    for (int port = ports.first; port <= ports.last; ++port) {
      for (const Address& address : resolved) addresses.push_back(address.with_port(port));
    }
    return connect_at(addresses, auth);
  }

 private:
  /// For a port to which no launcher's channel leads.
  [[nodiscard]] HubCredentials network_credentials(std::string label, bool is_loopback) const {
    HubCredentials auth{launch_.key.secret.empty() ? read_key_file() : launch_.key, std::move(label)};
    if (!is_loopback && launch_.place.rank == 0) warn_if_guessable(auth.key);
    return auth;
  }

  /// In a user namespace that maps nobody, all users look alike.
  [[nodiscard]] HubCredentials local_credentials(std::string label) const {
    const bool needs_file = launch_.key.secret.empty() && user_identity().empty();
    return {needs_file ? read_key_file() : launch_.key, std::move(label)};
  }

  /// Two jobs of one name would take each other's ranks.
  [[nodiscard]] Fd claim_name(const std::string& label) const {
    try {
      return listen_on(Address::resolve("@tutti-claim-" + label).front());
    } catch (const Error& error) {
      fail(Status::setting, "another job with {}seems to be starting on this host ({})", launch_.job,
           error.what());
    }
  }

  [[nodiscard]] std::vector<Address> resolve_host(std::uint16_t port) const {
    try {
      return Address::resolve(fmt::format("{}:{}", launch_.host, port));
    } catch (const Error& error) {
      fail(Status::setting,
           "the launcher names rank 0's host, but tutti {}; set TUTTI_ADDRESS to HOST:PORT there",
           error.what());
    }
  }

  void open_hub(Fd listener, const HubCredentials& auth) {
    std::vector<Fd> listeners;
    listeners.push_back(std::move(listener));
    open_hub(std::move(listeners), auth);
  }

  void open_hub(std::vector<Fd> listeners, HubCredentials auth) {
    auth.size = static_cast<std::size_t>(launch_.place.size);
    if (!Address::bound_to(listeners.front()).is_local())
      listeners.insert(listeners.begin(), listen_on(Address::random_local()));
    client_->own_hub = std::make_unique<OwnHub>(std::move(listeners), std::move(auth));
  }

  std::unique_ptr<Exchange> connect_at(const std::vector<Address>& addresses, const HubCredentials& auth) {
    return keep_trying([&](std::string& attempts) { return client_->connect(addresses, auth, attempts); });
  }

  std::unique_ptr<Exchange> keep_trying(const std::function<bool(std::string& attempts)>& connect) {
    // However many ranks wait, together they ask about 5,000 times a second at most.
    const Duration least_pause = std::max<Duration>(500us, launch_.place.size * 200us);
    const Duration longest_pause = std::max<Duration>(200ms, least_pause);
    auto warn_at = Clock::now() + start_up_warning;
    std::string attempts;
    for (Duration pause = least_pause; !connect(attempts); pause = std::min(pause * 3 / 2, longest_pause)) {
      if (client_->own_hub) client_->own_hub->check();
      if (deadline_.passed()) {
        fail(Status::timeout, "rank 0 could not be reached within {} ({})",
             duration_text(deadline_.timeout()), attempts);
      }
      if (Clock::now() >= warn_at) {
        warn_at = Clock::time_point::max();
        log(LogLevel::warn, "rank {} of {} (by {}) is still looking for rank 0 ({})", launch_.place.rank,
            launch_.place.size, launch_.origin, attempts);
      }
      deadline_.sleep({}, pause);
    }
    return std::move(client_);
  }

  const Launch& launch_;
  const Settings& settings_;
  const Deadline& deadline_;
  std::unique_ptr<HubClient> client_;
};

}  // namespace

std::unique_ptr<Exchange> meet_by_launcher(const Settings& settings, const Deadline& deadline) {
  const Launch launch = find_launch(settings, deadline);
  if (launch.place.size == 1) return std::make_unique<SingleRankExchange>();
  const auto by = [&](std::string_view way) {
    log(LogLevel::debug, "rank {} of {} (by {}) meets the others {}", launch.place.rank, launch.place.size,
        launch.origin, way);
    return Rendezvous(launch, settings, deadline);
  };
  if (!launch.address.empty()) return by("at TUTTI_ADDRESS").at_address();
  if (launch.one_host && !launch.job.empty()) return by("on this host").on_this_host();
  if (launch.store) return by("through the launcher's store").through_store();
  if (!launch.host.empty() && !launch.job.empty()) return by("at a port of the first host").at_known_host();
  fail(Status::setting,
       "{} says that this process is one of {}, but not where to meet the others{}: set TUTTI_ADDRESS to "
       "HOST:PORT on rank 0's host, or start the job with `tutti run`",
       launch.origin, launch.place.size, launch.sought.empty() ? "" : " (looked for " + launch.sought + ")");
}

std::string make_id(const Settings& settings, std::size_t longest) {
  const std::string key = random_text(key_digits);
  std::string id = fmt::format("{} {}", protocol_name, key);
  auto hub = std::make_shared<Hub>(
      listen_anywhere(settings, settings.transport != TransportChoice::shm, id, ' ', longest),
      id_credentials(key, settings));
  const Duration lifetime = settings.time_to_join() == forever ? unused_id_lifetime : settings.time_to_join();
  start_thread("tutti-hub", [hub, lifetime] { hub->serve(lifetime); }).detach();
  return id;
}

std::unique_ptr<Exchange> meet_by_id(std::string_view id, Place place, const Settings& settings,
                                     const Deadline& deadline) {
  const auto words = split(id, " ");
  if (words.size() < 3 || words[0] != protocol_name) {
    fail(Status::argument, "id was not made by tutti_make_id of this version of tutti");
  }
  auto client = std::make_unique<HubClient>(place, deadline);
  const std::vector<Address> addresses = resolve_each(std::span(words).subspan(2));
  const Deadline with_warning = deadline.warning_after(
      start_up_warning, "still waiting for the process that made the id, which is silent");
  const HubCredentials auth = id_credentials(words[1], settings);
  for (std::string attempts; !client->connect(addresses, auth, attempts);) {
    if (!client->was_held_up() || deadline.passed()) {
      fail(Status::peer,
           "the process that made the id cannot be reached, or the id has been used or has expired ({})",
           attempts);
    }
    with_warning.sleep({}, 20ms);
  }
  return client;
}

}  // namespace tutti::core

// Meeting at a hub, which is found through the launcher's variables or a unique id.
#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/hub.hpp"
#include "bootstrap/launchers.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// The hub knows which ranks are missing, so its verdict is awaited for a little longer.
constexpr Duration grace = 2s;
constexpr Duration attempt_time = 5s;

class Alone final : public Exchange {
 public:
  Alone() : Exchange({}) {}
  Record gather(const std::string& text) override { return {text}; }
};

/// A hub that runs for as long as its owner needs it.
class OwnHub {
 public:
  OwnHub(std::vector<Fd> listeners, std::string key)
      : hub_(std::move(listeners), std::move(key)),
        thread_(start_thread("tutti-hub", [this] { hub_.serve(); })) {}
  OwnHub(const OwnHub&) = delete;
  OwnHub& operator=(const OwnHub&) = delete;
  ~OwnHub() {
    hub_.stop();
    thread_.join();
  }

 private:
  Hub hub_;
  std::thread thread_;
};

class HubGuest final : public Exchange {
 public:
  HubGuest(Place place, const Deadline& deadline, std::unique_ptr<OwnHub> hub = nullptr)
      : Exchange(place), deadline_(deadline), hub_(std::move(hub)) {}

  /// Tries each address once. False, with the reasons in `attempts`, if none led to the hub.
  bool enter(const std::vector<Address>& addresses, const std::string& key, std::string& attempts) {
    attempts.clear();
    std::optional<Error> refusal;
    for (const Address& address : addresses) {
      int error = connect_to(address);
      try {
        if (error == 0 && greet(key)) return true;
      } catch (const Error& reason) {
        if (reason.status() != Status::setting) throw;
        refusal = Error(Status::setting, fmt::format("cannot join at {}: {}", address.text(), reason.what()));
      }
      attempts += fmt::format("{}{}: {}", attempts.empty() ? "" : "; ", address.text(),
                              error == 0 ? "no answer from tutti" : system_message(error));
    }
    if (refusal) throw Error(*refusal);
    return false;
  }

  Record gather(const std::string& text) override {
    const Deadline patience = deadline_.extended(grace);
    auto answer = ask({text}, patience);
    if (answer && std::cmp_equal(answer->size(), place().size)) return std::move(*answer);
    if (patience.passed()) fail(Status::timeout, "the process that hosts the start-up has stopped answering");
    fail(Status::peer, "the process that hosts the start-up (rank 0, or the maker of the id) has gone");
  }

  [[nodiscard]] std::optional<Address> route() const override {
    const Address own = Address::bound_to(socket_);
    return own.is_local() || own.is_loopback() ? std::nullopt : std::optional(own);
  }

 private:
  int connect_to(const Address& address) {
    socket_ = start_connect(address);
    if (!socket_) return errno;
    return deadline_.within(attempt_time).await(socket_.get(), POLLOUT) ? connect_error(socket_) : ETIMEDOUT;
  }

  bool greet(const std::string& key) {
    const auto patience = std::chrono::ceil<std::chrono::milliseconds>(deadline_.timeout());
    return ask({std::string(protocol_name), key, std::to_string(place().rank), std::to_string(place().size),
                std::to_string(patience.count()), process_token()},
               deadline_.extended(grace))
        .has_value();
  }

  /// The fields of the hub's answer; nothing if it gave none.
  std::optional<Record> ask(const Record& letter, const Deadline& deadline) {
    // Even if this fails, the hub may have left its reason behind.
    send_letter(socket_, letter, deadline);
    LetterReader reader;
    std::optional<Record> answer;
    while (!(answer = reader.read(socket_, GiB))) {
      if (reader.broken() || !deadline.await(socket_.get(), POLLIN)) return std::nullopt;
    }
    if (answer->front() == "ok") return Record(answer->begin() + 1, answer->end());
    const auto status = answer->size() == 3 ? parse_number(answer->at(1)) : std::nullopt;
    if (!status || *status == 0 || *status > index_of(Status::internal)) return std::nullopt;
    throw Error(static_cast<Status>(*status), answer->at(2));
  }

  Deadline deadline_;
  std::unique_ptr<OwnHub> hub_;
  Fd socket_;
};

/// Rank and size from the settings, or else from the variables of a launcher that started several ranks.
Place find_place(const Settings& settings, std::string& origin) {
  if (settings.rank && settings.size) {
    origin = "TUTTI_SIZE";
    return {*settings.rank, *settings.size};
  }
  if (settings.rank || settings.size) fail(Status::setting, "TUTTI_RANK and TUTTI_SIZE must be set together");
  const auto variable = [](const char* name) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return parse_number(text == nullptr ? "" : text);
  };
  for (const auto& [rank_name, size_name] : launcher_variables) {
    const auto rank = variable(rank_name);
    const auto size = variable(size_name);
    if (!rank || !size) continue;
    if (*size > max_ranks)
      fail(Status::setting, "{} is {}, above the limit of {}", size_name, *size, max_ranks);
    origin = size_name;
    return {static_cast<Rank>(std::min<std::uint64_t>(*rank, max_ranks)), static_cast<int>(*size)};
  }
  if (!settings.address.empty())
    fail(Status::setting, "TUTTI_ADDRESS is set, but not TUTTI_RANK and TUTTI_SIZE");
  return {};
}

/// A host's own name often resolves to loopback there and to its real address elsewhere.
Address listening_address(std::string_view text, const Address& resolved) {
  const bool exact = resolved.is_local() || text == resolved.text() || text.starts_with("localhost:");
  return exact ? resolved : Address::wildcard().with_port(resolved.port());
}

}  // namespace

std::unique_ptr<Exchange> meet_alone() { return std::make_unique<Alone>(); }

std::unique_ptr<Exchange> meet_by_launcher(const Settings& settings, const Deadline& deadline) {
  std::string origin;
  const Place place = find_place(settings, origin);
  if (place.rank >= place.size)
    fail(Status::setting, "the rank is {}, but {} is {}", place.rank, origin, place.size);
  if (place.size == 1) return meet_alone();
  if (settings.address.empty()) {
    fail(Status::setting,
         "{} says that this process is one of {}, but not where to meet the others: set TUTTI_ADDRESS to "
         "HOST:PORT on rank 0's host, or start the job with `tutti run`",
         origin, place.size);
  }
  const std::vector<Address> addresses = Address::resolve(settings.address);
  std::unique_ptr<OwnHub> hub;
  if (place.rank == 0) {
    if (settings.job_key.empty()) {
      warn_once("no key", "TUTTI_JOB_KEY is not set, so the first process to claim each rank is admitted");
    }
    std::vector<Fd> listeners;
    listeners.push_back(listen_on(listening_address(settings.address, addresses.front())));
    hub = std::make_unique<OwnHub>(std::move(listeners), settings.job_key);
  }
  auto guest = std::make_unique<HubGuest>(place, deadline, std::move(hub));
  std::string attempts;
  for (Duration pause = 500us; !guest->enter(addresses, settings.job_key, attempts);
       pause = std::min<Duration>(pause * 3 / 2, 200ms)) {
    if (deadline.passed()) {
      fail(Status::timeout, "rank 0 could not be reached within {} ({})", duration_text(deadline.timeout()),
           attempts);
    }
    deadline.sleep({}, pause);
  }
  return guest;
}

std::string make_id(const Settings& settings, std::size_t longest) {
  const std::string key = random_text(32);
  const Address local = Address::random_local();
  std::string id = fmt::format("{} {} {}", protocol_name, key, local.text());
  std::vector<Fd> listeners;
  listeners.push_back(listen_on(local));
  std::vector<Address> outside;
  if (settings.transport != TransportChoice::shm) outside = Address::of_interfaces(settings.interface);
  if (!outside.empty()) {
    if (!settings.interface.empty()) outside.erase(outside.begin() + 1, outside.end());
    listeners.push_back(
        listen_on(settings.interface.empty() ? Address::wildcard() : outside.front(), settings.port_range));
    for (const Address& address : outside) {
      const std::string text = address.with_port(Address::bound_to(listeners.back()).port()).text();
      if (id.size() + 1 + text.size() <= longest) id += " " + text;
    }
  }
  auto hub = std::make_shared<Hub>(std::move(listeners), key);
  start_thread("tutti-hub", [hub] { hub->serve(); }).detach();
  return id;
}

std::unique_ptr<Exchange> meet_by_id(std::string_view id, Place place, const Deadline& deadline) {
  const auto words = split(id, " ");
  if (words.size() < 3 || words[0] != protocol_name) {
    fail(Status::argument, "id was not made by tutti_make_id of this version of tutti");
  }
  std::vector<Address> addresses;
  for (std::size_t i = 2; i < words.size(); ++i) addresses.push_back(Address::resolve(words[i]).front());
  auto guest = std::make_unique<HubGuest>(place, deadline);
  if (std::string attempts; !guest->enter(addresses, std::string(words[1]), attempts)) {
    fail(Status::peer, "the process that made the id cannot be reached, or the id has been used ({})",
         attempts);
  }
  return guest;
}

}  // namespace tutti::core

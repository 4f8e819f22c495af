// A rank's side of a hub.
#pragma once

#include <thread>

#include "bootstrap/exchange.hpp"
#include "bootstrap/hub.hpp"
#include "bootstrap/launcher_store.hpp"

namespace tutti::core {

/// A hub that runs for as long as its owner needs it.
class OwnHub {
 public:
  OwnHub(std::vector<Fd> listeners, HubCredentials auth)
      : hub_(std::move(listeners), std::move(auth)),
        thread_(start_thread("tutti-hub", [this] { hub_.serve(); })) {}
  OwnHub(const OwnHub&) = delete;
  OwnHub& operator=(const OwnHub&) = delete;
  ~OwnHub() {
    hub_.stop();
    thread_.join();
  }

  void check() const { hub_.check(); }

 private:
  Hub hub_;
  std::thread thread_;
};

class HubClient final : public Exchange {
 public:
  HubClient(Place place, const Deadline& deadline) : Exchange(place), deadline_(deadline) {}

  /// Tries each address once. False, with the reasons in `attempts`, if none led to the hub.
  bool connect(const std::vector<Address>& addresses, const HubCredentials& auth, std::string& attempts);
  /// Whether one of those addresses may yet: it took the connection, but said nothing or hung up.
  [[nodiscard]] bool was_held_up() const { return held_up_; }

  Record gather(const std::string& text) override;
  [[nodiscard]] bool is_private() const override { return true; }
  [[nodiscard]] std::optional<Address> route() const override { return route_; }

  /// The fields of the hub's next answer; nothing if it gives none. Throws if it is a refusal.
  std::optional<Record> hear(std::size_t longest, const Deadline& deadline);
  std::optional<Record> ask(const Record& record, std::size_t longest, const Deadline& deadline);

  // These last as long as the start-up.
  Fd claim;  ///< On the job's name.
  std::unique_ptr<LauncherStore> store;
  std::unique_ptr<OwnHub> own_hub;  ///< Its thread may use the store.

 private:
  /// Why the hub is not at this address; empty once admitted.
  std::string_view greet(const HubCredentials& auth);
  /// Whether the hub is on this host and this user's, and has opened in the same way there.
  bool move_to_local_socket(const Record& opening, const Deadline& deadline);
  bool start_tls(const HubCredentials& auth, const std::string& secret, const Deadline& deadline);

  Deadline deadline_;
  TlsSocket socket_;
  std::optional<Address> route_;
  std::string hub_address_;
  bool held_up_ = false;
  /// An address may lead to a server that waits to be spoken to. The client comes back, with a longer
  /// timeout, to a hub that is slow.
  Duration opening_time_ = std::chrono::seconds(2);
};

}  // namespace tutti::core

// The rendezvous server of a job: it admits each rank once, then answers rounds of gathering.
//
// After its greeting (see hub_listener.hpp), a client sends {text} once a round. The hub answers {"ok"},
// {"ok", every text...} or {"error", status, message}.
#pragma once

#include <atomic>
#include <list>
#include <string>
#include <vector>

#include "bootstrap/hub_listener.hpp"

namespace tutti::core {

/// Tells this process from all others.
const std::string& process_token();

class Hub {
 public:
  /// The first listener is a local one.
  Hub(std::vector<Fd> listeners, HubCredentials auth);

  /// Returns when the ranks have left, the start-up has failed, `stop` was called, or no rank has come within
  /// `lifetime`.
  void serve(Duration lifetime = forever);
  void stop() const { stop_.signal(); }
  /// For another thread: throws what has ended the start-up, if anything has.
  void check() const;

 private:
  struct Client : HubCaller {
    bool is_readable = true;
    std::optional<std::string> text{};
  };

  bool sleep();
  void admit(HubCaller& caller);
  /// Throws if the caller does not fit the others.
  void check_place(const HubCaller& caller) const;
  /// False if the client has gone.
  bool read_text(Client& client);
  void finish_round();
  void send_to_all(const Record& record);

  HubListener listener_;
  std::size_t size_;  ///< Zero until it is known.
  Wakeup stop_;
  std::list<Client> clients_;
  std::vector<bool> admitted_;
  std::vector<Rank> left_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Duration timeout_{};
  Clock::time_point warn_at_ = Clock::time_point::max();
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace tutti::core

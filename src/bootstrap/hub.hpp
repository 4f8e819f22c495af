// The rendezvous server of a job: it admits each rank once, then answers rounds of gathering.
//
// The hub opens with {protocol, label, its local address}, in clear, so that a client who searches tries its
// key on no other job. A client that can reach the local address goes on there, and both ends check the user.
// Any other starts TLS. It greets with {protocol, secret if local, rank, size, timeout in milliseconds,
// process token}, and then sends {text} once a round. The hub answers {"ok"}, {"ok", every text...} or
// {"error", status, message}.
#pragma once

#include <atomic>
#include <list>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "bootstrap/framing.hpp"
#include "bootstrap/user_key.hpp"
#include "net/acceptor.hpp"

namespace tutti::core {

/// In bytes: of a greeting or its answer, and of what one rank says in a round.
inline constexpr std::size_t longest_greeting = 4 * KiB;
inline constexpr std::size_t longest_text = 2 * MiB;

/// Tells this process from all others.
const std::string& process_token();

/// What a hub and its clients know of each other beforehand.
struct HubCredentials {
  /// It may be empty if the hub is local, where the user is checked too.
  UserKey key;
  /// Tells the job from others that may be at the same address. It is no secret.
  std::string label;
  /// In place of `key`, where each rank has its own secret with the hub. Nothing if it has none.
  std::function<std::optional<std::string>(Rank)> secret_with;
  /// Of the job, if the hub knows it before any rank has come.
  std::size_t size = 0;

  [[nodiscard]] std::optional<std::string> secret_of(Rank rank) const {
    return secret_with ? secret_with(rank) : key.secret;
  }
  /// A client's identity in TLS is this and its rank.
  [[nodiscard]] std::string tls_prefix() const;
};

// Either end may be the one that finds these.
[[noreturn]] void fail_for_other_key(const HubCredentials& auth);
[[noreturn]] void fail_for_other_version();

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
  struct Client {
    [[nodiscard]] bool seems_genuine() const { return socket.has_shown_key(); }

    TlsSocket socket;
    Clock::time_point arrived = Clock::now();
    RecordReader reader;
    Rank rank = -1;  ///< Negative until admitted.
    bool in_this_process = false;
    bool is_readable = true;
    std::optional<std::string> text;
  };

  bool sleep();
  void accept_clients();
  [[nodiscard]] std::optional<std::string> tls_secret_for(std::string_view identity) const;
  void note_other_key();
  /// Each is false if the client is no longer to be in its list.
  bool read_greeting(Client& client);
  bool read_text(Client& client);
  void admit(Client& client, const Record& greeting);
  void finish_round();
  void send_to_all(const Record& record);

  std::vector<Fd> listeners_;
  HubCredentials auth_;
  Record opening_;
  Wakeup stop_;
  Acceptor acceptor_;
  std::list<Client> pending_;
  std::list<Client> clients_;
  std::vector<bool> admitted_;
  std::vector<Rank> left_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Duration timeout_{};
  Clock::time_point warn_at_ = Clock::time_point::max();
  std::string rejection_note_;  ///< A process that may have been meant for this job.
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace tutti::core

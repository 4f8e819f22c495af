// Accepts the clients of a hub, and lets through those that have the key. It never blocks.
//
// It opens with {protocol, label, its local address}, in clear, so that a client who searches tries its key
// on no other job. A client that can reach the local address goes on there, and both ends check the user. Any
// other starts TLS. It greets with {protocol, secret if local, rank, size, timeout in milliseconds, process
// token}.
#pragma once

#include <functional>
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

/// What a client takes for a refusal.
Record error_record(const Error& error);

/// A client, as the hub sees it.
struct HubCaller {
  [[nodiscard]] bool seems_genuine() const { return socket.has_shown_key(); }

  TlsSocket socket;
  Clock::time_point arrived = Clock::now();
  RecordReader reader{};
  // From its greeting.
  Rank rank = 0;
  std::size_t size = 0;
  std::optional<Duration> timeout{};
  std::string process_token{};
};

class HubListener {
 public:
  /// The first listener is a local one.
  HubListener(std::vector<Fd> listeners, HubCredentials auth);

  void add(Fd listener) { listeners_.push_back(std::move(listener)); }
  /// Those that are connected may still greet.
  void stop_listening() { listeners_.clear(); }
  void close();

  /// Adds what to sleep on, and says until when.
  Clock::time_point watch(std::vector<pollfd>& descriptors) const;
  /// The callers that have greeted since the last time. They wait for an answer.
  std::list<HubCaller> take_callers();

  [[nodiscard]] const HubCredentials& credentials() const { return auth_; }
  /// To append to a message: about a process that was turned away, and may have been meant for this job.
  [[nodiscard]] const std::string& rejection_note() const { return rejection_note_; }

 private:
  void accept_callers();
  [[nodiscard]] std::optional<std::string> tls_secret_for(std::string_view identity) const;
  void note_other_key();
  void check(HubCaller& caller, const Record& greeting);

  std::vector<Fd> listeners_;
  HubCredentials auth_;
  Record opening_;
  Acceptor acceptor_;
  std::list<HubCaller> pending_;
  std::string rejection_note_;
};

}  // namespace tutti::core

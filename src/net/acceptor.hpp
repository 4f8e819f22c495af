// Accepting connections, so that strangers can neither use up the process's descriptors nor keep a rank out.
#pragma once

#include <poll.h>

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/types.hpp"
#include "net/socket.hpp"

namespace tutti::core {

/// A caller is a stranger until it has shown the key. Its owner keeps such callers in a list, oldest first,
/// each with the time when it `arrived`, and whether it `seems_genuine()` so far.
class Acceptor {
 public:
  /// A stranger is dropped after this long.
  static constexpr Duration greeting_time = std::chrono::seconds(10);
  /// A flood must leave the thread time for its other work.
  static constexpr int most_in_turn = 64;

  /// The listeners need no watching before this.
  [[nodiscard]] Clock::time_point resumes(std::size_t strangers) const {
    return strangers < crowd_ ? Clock::time_point() : resumes_;
  }

  /// The next caller, if one waits and there is room. To make room it drops a stranger. Throws if
  /// descriptors have run out and no stranger holds one.
  template <class Stranger>
  Fd accept(const Fd& listener, std::list<Stranger>& strangers) {
    while (is_ready(listener, POLLIN)) {
      if (strangers.size() < most_strangers()) {
        if (Fd socket = accept_from(listener); socket || !is_out_of_descriptors()) return socket;
        if (strangers.empty()) fail_system("accept a peer's connection");
      }
      crowd_ = strangers.size();
      const auto end_of_grace = [](const Stranger& stranger) {
        return stranger.arrived + (stranger.seems_genuine() ? handshake_grace : grace);
      };
      const auto first = std::ranges::min_element(strangers, {}, end_of_grace);
      resumes_ = end_of_grace(*first);
      if (Clock::now() < resumes_) break;
      strangers.erase(first);
    }
    return {};
  }

 private:
  /// Even in a crowd a caller has this long. A rank greets sooner, or calls again.
  static constexpr Duration grace = std::chrono::milliseconds(200);
  /// The rest of a handshake takes another trip over the network, and the caller's time.
  static constexpr Duration handshake_grace = std::chrono::seconds(2);

  static std::size_t most_strangers() { return std::clamp<std::size_t>(descriptor_limit() / 16, 2, 256); }

  std::size_t crowd_ = 0;
  Clock::time_point resumes_;
};

}  // namespace tutti::core

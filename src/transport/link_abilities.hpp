// What only some links can do.
#pragma once

#include "net/socket.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// A link with a descriptor of its own, on which a rank can sleep until there is news.
class Pollable {
 public:
  /// Becomes readable when there is news while the link is armed.
  [[nodiscard]] virtual int descriptor() const = 0;
  /// Asks to be woken for frames, and for room if a send is waiting for it. The caller fences and looks once
  /// more before it sleeps. True if the descriptor should be watched for writing too.
  virtual bool arm() = 0;

 protected:
  ~Pollable() = default;
};

/// A link whose frames travel over its socket.
class ByteStream {
 public:
  /// Whether the network can break it while both ranks live, so that a new one may take its place.
  [[nodiscard]] virtual bool is_tcp() const = 0;
  [[nodiscard]] virtual bool is_encrypted() const = 0;
  /// Means something only while a question has gone unanswered for a while.
  [[nodiscard]] virtual Reachability reachability() const = 0;
  /// Grows as the peer's host takes in what was sent.
  virtual std::uint64_t confirmed() = 0;
  /// For a process that is exiting: drops what has come, so that the peer is not held up. From then on it
  /// shows no new frames.
  virtual void discard_input() = 0;

 protected:
  ~ByteStream() = default;
};

inline bool is_tcp(const Link& link) { return link.stream() != nullptr && link.stream()->is_tcp(); }

}  // namespace tutti::core

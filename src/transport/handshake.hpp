// How a new connection becomes a link. The caller greets; the callee answers. Each shows its half of the
// job's key, and on a local socket they pass the descriptors of the memory that they will share.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/socket.hpp"
#include "transport/link.hpp"
#include "transport/shm/shm_link.hpp"

namespace tutti::core {

inline constexpr std::size_t key_length = 64;

/// What a rank needs in order to shake hands.
struct Credentials {
  std::string key;
  Rank rank = 0;
  std::size_t cell_size = 0;
  bool single_copy = false;
};

enum class Verdict : std::uint32_t {
  call,     ///< The caller's greeting.
  shared,   ///< Accepted, with shared memory.
  stream,   ///< Accepted; frames go over the socket.
  again,    ///< The callee is calling too, and its call wins; or it cannot pass descriptors just now.
  unknown,  ///< No such rank of such a job is here.
  full,     ///< The callee has no descriptor left for the link.
  visit,    ///< The greeting of a visitor, who asks about the rank `from`: see visit.hpp.
};

struct Greeting {
  std::array<char, 16> protocol{};
  std::array<char, key_length / 2> key{};
  std::int32_t from = 0;
  std::int32_t to = 0;
  Verdict verdict = Verdict::call;
  std::uint32_t earlier_links = 0;  ///< Between the two ranks, as the caller counts them.

  /// Whether it is for this rank of this job.
  [[nodiscard]] bool is_for(const Credentials& own) const;
};

class Handshake {
 public:
  explicit Handshake(Fd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] const Fd& socket() const { return socket_; }

  /// The caller's first move. False, with errno set, if it could not be sent.
  bool greet(const Credentials& own, Rank peer, std::uint32_t earlier_links = 0);

  /// A visitor's only move.
  bool visit(const Credentials& visitor, Rank callee) { return say(&visitor, callee, Verdict::visit, {}); }

  /// The other side's greeting, once it is whole.
  const Greeting* listen();
  /// The socket closed before that.
  [[nodiscard]] bool broken() const { return broken_; }

  /// The callee's moves. `accept` gives null if the caller has gone, or must call again.
  std::unique_ptr<Link> accept(const Credentials& own);
  void refuse(const Credentials* own, Verdict verdict);
  /// To a visitor. The text must be short enough for the socket to take at once.
  void tell(const Credentials& own, std::string_view text);

  /// The caller's last move, after an answer that accepts. Throws if it cannot have what was offered.
  std::unique_ptr<Link> conclude(const Credentials& own);

 private:
  bool say(const Credentials* own, Rank peer, Verdict verdict, const std::vector<int>& descriptors,
           std::uint32_t earlier_links = 0);

  Fd socket_;
  std::optional<Pair> pair_;
  Greeting heard_;
  std::size_t heard_bytes_ = 0;
  std::vector<Fd> passed_;
  bool lost_descriptors_ = false;
  bool broken_ = false;
};

}  // namespace tutti::core

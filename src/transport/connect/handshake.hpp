// How a new connection becomes a link. The caller greets, and the callee answers.
//
// Over TCP they do so inside TLS, with a key that derives from the job's key and both ranks. They keep TLS
// for the frames if either wants it. On a local socket each checks the other's user, and a greeting may
// carry the descriptor of memory that they will share.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "net/tls_socket.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

inline constexpr std::size_t job_id_length = 16;
inline constexpr std::size_t key_length = 64;

/// What a rank needs in order to make links.
struct Credentials {
  /// Tells the job from all others. It is no secret.
  std::string job;
  /// Empty only if the job has no link over a network. Then the user alone decides who gets in.
  std::string key;
  Rank rank = 0;
  Switch encrypt = Switch::automatic;
};

enum class GreetingKind : std::uint32_t {
  call,       ///< The caller wants a link.
  segment,    ///< It asks for the host's shared memory. The answer that carries that is of this kind too.
  stream,     ///< Accepted; frames go over the socket.
  again,      ///< The callee is calling too, and its call wins; or it cannot pass descriptors just now.
  unknown,    ///< No such rank of such a job is here.
  full,       ///< The callee has no descriptor left for the link.
  query,      ///< The greeting of an asker, such as `tutti doctor`, who asks about the rank `from`.
  heap,       ///< It carries the caller's heap of shared buffers, and gets no answer.
  dismissed,  ///< The callee goes on without the caller.
};

struct Greeting {
  std::array<char, 16> protocol{};
  std::array<char, 2 * job_id_length> job{};
  /// Half of the key. Containers may run as one user, and yet be strangers to each other.
  std::array<char, key_length / 2> proof{};
  std::int32_t from = 0;
  std::int32_t to = 0;
  GreetingKind kind = GreetingKind::call;
  std::uint32_t connections = 0;  ///< Between the two ranks so far, as the speaker counts them.
  std::uint32_t stripe = 0;       ///< Not zero: a further socket of the latest, with this index.
  std::uint32_t wants_tls = 0;
};

/// Whether a caller, and not a callee, may greet so.
constexpr bool opens(GreetingKind kind) {
  using enum GreetingKind;
  return is_one_of(kind, call, segment, query, heap);
}

/// Whether a caller's identity in TLS is that of a call to this rank.
bool is_call_to(std::string_view identity, const Credentials& own);

class Handshake {
 public:
  /// The caller's end.
  explicit Handshake(Fd socket);
  /// The callee's end.
  Handshake(Fd socket, TlsSocket::SecretFinder find_key);

  [[nodiscard]] const Fd& socket() const { return socket_.fd(); }
  [[nodiscard]] bool seems_genuine() const { return socket_.has_shown_key(); }

  /// The caller's first move. False, with errno set, if it could not be made.
  bool greet(const Credentials& own, Rank peer, std::uint32_t connections = 0, std::uint32_t stripe = 0);

  /// The same, for one that wants no link.
  bool ask(const Credentials& asker, Rank callee, GreetingKind kind, const Fd* passed = nullptr) {
    return open(asker, greeting(&asker, callee, kind), passed);
  }
  /// For the text that follows the answer to a query. It reads as recv does.
  ssize_t receive(std::span<std::byte> to) { return socket_.receive(to); }

  /// The other side's greeting, once it is whole.
  const Greeting* listen();
  /// Whether that greeting is for this rank of this job.
  [[nodiscard]] bool is_for(const Credentials& own) const;
  /// What came with it. Throws if that was lost.
  Fd take_descriptor();
  /// No greeting will come.
  [[nodiscard]] bool broken() const { return broken_; }
  /// The cause is that the other side is of another user, or lacks the key.
  [[nodiscard]] bool met_stranger() const { return met_stranger_; }

  /// The callee's moves. `accept` gives an empty socket if the caller has gone.
  TlsSocket accept(const Credentials& own);
  void refuse(const Credentials* own, GreetingKind kind, std::uint32_t connections = 0);
  /// Null if the callee has none.
  void give_segment(const Credentials& own, const Fd* segment);
  /// To an asker. The text must be short enough for the socket to take at once.
  void tell(const Credentials& own, std::string_view text);

  /// The caller's last move, after an answer that accepts.
  TlsSocket conclude();

 private:
  [[nodiscard]] Greeting greeting(const Credentials* own, Rank peer, GreetingKind kind) const;
  bool open(const Credentials& own, const Greeting& first, const Fd* passed = nullptr);
  bool say(Greeting said, const Fd* passed = nullptr);
  ssize_t hear_locally(std::span<std::byte> to);
  [[nodiscard]] bool wants_tls(const Credentials& own) const;

  TlsSocket socket_;
  bool is_local_;
  bool is_caller_ = false;
  bool wanted_tls_ = false;
  std::optional<Greeting> unsaid_;  ///< Until TLS is ready for it.
  Greeting heard_;
  std::size_t heard_bytes_ = 0;
  Fd passed_;
  bool broken_ = false;
  bool met_stranger_ = false;
};

}  // namespace tutti::core

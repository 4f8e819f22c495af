#include "transport/connect/handshake.hpp"

#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/record.hpp"

namespace tutti::core {
namespace {

struct Envelope {
  Envelope(void* data, std::size_t bytes) : part{data, bytes} {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

template <std::size_t size>
std::string_view text_in(const std::array<char, size>& field) {
  return {field.data(), strnlen(field.data(), size)};
}

std::string tls_identity_start(const std::string& job, Rank to) {
  return fmt::format("{} job {} to {} from ", protocol_name, job, to);
}

/// What a caller names in clear, so that the callee can find the key.
std::string tls_identity(const std::string& job, Rank from, Rank to) {
  return tls_identity_start(job, to) + std::to_string(from);
}

}  // namespace

bool is_call_to(std::string_view identity, const Credentials& own) {
  constexpr std::size_t longest_identity = 128;
  return identity.size() <= longest_identity && identity.starts_with(tls_identity_start(own.job, own.rank));
}

Handshake::Handshake(Fd socket)
    : socket_(std::move(socket)), is_local_(Address::bound_to(socket_.fd()).is_local()) {}

Handshake::Handshake(Fd socket, TlsSocket::SecretFinder find_key) : Handshake(std::move(socket)) {
  if (!is_local_) socket_.accept_tls(std::move(find_key));
  broken_ = met_stranger_ = is_local_ && !leads_to_own_user(socket_.fd());
}

bool Handshake::wants_tls(const Credentials& own) const {
  if (is_local_ || own.encrypt != Switch::automatic) return !is_local_ && own.encrypt == Switch::on;
  const std::optional<Address> peer = Address::peer_of(socket());
  return !peer || !peer->is_private() || !Address::bound_to(socket()).is_private();
}

Greeting Handshake::greeting(const Credentials* own, Rank peer, GreetingKind kind) const {
  Greeting made{.from = own == nullptr ? -1 : own->rank, .to = peer, .kind = kind};
  protocol_name.copy(made.protocol.data(), made.protocol.size());
  if (own == nullptr) return made;
  own->job.copy(made.job.data(), made.job.size());
  own->key.copy(made.proof.data(), made.proof.size());
  made.wants_tls = wants_tls(*own) ? 1 : 0;
  return made;
}

bool Handshake::is_for(const Credentials& own) const {
  // A member of one job of this process has no say in another.
  const bool fits_tls =
      is_local_ || is_caller_ || socket_.identity() == tls_identity(own.job, heard_.from, own.rank);
  return fits_tls && text_in(heard_.protocol) == protocol_name && text_in(heard_.job) == own.job &&
         heard_.to == own.rank &&
         same_secret(text_in(heard_.proof), std::string_view(own.key).substr(0, heard_.proof.size()));
}

bool Handshake::open(const Credentials& own, const Greeting& first, const Fd* passed) {
  is_caller_ = true;
  if (is_local_) {
    broken_ = met_stranger_ = !leads_to_own_user(socket());
    return broken_ || say(first, passed);
  }
  socket_.start_tls(tls_identity(own.job, first.from, first.to), own.key);
  unsaid_ = first;
  return true;
}

bool Handshake::say(Greeting said, const Fd* passed) {
  wanted_tls_ = said.wants_tls != 0;
  if (!is_local_) return socket_.send(std::as_bytes(std::span(&said, 1))) == sizeof said && socket_.flush();
  Envelope envelope(&said, sizeof said);
  if (passed == nullptr) {
    envelope.message.msg_controllen = 0;
  } else {
    const int number = passed->get();
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof number);
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  return sendmsg(socket().get(), &envelope.message, MSG_NOSIGNAL) == sizeof said;
}

bool Handshake::greet(const Credentials& own, Rank peer, std::uint32_t connections, std::uint32_t stripe) {
  Greeting first = greeting(&own, peer, GreetingKind::call);
  first.connections = connections;
  first.stripe = stripe;
  return open(own, first);
}

const Greeting* Handshake::listen() {
  if (broken_) return nullptr;
  const auto rest = std::as_writable_bytes(std::span(&heard_, 1)).subspan(heard_bytes_);
  const bool has_spoken = !unsaid_ || (socket_.shake_hands() && say(*std::exchange(unsaid_, std::nullopt)));
  const ssize_t got = !has_spoken ? -1 : is_local_ ? hear_locally(rest) : socket_.receive(rest);
  if (got <= 0) {
    met_stranger_ = got < 0 && errno == tls_error;
    broken_ = got == 0 || !would_block();
    return nullptr;
  }
  heard_bytes_ += static_cast<std::size_t>(got);
  return heard_bytes_ == sizeof heard_ ? &heard_ : nullptr;
}

ssize_t Handshake::hear_locally(std::span<std::byte> to) {
  Envelope envelope(to.data(), to.size());
  const ssize_t got = recvmsg(socket().get(), &envelope.message, MSG_CMSG_CLOEXEC);
  if (got <= 0) return got;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    // The buffer's padding has room for a second, which a stranger may fill.
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      passed_ = Fd::try_open([=] { return number; });
    }
  }
  return got;
}

Fd Handshake::take_descriptor() {
  if (!passed_) fail(Status::system, "cannot receive a peer's shared memory: {}", system_message(EMFILE));
  return std::move(passed_);
}

TlsSocket Handshake::conclude() {
  if (!wanted_tls_ && heard_.wants_tls == 0) socket_.end_tls();
  return std::move(socket_);
}

TlsSocket Handshake::accept(const Credentials& own) {
  return say(greeting(&own, heard_.from, GreetingKind::stream)) ? conclude() : TlsSocket();
}

void Handshake::give_segment(const Credentials& own, const Fd* segment) {
  if (segment == nullptr || !is_local_) return refuse(&own, GreetingKind::unknown);
  if (!say(greeting(&own, heard_.from, GreetingKind::segment), segment)) refuse(&own, GreetingKind::again);
}

void Handshake::refuse(const Credentials* own, GreetingKind kind, std::uint32_t connections) {
  Greeting answer = greeting(own, heard_.from, kind);
  answer.connections = connections;
  say(answer);
}

void Handshake::tell(const Credentials& own, std::string_view text) {
  if (say(greeting(&own, heard_.from, GreetingKind::stream))) socket_.send(std::as_bytes(std::span(text)));
}

}  // namespace tutti::core

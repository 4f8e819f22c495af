#include "net/tls_socket.hpp"

#include <algorithm>
#include <exception>
#include <vector>

#include "net/crypto.hpp"

namespace tutti::core {
namespace {

/// Records go to the kernel, and come from it, in batches that stay in a core's cache.
constexpr std::size_t tls_batch = 256 * KiB;
constexpr std::size_t tls_record = TlsSession::record_bytes;

}  // namespace

/// The session, and the encrypted bytes on either side of it.
class TlsSocket::Tls final : public TlsPort {
 public:
  explicit Tls(SecretFinder find_secret) : find_secret_(std::move(find_secret)) {}

  std::size_t pull(std::span<std::byte> to) noexcept override {
    const std::size_t count = std::min(to.size(), arrived_.size());
    std::copy_n(arrived_.begin(), count, to.begin());
    arrived_ = arrived_.subspan(count);
    wanted_ = to.size() - count;
    return count;
  }

  bool push(std::span<const std::byte> bytes) noexcept override {
    return guarded([&] { outbox_.insert(outbox_.end(), bytes.begin(), bytes.end()); });
  }

  std::optional<std::string> key_for(std::string_view offered) noexcept override {
    std::optional<std::string> key;
    guarded([&] {
      identity = offered;
      if (const auto secret = find_secret_(offered); secret && !secret->empty())
        key = crypto().derive_key(*secret, offered);
    });
    return key;
  }

  /// Answers as recv does. Unless it reads ahead, it takes only what the session has asked for.
  ssize_t refill(const Fd& socket) {
    const std::size_t room = reads_ahead ? tls_batch : std::max<std::size_t>(wanted_, 1);
    if (inbox_room_ < room)
      inbox_ = std::make_unique_for_overwrite<std::byte[]>(inbox_room_ = room);  // NOLINT
    const ssize_t got = recv(socket.get(), inbox_.get(), room, MSG_DONTWAIT);
    if (got > 0) arrived_ = {inbox_.get(), static_cast<std::size_t>(got)};
    return got;
  }

  /// Small parts share a record, since each costs as much as a kilobyte does.
  bool encrypt(Bytes part, bool is_last) {
    if (!gathered_.empty() || (!is_last && part.size() < tls_record)) {
      const std::size_t count = std::min(part.size(), tls_record - gathered_.size());
      gathered_.insert(gathered_.end(), part.begin(), part.begin() + static_cast<std::ptrdiff_t>(count));
      part = part.subspan(count);
      if (!is_last && gathered_.size() < tls_record) return true;
      if (!session->write(gathered_)) return false;
      gathered_.clear();
    }
    return session->write(part);
  }

  [[nodiscard]] Bytes unsent() const { return Bytes(outbox_).subspan(outbox_sent_); }
  void note_sent(std::size_t count) {
    if ((outbox_sent_ += count) < outbox_.size()) return;
    outbox_.clear();
    // A hub has a socket for every rank, and sends each as much as all have said.
    if (!reads_ahead) outbox_.shrink_to_fit();
    outbox_sent_ = 0;
  }

  /// What could not be thrown through OpenSSL.
  void rethrow() {
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

  std::unique_ptr<TlsSession> session;  ///< The callee's starts with the first byte that comes.
  TlsSession::Stage stage = TlsSession::Stage::waiting;
  std::string identity;
  bool reads_ahead = false;
  bool is_starved = false;  ///< The session has used all that has come.

 private:
  bool guarded(auto&& work) noexcept {
    try {
      work();
      return true;
    } catch (...) {
      thrown_ = std::current_exception();
      return false;
    }
  }

  SecretFinder find_secret_;
  std::exception_ptr thrown_;

  std::unique_ptr<std::byte[]> inbox_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t inbox_room_ = 0;
  Bytes arrived_;
  std::size_t wanted_ = 0;

  std::vector<std::byte> gathered_;
  std::vector<std::byte> outbox_;
  std::size_t outbox_sent_ = 0;
};

TlsSocket::TlsSocket(Fd socket) : socket_(std::move(socket)) {}
TlsSocket::TlsSocket(TlsSocket&&) noexcept = default;
TlsSocket& TlsSocket::operator=(TlsSocket&&) noexcept = default;
TlsSocket::~TlsSocket() = default;

void TlsSocket::start_tls(std::string identity, std::string secret) {
  tls_ = std::make_unique<Tls>([secret = std::move(secret)](std::string_view) { return secret; });
  tls_->session = crypto().start_tls(*tls_, std::move(identity));
}

void TlsSocket::accept_tls(SecretFinder find_secret) {
  tls_ = std::make_unique<Tls>(std::move(find_secret));
  tls_->is_starved = true;
}

void TlsSocket::end_tls() { tls_.reset(); }

void TlsSocket::read_ahead() {
  if (!tls_) return;
  tls_->reads_ahead = true;
  tls_->session->keep_buffers();
}

bool TlsSocket::has_shown_key() const {
  return tls_ && is_one_of(tls_->stage, TlsSession::Stage::key_shown, TlsSession::Stage::done);
}

const std::string& TlsSocket::identity() const { return tls_->identity; }

std::size_t TlsSocket::bytes_unsent() const { return tls_ ? tls_->unsent().size() : 0; }

bool TlsSocket::shake_hands() {
  using enum TlsSession::Stage;
  if (!tls_) return true;
  Tls& tls = *tls_;
  while (tls.stage != done) {
    if (tls.stage == failed) return fail_tls() >= 0;
    if (tls.is_starved) {
      // A new socket has room for all of a handshake.
      const ssize_t got = flush_encrypted() ? tls.refill(socket_) : -1;
      if (got == 0) errno = EPIPE;
      if (got <= 0) return false;
    }
    if (!tls.session) tls.session = crypto().start_tls(tls, "");
    tls.stage = tls.session->shake_hands();
    tls.is_starved = tls.stage != done;
  }
  return true;
}

ssize_t TlsSocket::fail_tls() {
  tls_->stage = TlsSession::Stage::failed;
  // The session's last words tell the peer that this was no lost connection.
  flush_encrypted();
  tls_->rethrow();
  errno = tls_error;
  return -1;
}

bool TlsSocket::flush_encrypted() {
  const Bytes unsent = tls_->unsent();
  if (unsent.empty()) return true;
  const ssize_t sent = send_raw(unsent);
  if (sent < 0) return false;
  tls_->note_sent(static_cast<std::size_t>(sent));
  errno = EAGAIN;
  return std::cmp_equal(sent, unsent.size());
}

ssize_t TlsSocket::send_encrypted(std::span<const iovec> parts) {
  if (!shake_hands() || !flush_encrypted()) return -1;
  std::size_t taken = 0;
  for (const iovec& part : parts) {
    Bytes rest(static_cast<const std::byte*>(part.iov_base), part.iov_len);
    do {
      const std::size_t room = tls_batch - taken % tls_batch;
      const std::size_t count = std::min(rest.size(), room);
      const bool ends_batch = count == room || (&part == &parts.back() && count == rest.size());
      if (!tls_->encrypt(rest.first(count), ends_batch)) return fail_tls();
      rest = rest.subspan(count);
      taken += count;
      if (ends_batch && !flush_encrypted()) return would_block() ? static_cast<ssize_t>(taken) : -1;
    } while (!rest.empty());
  }
  return static_cast<ssize_t>(taken);
}

ssize_t TlsSocket::receive_encrypted(std::span<std::byte> to) {
  if (!shake_hands()) return errno == EPIPE ? 0 : -1;
  Tls& tls = *tls_;
  std::size_t done = 0;
  while (done < to.size()) {
    if (tls.is_starved) {
      // The socket tells of an error only once, so that must not come with data.
      if (done > 0) break;
      if (const ssize_t got = tls.refill(socket_); got <= 0) return got;
    }
    const std::optional<std::size_t> got = tls.session->read(to.subspan(done));
    if (!got) return fail_tls();
    tls.is_starved = *got == 0;
    done += *got;
  }
  return static_cast<ssize_t>(done);
}

}  // namespace tutti::core

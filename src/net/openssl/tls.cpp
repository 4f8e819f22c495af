#include "net/openssl/tls.hpp"

#include <algorithm>

namespace tutti::core::openssl {
namespace {

constexpr const char* suite_name = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> suite_number{0x13, 0x01};
/// RFC 8446 allows a key 2^24.5 records, and OpenSSL does not count them. A new key costs microseconds.
constexpr unsigned records_per_key = 1 << 16;

class Session final : public TlsSession {
 public:
  Session(SSL_CTX* context, const BIO_METHOD* port_method, TlsPort& port, std::string identity)
      : port_(port), identity_(std::move(identity)), ssl_(checked(SSL_new(context), "start a session")) {
    BIO* bio = checked(BIO_new(port_method), "start a session");
    BIO_set_data(bio, &port);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    SSL_set_app_data(ssl_.get(), this);
    if (identity_.empty()) {
      SSL_set_accept_state(ssl_.get());
      SSL_set_psk_find_session_callback(ssl_.get(), find_key);
    } else {
      SSL_set_connect_state(ssl_.get());
      SSL_set_psk_use_session_callback(ssl_.get(), offer_key);
      // A server could otherwise go on with any certificate. No root is trusted.
      SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
    }
  }

  Stage shake_hands() override {
    ERR_clear_error();
    const int result = SSL_do_handshake(ssl_.get());
    const bool has_key = SSL_session_reused(ssl_.get()) == 1;
    if (result == 1) return has_key ? Stage::done : Stage::failed;
    return !is_waiting(result) ? Stage::failed : has_key ? Stage::key_shown : Stage::waiting;
  }

  void keep_buffers() override { SSL_clear_mode(ssl_.get(), SSL_MODE_RELEASE_BUFFERS); }

  bool write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      if (++records_ % records_per_key == 0 && SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1)
        return false;
      std::size_t written = 0;
      if (SSL_write_ex(ssl_.get(), bytes.data(), std::min(bytes.size(), record_bytes), &written) != 1)
        return false;
      bytes = bytes.subspan(written);
    }
    return true;
  }

  std::optional<std::size_t> read(std::span<std::byte> to) override {
    std::size_t got = 0;
    ERR_clear_error();
    const int result = SSL_read_ex(ssl_.get(), to.data(), to.size(), &got);
    return result == 1 || is_waiting(result) ? std::optional(got) : std::nullopt;
  }

 private:
  /// The thread's queue of errors must have been empty before the call that gave this result.
  bool is_waiting(int result) { return SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ; }

  static Session& owner_of(SSL* ssl) { return *static_cast<Session*>(SSL_get_app_data(ssl)); }

  /// Null if the port has no such key.
  SSL_SESSION* keyed_session(std::string_view identity) {
    const std::optional<std::string> key = port_.key_for(identity);
    Owned<SSL_SESSION, SSL_SESSION_free> session(key ? SSL_SESSION_new() : nullptr);
    const bool is_made =
        key && session && SSL_SESSION_set1_master_key(session.get(), bytes_of(*key), key->size()) == 1 &&
        SSL_SESSION_set_cipher(session.get(), SSL_CIPHER_find(ssl_.get(), suite_number.data())) == 1 &&
        SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1;
    return is_made ? session.release() : nullptr;
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                       std::size_t* length, SSL_SESSION** session) {
    Session& self = owner_of(ssl);
    *identity = bytes_of(self.identity_);
    *length = self.identity_.size();
    *session = self.keyed_session(self.identity_);
    return *session != nullptr ? 1 : 0;
  }

  static int find_key(SSL* ssl, const unsigned char* identity, std::size_t length, SSL_SESSION** session) {
    *session = owner_of(ssl).keyed_session({reinterpret_cast<const char*>(identity), length});
    return *session != nullptr ? 1 : 0;
  }

  TlsPort& port_;
  std::string identity_;
  Owned<SSL, SSL_free> ssl_;
  unsigned records_ = 0;
};

int read_from_port(BIO* bio, char* to, std::size_t room, std::size_t* got) {
  BIO_clear_retry_flags(bio);
  *got = static_cast<TlsPort*>(BIO_get_data(bio))->pull(std::as_writable_bytes(std::span(to, room)));
  if (*got == 0) BIO_set_retry_read(bio);
  return *got > 0 ? 1 : 0;
}

int write_to_port(BIO* bio, const char* bytes, std::size_t count, std::size_t* written) {
  *written =
      static_cast<TlsPort*>(BIO_get_data(bio))->push(std::as_bytes(std::span(bytes, count))) ? count : 0;
  return *written == count ? 1 : 0;
}

long control_port(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
  return command == BIO_CTRL_FLUSH ? 1 : 0;
}

}  // namespace

TlsContext::TlsContext(OSSL_LIB_CTX* library)
    : context_(checked(SSL_CTX_new_ex(library, nullptr, TLS_method()), "set up TLS")),
      port_method_(checked(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tutti"), "set up TLS")) {
  SSL_CTX* context = context_.get();
  checked(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION), "limit TLS to version 1.3");
  checked(SSL_CTX_set_ciphersuites(context, suite_name), "choose a cipher");
  checked(SSL_CTX_set1_groups_list(context, "X25519"), "choose a curve");
  // Nothing may follow the handshake unasked, since a link may go on without TLS.
  checked(SSL_CTX_set_num_tickets(context, 0), "turn tickets off");
  SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  BIO_meth_set_read_ex(port_method_.get(), read_from_port);
  BIO_meth_set_write_ex(port_method_.get(), write_to_port);
  BIO_meth_set_ctrl(port_method_.get(), control_port);
}

std::unique_ptr<TlsSession> TlsContext::start(TlsPort& port, std::string identity) const {
  return std::make_unique<Session>(context_.get(), port_method_.get(), port, std::move(identity));
}

}  // namespace tutti::core::openssl

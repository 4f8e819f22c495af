// TLS 1.3 with a pre-shared key and no certificates.
#pragma once

#include <openssl/ssl.h>

#include "net/crypto.hpp"
#include "net/openssl/objects.hpp"

namespace tutti::core::openssl {

/// What all sessions share.
class TlsContext {
 public:
  explicit TlsContext(OSSL_LIB_CTX* library);

  /// As Crypto::start_tls.
  [[nodiscard]] std::unique_ptr<TlsSession> start(TlsPort& port, std::string identity) const;

 private:
  Owned<SSL_CTX, SSL_CTX_free> context_;
  Owned<BIO_METHOD, BIO_meth_free> port_method_;
};

}  // namespace tutti::core::openssl

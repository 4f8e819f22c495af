// libtutti_openssl.so: each function of Crypto, as calls of OpenSSL.
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include <cstring>

#include "net/openssl/tls.hpp"

extern "C" [[gnu::visibility("default")]] tutti::core::CryptoEntry tutti_crypto_module;

namespace tutti::core::openssl {
namespace {

constexpr std::size_t key_bytes = 32;

OSSL_PARAM bytes_parameter(const char* name, std::string_view value) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<char*>(value.data()), value.size());
}

class X25519Pair final : public KeyPair {
 public:
  explicit X25519Pair(OSSL_LIB_CTX* library)
      : library_(library), pair_(checked(EVP_PKEY_Q_keygen(library, nullptr, "X25519"), "make a key pair")) {}

  [[nodiscard]] std::string public_key() const override {
    std::array<unsigned char, key_bytes> raw{};
    std::size_t length = raw.size();
    checked(EVP_PKEY_get_raw_public_key(pair_.get(), raw.data(), &length), "give a public key");
    std::array<char, 2 * key_bytes + 1> digits{};
    checked(OPENSSL_buf2hexstr_ex(digits.data(), digits.size(), nullptr, raw.data(), length, '\0'),
            "give a public key");
    return std::string(prefix) + digits.data();
  }

  [[nodiscard]] std::optional<std::string> shared_secret(std::string_view public_key) const override {
    if (!public_key.starts_with(prefix)) return std::nullopt;
    const std::string digits(public_key.substr(prefix.size()));
    std::array<unsigned char, key_bytes> raw{};
    std::size_t length = 0;
    const Owned<EVP_PKEY, EVP_PKEY_free> peer(
        OPENSSL_hexstr2buf_ex(raw.data(), raw.size(), &length, digits.c_str(), '\0') == 1
            ? EVP_PKEY_new_raw_public_key_ex(library_, "X25519", nullptr, raw.data(), length)
            : nullptr);
    const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
        checked(EVP_PKEY_CTX_new_from_pkey(library_, pair_.get(), nullptr), "use a key pair"));
    std::string secret(key_bytes, '\0');
    if (peer && EVP_PKEY_derive_init(context.get()) == 1 &&
        EVP_PKEY_derive_set_peer(context.get(), peer.get()) == 1 &&
        EVP_PKEY_derive(context.get(), room_in(secret), &length) == 1)
      return secret;
    ERR_clear_error();
    return std::nullopt;
  }

 private:
  /// Tells whoever looks into a store that this is no secret.
  static constexpr std::string_view prefix = "public-";

  OSSL_LIB_CTX* library_;
  Owned<EVP_PKEY, EVP_PKEY_free> pair_;
};

class SipHash final : public Mac {
 public:
  SipHash(OSSL_LIB_CTX* library, std::string_view key) : key_(key.substr(0, sizeof(Tag))) {
    const Owned<EVP_MAC, EVP_MAC_free> method(
        checked(EVP_MAC_fetch(library, "SIPHASH", nullptr), "find SipHash"));
    context_.reset(checked(EVP_MAC_CTX_new(method.get()), "set up SipHash"));
  }

  Tag tag_of(std::span<const std::byte> bytes) override {
    Tag tag{};
    std::size_t length = 0;
    checked(EVP_MAC_init(context_.get(), bytes_of(key_), key_.size(), nullptr), "start a tag");
    checked(
        EVP_MAC_update(context_.get(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()),
        "compute a tag");
    checked(EVP_MAC_final(context_.get(), reinterpret_cast<unsigned char*>(tag.data()), &length, tag.size()),
            "finish a tag");
    return tag;
  }

 private:
  std::string key_;
  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> context_;
};

class OpenSsl final : public Crypto {
 public:
  [[nodiscard]] std::string version() const override { return OpenSSL_version(OPENSSL_VERSION); }

  [[nodiscard]] std::unique_ptr<TlsSession> start_tls(TlsPort& port, std::string identity) const override {
    return tls_.start(port, std::move(identity));
  }

  [[nodiscard]] std::string derive_key(std::string_view secret, std::string_view purpose) const override {
    const Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> context(checked(EVP_KDF_CTX_new(hkdf_.get()), "set up HKDF"));
    std::string digest = "SHA256";
    const std::array parameters{OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
                                bytes_parameter(OSSL_KDF_PARAM_KEY, secret),
                                bytes_parameter(OSSL_KDF_PARAM_INFO, purpose), OSSL_PARAM_construct_end()};
    std::string key(key_bytes, '\0');
    checked(EVP_KDF_derive(context.get(), room_in(key), key.size(), parameters.data()), "derive a key");
    return key;
  }

  [[nodiscard]] std::string wrap(std::string_view key, std::string_view secret) const override {
    return apply_key_wrap(key, secret, true).value();
  }

  [[nodiscard]] std::optional<std::string> unwrap(std::string_view key,
                                                  std::string_view wrapped) const override {
    return apply_key_wrap(key, wrapped, false);
  }

  [[nodiscard]] std::unique_ptr<Mac> make_mac(std::string_view key) const override {
    return std::make_unique<SipHash>(library_.get(), key);
  }

  [[nodiscard]] std::unique_ptr<KeyPair> make_key_pair() const override {
    return std::make_unique<X25519Pair>(library_.get());
  }

 private:
  [[nodiscard]] std::optional<std::string> apply_key_wrap(std::string_view key, std::string_view input,
                                                          bool wraps) const {
    constexpr std::size_t check_bytes = 8;
    const Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context(checked(EVP_CIPHER_CTX_new(), "set up AES"));
    checked(
        EVP_CipherInit_ex2(context.get(), key_wrap_.get(), bytes_of(key), nullptr, wraps ? 1 : 0, nullptr),
        "set up AES");
    std::string output(input.size() + check_bytes, '\0');
    int length = 0;
    const bool succeeded = EVP_CipherUpdate(context.get(), room_in(output), &length, bytes_of(input),
                                            static_cast<int>(input.size())) == 1;
    ERR_clear_error();
    return succeeded && length > 0 ? std::optional(output.substr(0, length)) : std::nullopt;
  }

  Owned<OSSL_LIB_CTX, OSSL_LIB_CTX_free> library_{checked(OSSL_LIB_CTX_new(), "start")};
  Owned<EVP_KDF, EVP_KDF_free> hkdf_{checked(EVP_KDF_fetch(library_.get(), "HKDF", nullptr), "find HKDF")};
  Owned<EVP_CIPHER, EVP_CIPHER_free> key_wrap_{
      checked(EVP_CIPHER_fetch(library_.get(), "AES-256-WRAP", nullptr), "find AES key wrap")};
  TlsContext tls_{library_.get()};
};

}  // namespace
}  // namespace tutti::core::openssl

tutti::core::Crypto* tutti_crypto_module(const char* version) {
  using namespace tutti::core::openssl;
  if (std::strcmp(version, TUTTI_VERSION_TEXT) != 0) return nullptr;
  // Links stay in use during exit.
  std::uint64_t options = OPENSSL_INIT_NO_ATEXIT;
  // A configuration file could load a provider, and with it another OpenSSL. The rest only takes time.
  if (TUTTI_OWNS_OPENSSL) {
    options |= OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
               OPENSSL_INIT_NO_LOAD_SSL_STRINGS | OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
               OPENSSL_INIT_NO_ADD_ALL_DIGESTS;
  }
  checked(OPENSSL_init_crypto(options, nullptr), "start");
  checked(OPENSSL_init_ssl(options, nullptr), "start TLS");
  return new OpenSsl;
}

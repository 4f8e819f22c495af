// All the cryptography that tutti uses. The module libtutti_openssl.so supplies it, from a copy of OpenSSL
// that nothing else in the process can see. Keys are strings of bytes.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tutti::core {

/// What a TLS session needs from its owner. OpenSSL calls these, so they must not throw.
class TlsPort {
 public:
  /// Moves as many of the peer's bytes as have come, and gives their count.
  virtual std::size_t pull(std::span<std::byte> to) noexcept = 0;
  /// Takes all of these bytes for the peer, or fails.
  virtual bool push(std::span<const std::byte> bytes) noexcept = 0;
  /// The pre-shared key, of 32 bytes, that goes with an identity.
  virtual std::optional<std::string> key_for(std::string_view identity) noexcept = 0;

 protected:
  ~TlsPort() = default;
};

/// One end of TLS 1.3 with a pre-shared key. After a failure it must not be used.
class TlsSession {
 public:
  enum class Stage { waiting, key_shown, done, failed };
  /// The most bytes in one record.
  static constexpr std::size_t record_bytes = 16384;

  virtual ~TlsSession() = default;

  /// Goes as far as the peer's bytes allow. At `key_shown` the caller has the key, or a recording of one who
  /// had.
  virtual Stage shake_hands() = 0;
  /// An idle session gives its buffers back, unless it is told that it will be busy.
  virtual void keep_buffers() = 0;
  virtual bool write(std::span<const std::byte> bytes) = 0;
  /// From one record, once all of it is found genuine. Zero if more must come first; nothing on failure.
  virtual std::optional<std::size_t> read(std::span<std::byte> to) = 0;
};

/// An X25519 key pair.
class KeyPair {
 public:
  virtual ~KeyPair() = default;

  /// Letters, digits and '-'.
  [[nodiscard]] virtual std::string public_key() const = 0;
  /// What only the two owners can work out. Nothing if `public_key` is not one.
  [[nodiscard]] virtual std::optional<std::string> shared_secret(std::string_view public_key) const = 0;
};

/// SipHash, with 128 bits of key and of result.
class Mac {
 public:
  using Tag = std::array<char, 16>;

  virtual ~Mac() = default;
  virtual Tag tag_of(std::span<const std::byte> bytes) = 0;
};

class Crypto {
 public:
  virtual ~Crypto() = default;

  /// Such as "OpenSSL 3.0.19 27 Jan 2026".
  [[nodiscard]] virtual std::string version() const = 0;

  /// The calling end, or with no identity the end that is called. The port must outlive the session.
  [[nodiscard]] virtual std::unique_ptr<TlsSession> start_tls(TlsPort& port, std::string identity) const = 0;

  // The keys of what follows come from this. It is HKDF-SHA256, and gives 32 bytes.
  [[nodiscard]] virtual std::string derive_key(std::string_view secret, std::string_view purpose) const = 0;
  /// AES key wrap (RFC 3394), of a multiple of 8 bytes.
  [[nodiscard]] virtual std::string wrap(std::string_view key, std::string_view secret) const = 0;
  /// Nothing if it was wrapped with another key, or has been changed.
  [[nodiscard]] virtual std::optional<std::string> unwrap(std::string_view key,
                                                          std::string_view wrapped) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Mac> make_mac(std::string_view key) const = 0;

  [[nodiscard]] virtual std::unique_ptr<KeyPair> make_key_pair() const = 0;
};

/// Loads the module on first use, which takes about 2 ms. Throws if it cannot.
const Crypto& crypto();

/// The module's only symbol. Null if the module is of another version of tutti.
using CryptoEntry = Crypto*(const char* version);

}  // namespace tutti::core

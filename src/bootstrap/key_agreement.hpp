// Getting secrets from a channel that anyone may read, but only the job's ranks write. Each rank leaves a new
// public key there. Rank 0 then wraps the job's key for each other rank, as ECDH-ES+A256KW of RFC 7518 does.
#pragma once

#include "base/record.hpp"
#include "base/types.hpp"
#include "bootstrap/user_key.hpp"
#include "net/crypto.hpp"

namespace tutti::core {

class KeyAgreement {
 public:
  /// Ranks also need the same `user_key`, which may be empty.
  explicit KeyAgreement(UserKey user_key) : user_key_(std::move(user_key)) {}

  [[nodiscard]] std::string public_key() const { return pair_->public_key(); }
  /// What only this rank and the owner of that key can work out. Nothing if it is no public key.
  [[nodiscard]] std::optional<std::string> secret_with(std::string_view public_key) const;

  /// All that the ranks have told each other. A key unwraps only where this is as rank 0 has it, so nobody
  /// who lacks the user's key can change an address.
  void set_transcript(std::string_view transcript) {
    transcript_hash_ = crypto().derive_key(transcript, "transcript");
  }
  /// On rank 0, for another rank.
  [[nodiscard]] std::string wrap(const std::string& job_key, Rank rank, std::string_view public_key) const;
  /// On that rank, with rank 0's public key. Throws if their `user_key` differs.
  [[nodiscard]] std::string unwrap(const std::string& wrapped, Rank rank, std::string_view public_key) const;

 private:
  [[nodiscard]] std::string wrapping_key(Rank rank, std::string_view public_key) const;

  UserKey user_key_;
  std::string transcript_hash_;
  std::unique_ptr<KeyPair> pair_ = crypto().make_key_pair();
};

}  // namespace tutti::core

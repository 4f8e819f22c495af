#include "bootstrap/key_agreement.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {

std::optional<std::string> KeyAgreement::secret_with(std::string_view public_key) const {
  const std::optional<std::string> shared = pair_->shared_secret(public_key);
  return shared ? std::optional(pack({*shared, user_key_.secret, transcript_hash_})) : std::nullopt;
}

std::string KeyAgreement::wrapping_key(Rank rank, std::string_view public_key) const {
  const std::optional<std::string> secret = secret_with(public_key);
  if (!secret) fail(Status::system, "a rank has left {} in place of a public key", in_quotes(public_key));
  return crypto().derive_key(*secret, fmt::format("{} key for rank {}", protocol_name, rank));
}

std::string KeyAgreement::wrap(const std::string& job_key, Rank rank, std::string_view public_key) const {
  return crypto().wrap(wrapping_key(rank, public_key), job_key);
}

std::string KeyAgreement::unwrap(const std::string& wrapped, Rank rank, std::string_view public_key) const {
  std::optional<std::string> job_key = crypto().unwrap(wrapping_key(rank, public_key), wrapped);
  if (!job_key) fail(Status::setting, "rank 0 has another key: {}", user_key_.advice());
  return std::move(*job_key);
}

}  // namespace tutti::core

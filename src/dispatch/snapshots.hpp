// What the root of delta broadcasts has sent last: copies of blocks, found by their hashes.
#pragma once

#include <map>
#include <vector>

#include "codec/codec.hpp"

namespace tutti::core {

class Snapshots {
 public:
  /// Empty if it is not there.
  [[nodiscard]] Bytes find(const Hash& hash) const;
  /// Keeps `block` in place of the one with the hash `old`. False if others had to go, to stay within
  /// `limit`.
  bool replace(const std::optional<Hash>& old, const Hash& hash, Bytes block, std::uint64_t limit);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  using Blocks = std::map<Hash, std::vector<std::byte>>;

  /// Gives its memory; none if it is not there.
  std::vector<std::byte> remove(const Hash& hash);
  void drop_one(const Hash& chance);

  Blocks repeated_;  ///< Those that follow an earlier version.
  Blocks single_;    ///< The others, which may be of broadcasts that never repeat.
  std::uint64_t bytes_ = 0;
};

}  // namespace tutti::core

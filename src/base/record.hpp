// Lists of strings as one string, for what ranks tell each other at start-up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::core {

using Record = std::vector<std::string>;

/// Changes whenever ranks of two builds could not work together.
inline constexpr std::string_view protocol_name = "tutti-3";

/// Each field as "<length>:<bytes>".
std::string pack(const Record& fields);
/// Nothing if `text` is malformed.
std::optional<Record> unpack(std::string_view text);

/// FNV-1a: the same on every host, unlike std::hash.
constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

constexpr std::uint64_t hash_number(std::uint64_t number, std::uint64_t hash) {
  hash = (hash ^ number) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace tutti::core

// Reading and writing the numbers, sizes and names that people type.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// The trimmed, non-empty pieces between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// Empty ones too, so that they can be counted. CR, LF and CRLF each end one.
std::vector<std::string_view> lines_of(std::string_view text);
/// Trimmed, and without one pair of quotes round it.
std::string_view unquoted(std::string_view text);
/// The first of `wanted` that stands outside quotes, or the text's length.
std::size_t find_unquoted(std::string_view text, char wanted);

/// Digits only.
std::optional<std::uint64_t> parse_number(std::string_view text);
/// "512", "64K", "1.5 MiB": K, M and G are powers of 1024, in any letter case, with "B" or "iB" or neither.
std::optional<std::uint64_t> parse_size(std::string_view text);
/// "30", "1.5s", "200ms", "50us", "10min", "2h". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);

/// "8 B", "64 KiB"; in bytes where no larger unit divides it.
std::string size_text(std::uint64_t bytes);
std::string duration_text(Duration duration);
/// A measured time, such as "9.41 ms".
std::string seconds_text(double seconds);
/// "rank 2" or "ranks 0-3, 7", from ascending ranks.
std::string ranks_text(std::span<const Rank> ranks);
/// Someone else's text, safe to print: in quotes, cut short, with control characters escaped.
std::string in_quotes(std::string_view text);

/// Another process's words, with spaces for control characters.
std::string printable(std::string_view text);

/// " (did you mean X?)" if one of `names` is close to `word`, else nothing.
std::string suggestion(std::string_view word, std::span<const std::string_view> names);

}  // namespace tutti::core

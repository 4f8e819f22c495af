#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace tutti::core {
namespace {

using Unit = std::pair<std::string_view, double>;

/// A decimal number followed by one of `units`, which is not above `limit`.
std::optional<double> parse_quantity(std::string_view text, std::span<const Unit> units, double limit) {
  text = trimmed(text);
  double number = 0;
  const auto [end, problem] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (problem != std::errc() || !(number >= 0)) return std::nullopt;
  const std::string name = lower_case(trimmed(text.substr(static_cast<std::size_t>(end - text.data()))));
  const auto unit = std::ranges::find(units, name, &Unit::first);
  if (unit == units.end() || number * unit->second > limit) return std::nullopt;
  return number * unit->second;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string with_case(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& c : result) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return result;
}

bool is_quote(char c) { return c == '"' || c == '\''; }

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string lower_case(std::string_view text) { return with_case(text, 'A', 'a'); }
std::string upper_case(std::string_view text) { return with_case(text, 'a', 'A'); }

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const auto piece = trimmed(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  return lines;
}

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool is_quoted = text.size() >= 2 && is_quote(text.front()) && text.back() == text.front();
  return is_quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
}

std::size_t find_unquoted(std::string_view text, char wanted) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == wanted) return i;
    if (const std::size_t closing = is_quote(text[i]) ? text.find(text[i], i + 1) : text.npos;
        closing != text.npos) {
      i = closing;
    }
  }
  return text.size();
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
  text = trimmed(text);
  std::uint64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  static constexpr auto units = std::to_array<Unit>({{"", 1},
                                                     {"b", 1},
                                                     {"k", KiB},
                                                     {"kb", KiB},
                                                     {"kib", KiB},
                                                     {"m", MiB},
                                                     {"mb", MiB},
                                                     {"mib", MiB},
                                                     {"g", GiB},
                                                     {"gb", GiB},
                                                     {"gib", GiB}});
  const auto bytes = parse_quantity(text, units, 0x1p53);
  if (!bytes || *bytes != std::floor(*bytes)) return std::nullopt;
  return static_cast<std::uint64_t>(*bytes);
}

std::optional<Duration> parse_duration(std::string_view text) {
  static constexpr auto units =
      std::to_array<Unit>({{"", 1}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"min", 60}, {"h", 3600}});
  const auto seconds = parse_quantity(text, units, 1e9);
  if (!seconds) return std::nullopt;
  return std::chrono::round<Duration>(std::chrono::duration<double>(*seconds));
}

std::string size_text(std::uint64_t bytes) {
  for (const auto& [name, unit] : {std::pair{"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}}) {
    if (bytes != 0 && bytes % unit == 0) return fmt::format("{} {}", bytes / unit, name);
  }
  return fmt::format("{} B", bytes);
}

std::string duration_text(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (seconds < 1e-3 && seconds > 0) return fmt::format("{:.0f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1e3);
  return seconds < 120 ? fmt::format("{:.3g} s", seconds) : fmt::format("{:.0f} min", seconds / 60);
}

std::string seconds_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} us", seconds * 1e6);
}

std::string ranks_text(std::span<const Rank> ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string result = "\"";
  for (const char c : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(c);
    result += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, c);
  }
  return result + (text.size() > longest ? "...\"" : "\"");
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  return result;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> names) {
  const std::string typed = lower_case(word.substr(0, 64));
  // MPI's spelling is too far from ours to be taken for a slip.
  std::string ours = typed;
  if (const std::size_t at = ours.find("bcast"); at != std::string::npos) ours.replace(at, 1, "broad");
  const auto distance = [&](std::string_view name) {
    return std::min(edit_distance(typed, lower_case(name)), edit_distance(ours, lower_case(name)));
  };
  const auto best = std::ranges::min_element(names, {}, distance);
  if (best == names.end() || distance(*best) > 1 + typed.size() / 4) return {};
  return fmt::format(" (did you mean {}?)", *best);
}

}  // namespace tutti::core

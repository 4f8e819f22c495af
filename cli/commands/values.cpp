#include "commands/values.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

[[noreturn]] void refuse(std::string_view option, std::string_view text, std::string_view wanted) {
  throw UsageError(fmt::format("{}: {} is not {}", option, core::in_quotes(text), wanted));
}

void append_range(std::string_view option, std::string_view text, std::vector<std::uint64_t>& sizes) {
  const auto parts = core::split(text, ":");
  if (parts.size() > 3 || std::ssize(parts) != std::ranges::count(text, ':') + 1) {
    refuse(option, text, "a range FIRST:LAST or FIRST:LAST:FACTOR");
  }
  const std::uint64_t first = size_value(option, parts[0]);
  const std::uint64_t last = size_value(option, parts[1]);
  const auto factor =
      static_cast<std::uint64_t>(parts.size() == 3 ? number_value(option, parts[2], 2, 1024) : 2);
  if (first > last) refuse(option, text, "a range that ascends");
  for (std::uint64_t size = first; size < last; size = std::max<std::uint64_t>(size * factor, 1))
    sizes.push_back(size);
  sizes.push_back(last);
}

}  // namespace

int number_value(std::string_view option, std::string_view text, int least, int most) {
  const auto number = core::parse_number(text);
  if (!number || *number < static_cast<std::uint64_t>(least) || *number > static_cast<std::uint64_t>(most)) {
    refuse(option, text, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int>(*number);
}

std::uint64_t size_value(std::string_view option, std::string_view text) {
  const auto size = core::parse_size(text);
  if (!size) refuse(option, text, "a size such as 200, 16K or 1.5M");
  return *size;
}

double rate_value(std::string_view option, std::string_view text) {
  double number = 0;
  const auto [end, problem] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  std::string_view unit = core::trimmed(text.substr(end - text.data()));
  if (unit.ends_with("/s")) unit.remove_suffix(2);
  if (const std::size_t power =
          unit.empty() ? unit.npos : std::string_view("kmgt").find(core::lower_case(unit)[0]);
      power != unit.npos) {
    number *= std::pow(1000, power + 1);
    unit.remove_prefix(1);
  }
  // A bare "100G" could mean bits or bytes, and "Gb" is too easily taken for "GB".
  const bool bits = core::is_one_of(core::lower_case(unit), "bit", "bits") || unit == "bps";
  if (problem != std::errc() || !std::isfinite(number) || number < 1 || !(bits || unit == "B"))
    refuse(option, text, "a rate such as 100Gbit or 12GB");
  return bits ? number / 8 : number;
}

void forget_algorithm_variable(std::string_view operation) {
  unsetenv(("TUTTI_" + core::upper_case(operation)).c_str());  // NOLINT(concurrency-mt-unsafe)
}

core::Duration duration_value(std::string_view option, std::string_view text) {
  const auto duration = core::parse_duration(text);
  if (!duration) refuse(option, text, "a time such as 200ms or 5s");
  return *duration;
}

std::size_t name_value(std::string_view option, std::string_view text,
                       std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    refuse(option, text, fmt::format("one of {}{}", fmt::join(names, ", "), core::suggestion(text, names)));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::vector<std::uint64_t> sizes_value(std::string_view option, std::string_view text) {
  std::vector<std::uint64_t> sizes;
  for (const std::string_view item : core::split(text, ",")) {
    if (item.find(':') == std::string_view::npos) {
      sizes.push_back(size_value(option, item));
    } else {
      append_range(option, item, sizes);
    }
  }
  if (sizes.empty()) refuse(option, text, "a list of sizes such as 8,1K:64M");
  return sizes;
}

std::vector<std::string> program_from(std::vector<std::string> words, std::string_view example) {
  if (!words.empty() && words.front() == "--") {
    words.erase(words.begin());
  } else if (!words.empty() && words.front().starts_with('-')) {
    throw UsageError("unknown option " + core::in_quotes(words.front()));
  }
  if (words.empty()) throw UsageError(fmt::format("name the program to run, as in: {}", example));
  return words;
}

}  // namespace tutti::cli

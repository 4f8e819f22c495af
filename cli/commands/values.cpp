#include "commands/values.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

[[noreturn]] void refuse(std::string_view option, std::string_view text, std::string_view wanted) {
  throw UsageError(fmt::format("{}: {} is not {}", option, core::in_quotes(text), wanted));
}

std::uint64_t size_value(std::string_view option, std::string_view text) {
  const auto size = core::parse_size(text);
  if (!size) refuse(option, text, "a size such as 200, 16K or 1.5M");
  return *size;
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

}  // namespace tutti::cli

#include "engine/core/signature.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {

std::string amount_text(std::uint64_t count, Type type, Type content) {
  if (content == type || count % size_of(content) != 0) return fmt::format("{} x {}", count, name_of(type));
  return fmt::format("{} x {}", count / size_of(content), name_of(content));
}

void compare_contents(Operation operation, Rank self, Type own, Rank peer, Type theirs) {
  if (own == theirs || size_of(own) <= 1 || size_of(theirs) <= 1) return;
  warn_once(
      "content types",
      fmt::format("{}: rank {} gives {} where rank {} gives {}. The bytes are moved as they are, and no "
                  "value is converted",
                  name_of(operation), self, name_of(own), peer, name_of(theirs)));
}

std::string Signature::text() const {
  if (!is_collective(operation()) || type() > Type::opaque || op() > Operator::user) return "an unknown call";
  std::string text(name_of(operation()));
  if (operation() == Operation::barrier) return text;
  text += has_private_counts(operation()) && count() == 0 ? fmt::format(" of {}", name_of(content()))
                                                          : " " + amount_text(count(), type(), content());
  if (reduces(operation())) text += fmt::format(" {}", name_of(op()));
  if (has_root(operation())) text += fmt::format(" root {}", call >> 13);
  return text;
}

std::string side_by_side(std::span<const std::pair<Rank, Signature>> calls) {
  constexpr std::size_t most_camps = 8;
  const std::string first = calls.front().second.text();
  const bool look_alike =
      std::ranges::all_of(calls, [&](const auto& call) { return call.second.text() == first; });
  std::vector<std::pair<Signature, std::vector<Rank>>> camps;
  bool has_more = false;
  for (const auto& call : calls) {
    const auto camp = std::ranges::find_if(camps, [&](const auto& other) {
      return look_alike ? other.first == call.second : other.first.text() == call.second.text();
    });
    if (camp != camps.end()) {
      camp->second.push_back(call.first);
    } else if (camps.size() < most_camps) {
      camps.push_back({call.second, {call.first}});
    } else {
      has_more = true;
    }
  }
  std::string text;
  for (const auto& [signature, ranks] : camps)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", ranks_text(ranks), signature.text());
  if (has_more) text += "; and others";
  if (look_alike) {
    text +=
        "; they differ in what is not shown: the algorithm or another setting, the grouping, the element "
        "size, "
        "or the lists of counts or buffers";
  }
  return text;
}

}  // namespace tutti::core

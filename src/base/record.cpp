#include "base/record.hpp"

#include "base/text.hpp"

namespace tutti::core {

std::string pack(const Record& fields) {
  std::string text;
  for (const std::string& field : fields) text.append(std::to_string(field.size())).append(":").append(field);
  return text;
}

std::optional<Record> unpack(std::string_view text) {
  Record fields;
  while (!text.empty()) {
    const std::size_t colon = text.find(':');
    if (colon == std::string_view::npos) return std::nullopt;
    const auto length = parse_number(text.substr(0, colon));
    text.remove_prefix(colon + 1);
    if (!length || *length > text.size()) return std::nullopt;
    fields.emplace_back(text.substr(0, *length));
    text.remove_prefix(*length);
  }
  return fields;
}

}  // namespace tutti::core

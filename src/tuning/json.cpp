#include "tuning/json.hpp"

#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t deepest_nesting = 16;
/// The parser compares each key with all before it.
constexpr int most_members = 256;

/// Of the string or the comment that `text` starts with; else zero.
std::size_t opaque_length(std::string_view text) {
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (text.starts_with("//") || text.starts_with('#'))
    return std::min(text.find_first_of("\r\n"), text.size());
  if (!is_one_of(text.front(), '"', '\'')) return 0;
  std::size_t end = 1;
  while (end < text.size() && text[end] != text.front()) end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

const Json& member_of(const Json& object, const char* name, const std::string& where, const char* kind,
                      auto&& fits) {
  if (!object.is_object()) fail(Status::setting, "{}: expected an object", where);
  const auto found = object.find(name);
  if (found == object.end() || !fits(*found))
    fail(Status::setting, "{}: expected \"{}\", {}", where, name, kind);
  return *found;
}

template <class Enum>
Enum named(std::span<const std::string_view> names, const Json& object, const char* member,
           const std::string& where) {
  const std::string& given = text_in(object, member, where);
  const auto found = std::ranges::find(names, lower_case(trimmed(given)));
  if (found == names.end())
    fail(Status::setting, "{}: there is no {} {}{}", where, member, in_quotes(given),
         suggestion(given, names));
  return static_cast<Enum>(found - names.begin());
}

Json json_of(const LinkCost& link) {
  return {{"latency", link.latency}, {"overhead", link.overhead}, {"bandwidth", link.bandwidth}};
}

LinkCost link_in(const Json& value) {
  return {value.at("latency"), value.at("bandwidth"), value.at("overhead")};
}

}  // namespace

std::string mended_json(std::string_view text, const std::string& where) {
  std::string result;
  std::vector<int> members;
  std::size_t open_comma = std::string::npos;
  while (!text.empty()) {
    const char first = text.front();
    const std::size_t length = opaque_length(text);
    const bool is_blank = length != 0 ? is_one_of(first, '/', '#') : trimmed(text.substr(0, 1)).empty();
    if (is_one_of(first, '{', '[')) members.push_back(0);
    if (members.size() > deepest_nesting)
      fail(Status::setting, "{}: it is nested over {} deep", where, deepest_nesting);
    if (first == ':' && !members.empty() && ++members.back() > most_members)
      fail(Status::setting, "{}: an object is limited to {} members", where, most_members);
    if (is_one_of(first, '}', ']') && !members.empty()) members.pop_back();
    if (is_one_of(first, '}', ']') && open_comma != std::string::npos) result[open_comma] = ' ';
    if (!is_blank) open_comma = first == ',' ? result.size() : std::string::npos;

    std::string piece = length != 0 ? std::string(text.substr(0, length)) : lower_case(text.substr(0, 1));
    text.remove_prefix(piece.size());
    if (first == '#') piece.replace(0, 1, "//");
    if (first == '\'' && piece.back() == first) piece.front() = piece.back() = '"';
    result += piece;
  }
  return result;
}

Json parse_json(std::string_view text, const std::string& where) {
  try {
    return Json::parse(mended_json(text, where), nullptr, true, true);
  } catch (const Json::exception& error) {
    // After the library's own code for it come the line, the column and what was expected.
    const std::string_view what = error.what();
    // It quotes the text up to the first wrong byte, which may be half a character.
    std::string cause;
    for (const unsigned char byte : what.substr(what.find(' ') + 1, 300))
      cause += byte < 0x7f ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
    fail(Status::setting, "{}: {}", where, cause);
  }
}

std::vector<std::string> repeated_keys(std::string_view text, std::size_t most) {
  std::vector<std::string> repeated;
  std::vector<std::set<std::string>> objects;
  std::string_view key;
  while (!text.empty() && repeated.size() < most) {
    const char first = text.front();
    const std::size_t length = std::max<std::size_t>(opaque_length(text), 1);
    if (is_one_of(first, '"', '\'')) key = trimmed(unquoted(text.substr(0, length)));
    if (first == '{') objects.emplace_back();
    if (first == '}' && !objects.empty()) objects.pop_back();
    if (first == ':' && !objects.empty()) {
      std::string plain = lower_case(key);
      std::erase(plain, '_');
      if (!objects.back().insert(std::move(plain)).second) repeated.emplace_back(key);
    }
    text.remove_prefix(length);
  }
  return repeated;
}

std::string scalar_text(const Json& value) {
  return value.is_string() ? std::string(trimmed(value.get_ref<const std::string&>())) : json_text(value);
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const std::string& text_in(const Json& object, const char* name, const std::string& where) {
  return member_of(object, name, where, "a text", [](const Json& value) { return value.is_string(); })
      .get_ref<const std::string&>();
}

double number_in(const Json& object, const char* name, const std::string& where) {
  return member_of(object, name, where, "a number from 0 to 1e18",
                   [](const Json& value) { return value.is_number() && value >= 0 && value <= 1e18; });
}

const Json& list_in(const Json& object, const char* name, const std::string& where) {
  return member_of(object, name, where, "a list", [](const Json& value) { return value.is_array(); });
}

Json json_of(const NetworkTopology& topology) {
  Json value = json_of(topology.network);
  value["within_host"] = json_of(topology.within_host);
  value["crowding"] = topology.crowding;
  value["burst"] = topology.burst;
  value["doubtful"] = topology.doubtful;
  value["site_latency"] = topology.site_latency;
  Json& racks = value["racks"] = Json::array();
  for (const double uplink : topology.uplinks)
    racks.push_back({{"hosts", Json::array()}, {"bandwidth", uplink}});
  for (std::size_t host = 0; host < topology.racks.size(); ++host)
    racks[topology.racks[host]]["hosts"].push_back(host);
  return value;
}

NetworkTopology topology_in(const Json& value) {
  NetworkTopology topology{
      link_in(value),       link_in(value.at("within_host")), {}, {}, value.at("crowding"), value.at("burst"),
      value.at("doubtful"), value.at("site_latency")};
  for (const Json& rack : value.at("racks")) {
    for (const std::size_t host : rack.at("hosts")) {
      topology.racks.resize(std::max(topology.racks.size(), host + 1));
      topology.racks[host] = static_cast<int>(topology.uplinks.size());
    }
    topology.uplinks.push_back(rack.at("bandwidth"));
  }
  return topology;
}

Json json_of(const Lesson& lesson) {
  return {{"operation", name_of(lesson.operation)},
          {"arithmetic", arithmetic_names.at(index_of(lesson.arithmetic))},
          {"bytes", lesson.bytes},
          {"settings", lesson.settings},
          {"seconds", lesson.seconds},
          {"calls", lesson.calls}};
}

Lesson lesson_in(const Json& value, const std::string& where) {
  Lesson lesson{
      named<Operation>(std::span(operation_names).first(collective_count), value, "operation", where),
      named<Arithmetic>(arithmetic_names, value, "arithmetic", where),
      static_cast<std::uint64_t>(number_in(value, "bytes", where)),
      text_in(value, "settings", where),
      number_in(value, "seconds", where),
      static_cast<std::uint64_t>(number_in(value, "calls", where))};
  try {
    lesson.nested = choice_in(lesson).algorithm->is(nested);
  } catch (const Error& error) {
    fail(Status::setting, "{}.settings: {}", where, error.what());
  }
  return lesson;
}

}  // namespace tutti::core

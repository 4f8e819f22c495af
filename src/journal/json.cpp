#include "journal/json.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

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

Json json_of(const Medium& medium) {
  return {{"latency", medium.latency}, {"overhead", medium.overhead}, {"bandwidth", medium.bandwidth}};
}

Medium medium_in(const Json& value) {
  return {value.at("latency"), value.at("bandwidth"), value.at("overhead")};
}

}  // namespace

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

Json json_of(const Wiring& wiring) {
  Json value = json_of(wiring.network);
  value["within_host"] = json_of(wiring.within_host);
  value["crowding"] = wiring.crowding;
  value["burst"] = wiring.burst;
  value["doubtful"] = wiring.doubtful;
  Json& racks = value["racks"] = Json::array();
  for (const double uplink : wiring.uplinks)
    racks.push_back({{"hosts", Json::array()}, {"bandwidth", uplink}});
  for (std::size_t host = 0; host < wiring.racks.size(); ++host)
    racks[wiring.racks[host]]["hosts"].push_back(host);
  return value;
}

Wiring wiring_in(const Json& value) {
  Wiring wiring{medium_in(value),
                medium_in(value.at("within_host")),
                {},
                {},
                value.at("crowding"),
                value.at("burst"),
                value.at("doubtful")};
  for (const Json& rack : value.at("racks")) {
    for (const std::size_t host : rack.at("hosts")) {
      wiring.racks.resize(std::max(wiring.racks.size(), host + 1));
      wiring.racks[host] = static_cast<int>(wiring.uplinks.size());
    }
    wiring.uplinks.push_back(rack.at("bandwidth"));
  }
  return wiring;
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
    choice_in(lesson);
  } catch (const Error& error) {
    fail(Status::setting, "{}.settings: {}", where, error.what());
  }
  return lesson;
}

}  // namespace tutti::core

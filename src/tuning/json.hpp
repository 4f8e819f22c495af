// What the tuner knows, as JSON: in reports, in tuning files, and in what rank 0 tells the others.
#pragma once

#include <nlohmann/json.hpp>

#include "tuning/tuner.hpp"

namespace tutti::core {

using Json = nlohmann::ordered_json;

/// Mends what people write and JSON forbids: trailing commas, single quotes, True, and # for //. Throws an
/// error that starts with `where` if it is too deep, or an object too large.
std::string mended_json(std::string_view text, const std::string& where);
/// Of mended text, which may have comments. An error starts with `where`, and gives the line and the column.
Json parse_json(std::string_view text, const std::string& where);
/// Up to `most` keys that their object has had before, letter case and underscores aside. parse_json, which
/// must have accepted `text`, keeps only the last of equal ones.
std::vector<std::string> repeated_keys(std::string_view text, std::size_t most);
/// A text without its quotes, or anything else as it is written.
std::string scalar_text(const Json& value);

/// Text that is not UTF-8, as a host's name may be, is mended.
std::string json_text(const Json& value, int indent = -1);

Json json_of(const NetworkTopology& topology);
NetworkTopology topology_in(const Json& value);

Json json_of(const Lesson& lesson);
/// Throws an error that starts with `where`.
Lesson lesson_in(const Json& value, const std::string& where);

/// A member of an object. They throw an error that starts with `where` if it is missing or of another kind.
const std::string& text_in(const Json& object, const char* name, const std::string& where);
double number_in(const Json& object, const char* name, const std::string& where);
const Json& list_in(const Json& object, const char* name, const std::string& where);

}  // namespace tutti::core

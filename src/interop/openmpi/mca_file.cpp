#include <fmt/core.h>

#include "base/text.hpp"
#include "interop/openmpi/files.hpp"

namespace tutti::core {
namespace {

/// `open` says whether a /* comment is open, before and after the line.
std::string_view without_mca_comments(std::string_view line, bool& open) {
  for (line = trimmed(line); open || line.starts_with("/*"); line = trimmed(line)) {
    const std::size_t end = line.find("*/", open ? 0 : 2);
    open = end == line.npos;
    if (open) return {};
    line.remove_prefix(end + 2);
  }
  if (line.starts_with("//")) return {};
  // Within a word, these may be part of a path.
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view rest = line.substr(at);
    const bool starts_word = at == 0 || is_one_of(line[at - 1], ' ', '\t');
    if (!starts_word || !(rest.starts_with('#') || rest.starts_with("// ") || rest.starts_with("/*")))
      continue;
    open = rest.starts_with("/*") && rest.find("*/", 2) == rest.npos;
    return trimmed(line.substr(0, at));
  }
  return line;
}

/// One that starts with a quote may hold spaces.
std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  while (!(line = trimmed(line)).empty()) {
    const std::size_t closing = is_one_of(line.front(), '"', '\'') ? line.find(line.front(), 1) : line.npos;
    words.push_back(line.substr(0, line.find_first_of(" \t", closing == line.npos ? 0 : closing)));
    line.remove_prefix(words.back().size());
  }
  return words;
}

void add_parameter(ForeignValues& values, std::string_view name, std::string_view value,
                   const std::string& place) {
  std::string key = lower_case(unquoted(name));
  if (key.starts_with("export ")) key = trimmed(key.substr(7));
  if (key.starts_with("ompi_mca_")) key.erase(0, 9);
  key = parameter_key(key);
  if (!is_meant_for_tuned(key)) return;
  // Only a path can hold these.
  if (key != rules_file_name) value = value.substr(0, std::min(value.find('#'), value.find("//")));
  value = trimmed(value);
  if (value.ends_with(',') || value.ends_with(';')) value.remove_suffix(1);
  if (unquoted(value).empty()) {
    values.erase(key);
  } else {
    values[key] = {key, std::string(unquoted(value)), place};
  }
}

}  // namespace

bool is_meant_for_tuned(std::string_view name) {
  if (name.starts_with(tuned_prefix) || name.starts_with("tuned_") || name.starts_with("colltuned"))
    return true;
  const std::string_view stem = name.substr(0, name.find_first_of("_-.", name.find_first_of("_-.") + 1));
  return !suggestion(stem, std::array{std::string_view("coll_tuned")}).empty();
}

std::string parameter_key(std::string_view name) {
  const std::string key = lower_case(name);
  return key.starts_with("ompi_coll_") ? key.substr(5) : key;
}

ParameterFile parse_mca_file(std::string_view text, const std::string& path) {
  ParameterFile file;
  bool in_comment = false;
  int number = 0;
  int comment_start = 0;
  for (std::string_view line : lines_of(text)) {
    ++number;
    if (!in_comment) comment_start = number;
    line = without_mca_comments(line, in_comment);
    if (line.empty()) continue;
    // Other components' lines are Open MPI's business, whatever their form.
    const bool is_ours = lower_case(line).find(tuned_prefix) != std::string::npos;
    const std::string place = fmt::format("{}:{}", path, number);
    const auto skip = [&](std::string_view expected) {
      if (is_ours && file.warnings.size() < most_file_warnings)
        file.warnings.push_back(fmt::format("{}: expected {}, not {}", place, expected, in_quotes(line)));
    };
    if (line.starts_with('-')) {
      const auto words = words_of(line);
      for (std::size_t i = 0; i < words.size(); ++i) {
        if (!is_one_of(words[i], "-mca", "--mca")) continue;
        if (i + 2 < words.size()) {
          add_parameter(file.values, words[i + 1], words[i + 2], place);
        } else {
          skip("-mca NAME VALUE");
        }
      }
    } else if (const std::size_t equals = line.find('='); equals != line.npos) {
      add_parameter(file.values, line.substr(0, equals), line.substr(equals + 1), place);
    } else {
      skip("NAME = VALUE");
    }
  }
  if (in_comment)
    file.warnings.push_back(fmt::format("{}:{}: expected */ to end this comment", path, comment_start));
  return file;
}

}  // namespace tutti::core

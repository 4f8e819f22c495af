#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view prefix = "TUTTI_";
constexpr std::size_t longest_text = MiB;

std::size_t find_setting(std::string_view name, Source source, std::string_view place) {
  std::string wanted = lower_case(name);
  std::ranges::replace(wanted, '-', '_');
  if (wanted.starts_with(lower_case(prefix))) wanted.erase(0, prefix.size());
  const auto table = all_settings();
  const auto found = std::ranges::find(table, wanted, &Setting::name);
  if (found != table.end()) return static_cast<std::size_t>(found - table.begin());

  std::vector<std::string> spellings;
  for (const Setting& setting : table) {
    spellings.push_back(source == Source::environment ? setting.variable() : setting.name);
  }
  fail(Status::setting, "{}unknown setting {}{}; `tutti info` lists them all", place, in_quotes(name),
       suggestion(name, std::vector<std::string_view>(spellings.begin(), spellings.end())));
}

bool is_quote(char c) { return c == '"' || c == '\''; }

std::string_view unquoted(std::string_view value) {
  value = trimmed(value);
  const bool is_quoted = value.size() >= 2 && is_quote(value.front()) && value.back() == value.front();
  return is_quoted ? trimmed(value.substr(1, value.size() - 2)) : value;
}

/// The first of `wanted` that stands outside quotes, or the text's length.
std::size_t find_unquoted(std::string_view text, char wanted) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == wanted) return i;
    if (const std::size_t closing = text.find(text[i], i + 1); is_quote(text[i]) && closing != text.npos) {
      i = closing;
    }
  }
  return text.size();
}

/// The length of the value that `text` starts with: it runs up to the next "name=".
std::size_t value_length(std::string_view text) {
  const std::size_t equals = find_unquoted(text, '=');
  if (equals == text.size()) return equals;
  const std::size_t name_end = text.substr(0, equals).find_last_not_of(" \t");
  const std::size_t gap = name_end == text.npos ? name_end : text.find_last_of(" \t,;", name_end);
  return gap == text.npos ? text.size() : gap;
}

std::string_view without_separators(std::string_view text) {
  constexpr std::string_view separators = " \t,;";
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  return text.substr(0, text.find_last_not_of(separators) + 1);
}

}  // namespace

std::string Setting::variable() const { return std::string(prefix) + upper_case(name); }

Settings::Settings() {
  for (const Setting& setting : all_settings()) {
    setting.read(*this, setting.standard);
    entries_.push_back({setting.standard});
  }
}

Settings Settings::load(std::string_view text, std::string_view defaults) {
  Settings settings;
  settings.apply(defaults, Source::standard, Scope::job, "");
  settings.read_environment();
  settings.apply(text, Source::program, Scope::job, "");
  settings.read_file();
  return settings;
}

Settings Settings::with(std::string_view text) const {
  Settings settings = *this;
  settings.apply(text, Source::program, Scope::call, "");
  return settings;
}

std::uint64_t Settings::agreed_hash() const {
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (all_settings()[i].agreed) hash = hash_number(hash_text(entries_[i].text), hash);
  }
  return hash;
}

const std::string& Settings::text_of(std::string_view name) const {
  return entries_[find_setting(name, Source::program, "")].text;
}

std::string Settings::as_given(std::string_view name) const {
  const std::size_t index = find_setting(name, Source::program, "");
  const Entry& entry = entries_[index];
  const Setting& setting = all_settings()[index];
  return fmt::format("{}={}{}", entry.source == Source::environment ? setting.variable() : setting.name,
                     entry.text, entry.source == Source::file ? " in " + settings_file : "");
}

void Settings::set(std::string_view name, std::string_view value, Source source, Scope scope,
                   std::string_view place) {
  const std::size_t index = find_setting(name, source, place);
  const Setting& setting = all_settings()[index];
  if (scope == Scope::call && setting.scope == Scope::job) {
    fail(Status::setting, "{}{} can be set only when joining the job", place, setting.name);
  }
  if (source == Source::file && setting.name == "settings_file") {
    fail(Status::setting, "{}a settings file cannot name another", place);
  }
  value = unquoted(value);
  Entry& entry = entries_[index];
  Values overruled;
  const auto spelling =
      setting.read(source < entry.source ? overruled : *this, value.empty() ? setting.standard : value);
  if (!spelling)
    fail(Status::setting, "{}{} cannot be {}: expected {}", place, name, in_quotes(value), setting.form);
  if (source >= entry.source) {
    entry = {value.empty() ? setting.standard : *spelling, source};
  } else if (source == Source::program && *spelling != entry.text) {
    warn_once(setting.name,
              fmt::format("{} overrides the program's value of {}", setting.variable(), setting.name));
  }
}

void Settings::apply(std::string_view text, Source source, Scope scope, std::string_view place) {
  if (text.size() > longest_text)
    fail(Status::setting, "{}settings are limited to {}", place, size_text(longest_text));
  for (std::string_view line : split(text, "\r\n")) {
    line = without_separators(line.substr(0, find_unquoted(line, '#')));
    if (line.starts_with("export ")) line.remove_prefix(7);
    while (!line.empty()) {
      const std::size_t equals = line.find('=');
      if (equals == line.npos) fail(Status::setting, "{}expected name=value, not {}", place, in_quotes(line));
      const std::string_view rest = line.substr(equals + 1);
      const std::size_t length = value_length(rest);
      set(unquoted(line.substr(0, equals)), without_separators(rest.substr(0, length)), source, scope, place);
      line = without_separators(rest.substr(length));
    }
  }
}

void Settings::read_environment() {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view text(*variable);
    const std::size_t equals = text.find('=');
    // An empty variable is how a shell script unsets one.
    if (!text.starts_with(prefix) || equals == text.npos || equals + 1 == text.size()) continue;
    set(text.substr(0, equals), text.substr(equals + 1), Source::environment, Scope::job,
        "in the environment: ");
  }
}

void Settings::read_file() {
  if (settings_file.empty()) return;
  const std::string content = read_text_file(settings_file, longest_text, "settings file");
  std::string_view rest = content;
  for (int line = 1; !rest.empty(); ++line) {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    apply(rest.substr(0, end), Source::file, Scope::job, fmt::format("{}:{}: ", settings_file, line));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
}

}  // namespace tutti::core
